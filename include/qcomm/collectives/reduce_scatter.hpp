#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/request.hpp>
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
    return this->template call_by_owner<Outcome>(Operation::sum, "scattered sum", input, output,
                                                 counts, options);
  }

  /// Like `sum`, divided by the number of ranks.
  template <class In, class Out>
  Outcome mean(In&& input, Out&& output, const detail::Counts& counts = {},
               const CallOptions& options = {}) {
    return this->template call_by_owner<Outcome>(Operation::mean, "scattered mean", input, output,
                                                 counts, options);
  }

  /// Starts a `sum` of a copy of the input, as `Allreduce::start_sum` does. Unless it borrows, only
  /// the output must still exist at the request's `wait`.
  template <class In, class Out>
  Request start_sum(In&& input, Out&& output, const detail::Counts& counts = {},
                    const CallOptions& options = {}) {
    return this->template call_by_owner<Request>(Operation::sum, "scattered sum",
                                                 std::forward<In>(input), std::forward<Out>(output),
                                                 counts, options);
  }

  /// Like `start_sum`, for a `mean`.
  template <class In, class Out>
  Request start_mean(In&& input, Out&& output, const detail::Counts& counts = {},
                     const CallOptions& options = {}) {
    return this->template call_by_owner<Request>(Operation::mean, "scattered mean",
                                                 std::forward<In>(input), std::forward<Out>(output),
                                                 counts, options);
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

  /// A `start_sum` in equal parts.
  template <class In, class Out>
  Request start_sum(In&& input, Out&& output, const CallOptions& options) {
    return start_sum(std::forward<In>(input), std::forward<Out>(output), detail::Counts{}, options);
  }

  /// A `start_mean` in equal parts.
  template <class In, class Out>
  Request start_mean(In&& input, Out&& output, const CallOptions& options) {
    return start_mean(std::forward<In>(input), std::forward<Out>(output), detail::Counts{},
                      options);
  }

  /// Advances the calls that were started, as `Allreduce::progress` does.
  using detail::ByOwner<C, T, Instance>::progress;
};

}  // namespace qcomm
