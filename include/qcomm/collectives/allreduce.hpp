#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <utility>

namespace qcomm {

/// Sums or averages a buffer over all ranks, and leaves the same bits on each. Every rank must make
/// the same calls in the same order. One thread may use it at a time.
///
/// A buffer is a vector, a span or any Kokkos::View, of float or double, real or complex, or of
/// 16-bit floats, which are added as float. It may also be a range of such buffers, which count as
/// one. Work is ordered on the execution-space instance, if one is given, and is complete when a
/// call returns.
///
/// A call throws `InvalidArgument` if any rank's buffer or options are unusable, and `Mismatch` if
/// the ranks' calls differ. Every rank throws these, no buffer has changed, and the collective can
/// go on. It throws `TransportError` if bytes could not be moved, or `Timeout` if a peer stayed
/// silent. The output's contents are then unspecified, and later calls throw too.
/// `Deadline`, `SemiAsync` and `Gossip` have rules of their own, which their pages of the manual
/// give.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class Allreduce : public detail::Collective<typename detail::WithLevels<C, R>::Type, T, Instance> {
  using Base = detail::Collective<typename detail::WithLevels<C, R>::Type, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Allreduce(C compressor, const R& reducer, T transport, Instance instance = {})
      : Base{detail::with_levels(std::move(compressor), reducer, transport),
             detail::describe_reducer(reducer), std::move(transport), std::move(instance)},
        reducer_{detail::place(reducer, this->core().transport)} {
    this->validate_for(Operation::sum, plan_for(0));
  }

  /// Replaces each value with its sum over all ranks, within the compressor's error. The buffer
  /// must have the same length and element type on every rank.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce<Outcome>(Operation::sum, buffer, buffer, options);
  }

  /// Writes the sum to `output`, and leaves `input` as it is. The two must have the same length
  /// and element type. They may be the same buffer, but must not overlap otherwise.
  template <class In, detail::SecondBuffer Out>
  Outcome sum(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce<Outcome>(Operation::sum, input, output, options);
  }

  /// Like `sum`, divided by the number of ranks. It does not overflow where the result fits.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce<Outcome>(Operation::mean, buffer, buffer, options);
  }

  /// A `mean` with two buffers, under the rules of such a `sum`.
  template <class In, detail::SecondBuffer Out>
  Outcome mean(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce<Outcome>(Operation::mean, input, output, options);
  }

  /// Starts a `sum` of a copy of the buffer, and returns. Calls run in the order in which they were
  /// started or made. The buffer must still exist at the request's `wait`, which writes the result
  /// to it or throws what the call threw. `CallOptions::borrow` spares the copy.
  template <class Buffer>
  Request start_sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce<Request>(Operation::sum, buffer, std::forward<Buffer>(buffer), options);
  }

  /// Starts a `sum` with two buffers. Unless it borrows them, only the output must still exist at
  /// `wait`.
  template <class In, detail::SecondBuffer Out>
  Request start_sum(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce<Request>(Operation::sum, std::forward<In>(input), std::forward<Out>(output),
                           options);
  }

  /// Like `start_sum`, for a `mean`.
  template <class Buffer>
  Request start_mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce<Request>(Operation::mean, buffer, std::forward<Buffer>(buffer), options);
  }

  /// Like `start_sum`, for a `mean` with two buffers.
  template <class In, detail::SecondBuffer Out>
  Request start_mean(In&& input, Out&& output, const CallOptions& options = {}) {
    return reduce<Request>(Operation::mean, std::forward<In>(input), std::forward<Out>(output),
                           options);
  }

  /// Advances the calls that were started, as far as they go without waiting. It is needed only if
  /// the transport must stay on this thread, as MPI must without `MPI_THREAD_MULTIPLE`. What a call
  /// throws is kept for its request's `wait`.
  using Base::progress;

 private:
  template <class Result, class In, class Out>
  Result reduce(Operation operation, In&& input, Out&& output, const CallOptions& options) {
    return this->template call<Result>({operation, detail::name_of(operation), &options,
                                        [this](detail::Job& job) { lay_out(job); }},
                                       std::forward<In>(input), std::forward<Out>(output));
  }

  void lay_out(detail::Job& job) {
    job.lay_out_whole();
    job.view_shape = job.input.whole.shape;
    job.plan = &plan_for(job.input.count());
  }

  /// A reducer's trees depend on the length only through the number of shards.
  const detail::Plan& plan_for(std::size_t count) {
    auto& plans = this->core().plans;
    const int shards = reducer_.shards(this->ranks(), count);
    for (const detail::Plan& plan : plans) {
      if (std::cmp_equal(plan.routes.size(), shards)) return plan;
    }
    return plans.emplace_front(reducer_, this->rank(), this->ranks(), shards);
  }

  detail::Placed<R> reducer_;
};

}  // namespace qcomm
