#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/engine/pairwise.hpp>
#include <type_traits>
#include <utility>

namespace qcomm {

/// Sends part r of the input to rank r, and joins what arrives, in rank order, in the output. Each
/// part is encoded once and goes straight to its rank, so there is no reducer; the part that stays
/// is copied exactly. The input and the output may be the same buffer, but must not overlap
/// otherwise. In all else it is like `Allreduce`.
template <class C, class T, class Instance = detail::FollowBuffer>
class AllToAll : public detail::Collective<C, T, Instance> {
  using Base = detail::Collective<C, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  AllToAll(C compressor, T transport, Instance instance = {})
      : Base{std::move(compressor), "AllToAll", std::move(transport), std::move(instance)} {
    auto& core = this->core();
    detail::refuse_allreduce_only<void>(core.compressor);
    core.plans.push_front(detail::plan_pairwise(core.rank, core.ranks));
    this->validate_for(Operation::copy, core.plans.front());
  }

  /// Exchanges equal parts, as `MPI_Alltoall` does. It throws what a call of `Allreduce` throws.
  template <class In, detail::SecondBuffer Out>
  Outcome exchange(In&& input, Out&& output, const CallOptions& options = {}) {
    return exchange(input, {}, output, {}, options);
  }

  /// Exchanges equal parts in place, as with `MPI_IN_PLACE`.
  template <class Buffer>
  Outcome exchange(Buffer&& buffer, const CallOptions& options = {}) {
    return exchange(buffer, {}, buffer, {}, options);
  }

  /// Takes a count for each rank, as `MPI_Alltoallv` does, with the parts side by side. If a sender
  /// and its receiver disagree on a count, every rank throws `Mismatch`.
  template <class In, class Out>
  Outcome exchange(In&& input, const detail::Counts& send_counts, Out&& output,
                   const detail::Counts& receive_counts, const CallOptions& options = {}) {
    return run<Outcome>(input, {send_counts}, output, {receive_counts}, options);
  }

  /// Takes displacements too, in the order of `MPI_Alltoallv`'s arguments: each says at which
  /// element a rank's part begins. What lies between the parts of the output is left alone. Each
  /// buffer must be one array in row-major order, without gaps.
  template <class In, class Out>
  Outcome exchange(In&& input, const detail::Counts& send_counts,
                   const detail::Counts& send_displacements, Out&& output,
                   const detail::Counts& receive_counts,
                   const detail::Counts& receive_displacements, const CallOptions& options = {}) {
    return run<Outcome>(input, {send_counts, send_displacements}, output,
                        {receive_counts, receive_displacements}, options);
  }

  /// Starts an `exchange` of a copy of the input, as `Allreduce::start_sum` does. Unless it
  /// borrows, only the output must still exist at the request's `wait`.
  template <class In, detail::SecondBuffer Out>
  Request start_exchange(In&& input, Out&& output, const CallOptions& options = {}) {
    return start_exchange(std::forward<In>(input), {}, std::forward<Out>(output), {}, options);
  }

  /// The same in place. It never borrows.
  template <class Buffer>
  Request start_exchange(Buffer&& buffer, const CallOptions& options = {}) {
    return start_exchange(buffer, {}, std::forward<Buffer>(buffer), {}, options);
  }

  /// The same with a count for each rank. The counts are copied too.
  template <class In, class Out>
  Request start_exchange(In&& input, const detail::Counts& send_counts, Out&& output,
                         const detail::Counts& receive_counts, const CallOptions& options = {}) {
    return run<Request>(std::forward<In>(input), {send_counts}, std::forward<Out>(output),
                        {receive_counts}, options);
  }

  /// The same with displacements. It never borrows.
  template <class In, class Out>
  Request start_exchange(In&& input, const detail::Counts& send_counts,
                         const detail::Counts& send_displacements, Out&& output,
                         const detail::Counts& receive_counts,
                         const detail::Counts& receive_displacements,
                         const CallOptions& options = {}) {
    return run<Request>(std::forward<In>(input), {send_counts, send_displacements},
                        std::forward<Out>(output), {receive_counts, receive_displacements},
                        options);
  }

  /// Advances the calls that were started, as `Allreduce::progress` does.
  using Base::progress;

 private:
  struct Parts {
    detail::Counts counts;
    detail::Counts displacements{};
  };

  template <class Result, class In, class Out>
  Result run(In&& input, const Parts& sent, Out&& output, const Parts& received,
             const CallOptions& options) {
    return this->template call<Result>(
        detail::ActionOnCopy{{Operation::copy, "exchange", &options,
                              [&](detail::Job& job) { lay_out(job, sent, received); }},
                             sent.displacements.is_given() || received.displacements.is_given()},
        std::forward<In>(input), std::forward<Out>(output));
  }

  void lay_out(detail::Job& job, const Parts& sent, const Parts& received) const {
    if (sent.displacements.is_given())
      detail::cut_at_displacements(job.input, sent.counts, sent.displacements, false);
    if (received.displacements.is_given())
      detail::cut_at_displacements(job.output, received.counts, received.displacements, true);
    job.lay_out_parts(false);
    job.sent.assign(sent.counts, this->ranks(), job.input.count(), "input");
    job.received.assign(received.counts, this->ranks(), job.output.count(), "output");
    const int own = this->rank();
    // If the two counts differ, the agreement refuses the call before anything is copied.
    job.own = {job.sent.count(own), job.sent.start(own), job.received.start(own)};
    job.pairs = {job.sent.counts(), job.received.counts()};
    job.explain_imbalance = &detail::explain_imbalance;
    job.plan = &this->core().plans.front();
    detail::list_pairwise(*job.plan, job.sent, job.received, job.parts);
  }
};

}  // namespace qcomm
