#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/collective.hpp>
#include <qcomm/detail/engine/staged_task.hpp>
#include <ranges>
#include <utility>

namespace qcomm {

/// Sums or averages a buffer over all ranks, in place, and leaves the same bits on each. Every rank
/// must make the same calls in the same order. One thread may use it at a time.
///
/// A buffer is a vector, a span or a contiguous Kokkos::View, of float or double, or of 16-bit
/// floats, which are added as float. It may also be a range of such buffers, which count as one.
/// Work is ordered on the execution-space instance, if one is given, and is complete when a call
/// returns.
///
/// A call throws `InvalidArgument` if any rank's buffer or options are unusable, and `Mismatch` if
/// the ranks' calls differ. Every rank throws these, no buffer has changed, and the collective can
/// go on. It throws `TransportError` if bytes could not be moved, or `Timeout` if a peer stayed
/// silent. The buffer's contents are then unspecified, and later calls throw too.
/// `Deadline`, `SemiAsync` and `Gossip` have rules of their own, which their pages of the manual
/// give.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class Allreduce : public detail::Collective<typename detail::WithLevels<C, R>::Type, T, Instance> {
  using Base = detail::Collective<typename detail::WithLevels<C, R>::Type, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Allreduce(C compressor, const R& reducer, T transport, Instance instance = {})
      : Base{detail::with_levels(std::move(compressor), reducer, transport),
             detail::describe_reducer(reducer), std::move(transport), instance},
        reducer_{detail::place(reducer, this->transport())},
        tasks_{std::move(instance)} {
    this->validate_for(Operation::sum, plan_for(0));
  }

  /// Replaces each value with its sum over all ranks, within the compressor's error. The buffer
  /// must have the same length, element type and layout on every rank.
  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, options);
  }

  /// Like `sum`, divided by the number of ranks. It does not overflow where the result fits.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, options);
  }

  /// Starts a `sum` of a copy of the buffer, and returns. Calls run in the order in which they were
  /// started or made. The buffer must still exist at the request's `wait`, which writes the result
  /// to it or throws what the call threw.
  template <class Buffer>
  Request start_sum(Buffer&& buffer, const CallOptions& options = {}) {
    return start<Buffer>(Operation::sum, buffer, options);
  }

  /// Like `start_sum`, for a `mean`.
  template <class Buffer>
  Request start_mean(Buffer&& buffer, const CallOptions& options = {}) {
    return start<Buffer>(Operation::mean, buffer, options);
  }

  /// Takes the calls that were started as far as they go without waiting. It is needed only where
  /// the transport must stay on this thread, as MPI must without `MPI_THREAD_MULTIPLE`.
  void progress() {
    if (const auto& worker = this->core().worker) worker->progress();
  }

  /// Returns once every rank has called it, and frees the memory. Later calls throw `Error`. The
  /// destructor does not need it.
  void close() {
    Base::close();
    tasks_.clear();
  }

  /// What this rank has sent and spent so far, and the memory that it holds. It sends nothing.
  [[nodiscard]] Stats stats() const {
    Stats stats = Base::stats();
    stats.scratch_bytes += tasks_.bytes();
    return stats;
  }

 private:
  template <class X>
  static constexpr bool needs_copy =
      detail::TensorList<X> || requires { requires detail::Tensor<X> && !detail::InputBuffer<X>; };

  template <class X>
  Outcome reduce(Operation operation, X& x, const CallOptions& options) {
    if constexpr (needs_copy<X>) {
      static_cast<void>(this->settled());
      const auto task = copy(operation, x, options);
      const Outcome outcome = task->execute(nullptr);
      task->deliver();
      return outcome;
    } else if constexpr (Base::template accepts<X, X>()) {
      const auto buffer = detail::BufferTraits<X>::open(x);
      const detail::Signature signature{.action = detail::action_of(operation),
                                        .count = buffer.values.size(),
                                        .arrangement = buffer.arrangement,
                                        .shape = options.shape};
      return this->template run<X>({.operation = operation,
                                    .signature = signature,
                                    .view_shape = buffer.shape,
                                    .input = buffer.values,
                                    .output = buffer.values},
                                   options, [&](auto& job) {
                                     detail::check_buffer(buffer, options.shape);
                                     job.plan = &plan_for(buffer.values.size());
                                   });
    } else {
      return {};
    }
  }

  template <class Given, class X>
  Request start(Operation operation, X& x, const CallOptions& options) {
    using Item = std::conditional_t<detail::TensorList<X>, detail::TensorOf<X>, Given>;
    static_assert(std::is_lvalue_reference_v<Given> || std::ranges::borrowed_range<Given> ||
                      !std::ranges::range<Item> || std::ranges::borrowed_range<Item>,
                  "A call that is started needs a buffer that lasts until wait, not a temporary.");
    auto& core = this->core();
    if (!core.worker) core.worker = std::make_shared<detail::Worker>(runs_freely());
    if (core.worker->is_idle()) core.publish();
    const auto task = copy(operation, x, options);
    Request request{core.worker, task};
    core.worker->add(task);
    return request;
  }

  template <class X>
  std::shared_ptr<detail::Task> copy(Operation operation, X& x, const CallOptions& options) {
    using Tensor = detail::TensorOf<X>;
    static_assert(detail::Tensor<Tensor>,
                  "qcomm writes to a vector, span or Kokkos::View of floating-point numbers that "
                  "is not const, or to a range of them.");
    using Wide = detail::WideOf<X>;
    static_assert(
        Base::template accepts<detail::Widened<Tensor, Wide>, detail::Widened<Tensor, Wide>>());
    const auto task =
        tasks_.template take<Wide, typename Base::template SpaceOf<Tensor>>(this->core());
    task->load(operation, x, options,
               [this](std::size_t count) -> const detail::Plan& { return plan_for(count); });
    return task;
  }

  [[nodiscard]] bool runs_freely() const {
    if constexpr (detail::WaitsPatiently<T> && requires(const T& t) { t.allows_any_thread(); }) {
      return this->transport().allows_any_thread();
    } else {
      return false;
    }
  }

  const detail::Plan& plan_for(std::size_t count) {
    auto& plans = this->core().plans;
    const int shards = reducer_.shards(this->ranks(), count);
    for (const detail::Plan& plan : plans) {
      if (std::cmp_equal(plan.routes.size(), shards)) return plan;
    }
    return plans.emplace_back(reducer_, this->rank(), this->ranks(), shards);
  }

  detail::Placed<R> reducer_;
  detail::TaskPool<Instance> tasks_;
};

}  // namespace qcomm
