#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/request.hpp>
#include <qcomm/detail/engine/by_owner.hpp>
#include <utility>

namespace qcomm {

/// Joins the ranks' inputs, in rank order, in every rank's output. Each is encoded once and passed
/// down the reducer's trees, and all ranks get the same bits, its sender too. The inputs are
/// equally long, or have the `counts` that every rank gives. The input may be this rank's part of
/// the output, and must not overlap it otherwise. In all else it is like `Allreduce`.
template <class C, class R, class T, class Instance = detail::FollowBuffer>
class AllGather : public detail::ByOwner<C, T, Instance> {
 public:
  /// Throws `InvalidArgument` for settings that cannot work on this many ranks. Sends nothing.
  AllGather(C compressor, const R& reducer, T transport, Instance instance = {})
      : detail::ByOwner<C, T, Instance>{Operation::copy, std::move(compressor), reducer,
                                        std::move(transport), std::move(instance)} {}

  /// Like `MPI_Allgatherv` with the parts side by side. The output must be as long as all inputs
  /// together. It throws what a call of `Allreduce` throws.
  template <class In, class Out>
  Outcome gather(In&& input, Out&& output, const detail::Counts& counts = {},
                 const CallOptions& options = {}) {
    return this->template call_by_owner<Outcome>(Operation::copy, "gather", input, output, counts,
                                                 options);
  }

  /// Starts a `gather` of a copy of the input, as `Allreduce::start_sum` does. Unless it borrows,
  /// only the output must still exist at the request's `wait`.
  template <class In, class Out>
  Request start_gather(In&& input, Out&& output, const detail::Counts& counts = {},
                       const CallOptions& options = {}) {
    return this->template call_by_owner<Request>(Operation::copy, "gather", std::forward<In>(input),
                                                 std::forward<Out>(output), counts, options);
  }

  /// A `gather` of inputs of equal length.
  template <class In, class Out>
  Outcome gather(In&& input, Out&& output, const CallOptions& options) {
    return gather(input, output, detail::Counts{}, options);
  }

  /// A `start_gather` of inputs of equal length.
  template <class In, class Out>
  Request start_gather(In&& input, Out&& output, const CallOptions& options) {
    return start_gather(std::forward<In>(input), std::forward<Out>(output), detail::Counts{},
                        options);
  }

  /// Advances the calls that were started, as `Allreduce::progress` does.
  using detail::ByOwner<C, T, Instance>::progress;
};

}  // namespace qcomm
