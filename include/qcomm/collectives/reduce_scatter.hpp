#pragma once

#include <qcomm/detail/engine/by_owner.hpp>
#include <utility>

namespace qcomm {

/// Sums or averages the ranks' inputs, and gives rank r part r of the result. The parts are equal,
/// or have the `counts` that every rank gives. The output may be this rank's part of the input, and
/// must not overlap it otherwise. In all else it is like `Allreduce`, and has the same error.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class ReduceScatter : public detail::ByOwner<C, T, Instance> {
 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  ReduceScatter(C compressor, const R& reducer, T transport, Instance instance = {})
      : detail::ByOwner<C, T, Instance>{Operation::sum, std::move(compressor), reducer,
                                        std::move(transport), std::move(instance)} {}

  /// Like `MPI_Reduce_scatter`. The output must be as long as this rank's part. It throws what a
  /// call of `Allreduce` throws.
  template <class In, class Out>
  Outcome sum(In&& input, Out&& output, const detail::Counts& counts = {},
              const CallOptions& options = {}) {
    return this->run_by_owner(Operation::sum, "scattered sum", input, output, counts, options);
  }

  /// Like `sum`, divided by the number of ranks.
  template <class In, class Out>
  Outcome mean(In&& input, Out&& output, const detail::Counts& counts = {},
               const CallOptions& options = {}) {
    return this->run_by_owner(Operation::mean, "scattered mean", input, output, counts, options);
  }

  /// A `sum` in equal parts.
  template <class In, class Out>
  Outcome sum(In&& input, Out&& output, const CallOptions& options) {
    return sum(input, output, detail::Counts{}, options);
  }

  /// A `mean` in equal parts.
  template <class In, class Out>
  Outcome mean(In&& input, Out&& output, const CallOptions& options) {
    return mean(input, output, detail::Counts{}, options);
  }
};

}  // namespace qcomm
