#pragma once

#include <cstddef>
#include <list>
#include <qcomm/collectives/detail/collective.hpp>
#include <utility>

namespace qcomm {

/// Sums or averages a buffer over all ranks, in place, and leaves the same bits on each. Every rank
/// must make the same calls in the same order. One thread may use it at a time.
///
/// A buffer is a vector, a span or a contiguous Kokkos::View, of float or double. Work is ordered
/// on the execution-space instance, if one is given, and is complete when a call returns.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class Allreduce : public detail::Collective<C, T, Instance> {
  using Base = detail::Collective<C, T, Instance>;

 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  Allreduce(C compressor, R reducer, T transport, Instance instance = {})
      : Base{std::move(compressor), detail::describe_reducer(reducer), std::move(transport),
             std::move(instance)},
        reducer_{std::move(reducer)} {
    this->validate_for(Operation::sum, plan_for(0));
  }

  template <class Buffer>
  Outcome sum(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::sum, buffer, options);
  }

  /// Does not overflow where the result fits.
  template <class Buffer>
  Outcome mean(Buffer&& buffer, const CallOptions& options = {}) {
    return reduce(Operation::mean, buffer, options);
  }

 private:
  template <class X>
  Outcome reduce(Operation operation, X& x, const CallOptions& options) {
    if constexpr (Base::template accepts<X, X>()) {
      const auto buffer = detail::BufferTraits<X>::open(x);
      const detail::Signature signature{.action = operation == Operation::sum ? "sum" : "mean",
                                        .count = buffer.values.size(),
                                        .arrangement = buffer.arrangement,
                                        .shape = options.shape};
      return this->template run<X>({.operation = operation,
                                    .signature = signature,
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

  const detail::Plan& plan_for(std::size_t count) {
    const int shards = reducer_.shards(this->ranks(), count);
    for (const detail::Plan& plan : plans_) {
      if (std::cmp_equal(plan.routes.size(), shards)) return plan;
    }
    return plans_.emplace_back(reducer_, this->rank(), this->ranks(), shards);
  }

  R reducer_;
  std::list<detail::Plan> plans_;  // One for each number of shards seen.
};

}  // namespace qcomm
