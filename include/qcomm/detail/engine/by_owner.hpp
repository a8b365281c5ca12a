#pragma once

#include <memory>
#include <qcomm/detail/engine/collective.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Half of an allreduce, in which each rank owns one part of a whole: the input of `Flow::up`, or
/// the output of `Flow::down`. The other buffer is that part alone.
template <class C, class T, class Instance>
class ByOwner : public Collective<C, T, Instance> {
  using Base = Collective<C, T, Instance>;

 protected:
  template <class R>
  ByOwner(Operation operation, C compressor, const R& reducer, T transport, Instance instance)
      : Base{std::move(compressor), describe_reducer(reducer), std::move(transport),
             std::move(instance)},
        plan_{std::make_unique<Plan>(
            plan_by_owner(place(reducer, this->transport()), this->rank(), this->ranks(),
                          operation == Operation::copy ? Flow::down : Flow::up))} {
    refuse_allreduce_only<C, R>();
    this->validate_for(operation, *plan_);
  }

  template <class In, class Out>
  Outcome run_by_owner(Operation operation, std::string_view action, In& in, Out& out,
                       const Counts& counts, const CallOptions& options) {
    if constexpr (Base::template accepts<In, Out>()) {
      const auto input = BufferTraits<In>::open(in);
      const auto output = BufferTraits<Out>::open(out);
      const bool gathers = operation == Operation::copy;
      const std::size_t whole = gathers ? output.values.size() : input.values.size();
      const Signature signature{
          .action = action, .count = whole, .shape = without_slowest(options.shape)};
      return this->template run<Out>(
          {.operation = operation,
           .signature = signature,
           .input = input.values,
           .output = output.values},
          options, [&](auto& job) {
            split_.assign(counts, this->ranks(), whole, gathers ? "output" : "input");
            split_.require_own(this->rank(), gathers ? input.values.size() : output.values.size(),
                               gathers ? "input" : "output");
            job.own = part_of(this->rank(), gathers);
            check_pair(input, output, options.shape, &job.own);
            parts_.clear();
            for (const Route& route : plan_->routes)
              parts_.push_back(part_of(route.owner, gathers));
            job.signature.counts = split_.counts();
            job.plan = plan_.get();
            job.parts = parts_;
          });
    } else {
      return {};
    }
  }

 private:
  [[nodiscard]] Part part_of(int owner, bool gathers) const {
    const std::size_t start = split_.start(owner);
    return {split_.count(owner), gathers ? 0 : start, gathers ? start : 0, owner};
  }

  std::unique_ptr<Plan> plan_;  // Workspaces know a plan by its address.
  Split split_;
  std::vector<Part> parts_;
};

}  // namespace qcomm::detail
