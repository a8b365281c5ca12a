#pragma once

#include <qcomm/detail/engine/collective.hpp>
#include <string_view>
#include <utility>

namespace qcomm::detail {

/// The base of `ReduceScatter` and `AllGather`, each of which is half of an allreduce. One buffer
/// is a whole with a part for each rank, and the other is this rank's part alone.
template <class C, class T, class Instance>
class ByOwner : public Collective<C, T, Instance> {
  using Base = Collective<C, T, Instance>;

 protected:
  template <class R>
  ByOwner(Operation operation, C compressor, const R& reducer, T transport, Instance instance)
      : Base{std::move(compressor), describe_reducer(reducer), std::move(transport),
             std::move(instance)} {
    auto& core = this->core();
    refuse_allreduce_only<R>(core.compressor);
    core.plans.push_front(plan_by_owner(place(reducer, core.transport), core.rank, core.ranks,
                                        operation == Operation::copy ? Flow::down : Flow::up));
    for (int shard = 0; const Route& route : core.plans.front().routes) {
      if (route.owner != shard++)
        core.needs_same_ranks = "the reducer must give shard r to rank r for that";
    }
    this->validate_for(operation, core.plans.front());
  }

  template <class Result, class In, class Out>
  Result call_by_owner(Operation operation, std::string_view name, In&& input, Out&& output,
                       const Counts& counts, const CallOptions& options) {
    return this->template call<Result>(
        {operation, name, &options, [&](Job& job) { lay_out(job, counts); }},
        std::forward<In>(input), std::forward<Out>(output));
  }

 private:
  void lay_out(Job& job, const Counts& counts) const {
    const bool gathers = job.operation == Operation::copy;
    const FlatBuffer& whole = gathers ? job.output : job.input;
    Split& split = gathers ? job.received : job.sent;
    split.assign(counts, this->ranks(), whole.count(), gathers ? "output" : "input");
    split.require_own(this->rank(), (gathers ? job.input : job.output).count(),
                      gathers ? "input" : "output");
    const auto part_of = [&](int owner) {
      const std::size_t start = split.start(owner);
      return Part{split.count(owner), gathers ? 0 : start, gathers ? start : 0, owner};
    };
    job.own = part_of(this->rank());
    job.lay_out_parts(true);
    job.plan = &this->core().plans.front();
    for (const Route& route : job.plan->routes) job.parts.push_back(part_of(route.owner));
    job.signature.count = whole.count();
    job.signature.counts = split.counts();
    if (!gathers) job.signature.tensors = whole.lengths;
  }
};

}  // namespace qcomm::detail
