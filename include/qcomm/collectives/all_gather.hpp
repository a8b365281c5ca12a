#pragma once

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
    return this->run_by_owner(Operation::copy, "gather", input, output, counts, options);
  }

  /// The same for inputs of equal length.
  template <class In, class Out>
  Outcome gather(In&& input, Out&& output, const CallOptions& options) {
    return gather(input, output, detail::Counts{}, options);
  }
};

}  // namespace qcomm
