#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstdint>
#include <qcomm/detail/codecs/sparse/dithered_levels.hpp>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <span>
#include <string>

namespace qcomm {

/// The sparse variant of Global-QSGD (arXiv 2305.18627). Each value is rounded without bias to a
/// multiple of a step, which is the L2 norm of all ranks' inputs divided by `levels`. Most values
/// become zero, and only the others are sent. With n values on each of P ranks, a rank keeps at
/// most `levels * sqrt(n / P)` on average. A NaN or an Inf makes the whole result NaN.
struct SparseQsgd {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  int levels = 256;  ///< The number of steps in the norm. More give less error and more bytes.
  std::uint64_t seed = 0;  ///< Seeds the random rounding.

  using Summary = detail::Norms;  ///< The norms that the ranks combine before they encode.

  /// Throws `InvalidArgument` unless `levels` is from 1 to 2^22 divided by the number of ranks.
  void validate(const Call& call) const {
    const int most = (1 << 22) / call.ranks;  // Sums of levels must be exact in a float.
    if (levels < 1 || levels > most) {
      throw InvalidArgument(detail::text("SparseQsgd: levels is ", levels, "; use 1 to ", most));
    }
  }

  static constexpr bool unbiased() { return true; }  ///< The expected result is the exact one.

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("SparseQsgd(levels=", levels, ", seed=", seed, ")");
  }

  /// Returns the norms of this rank's values. See `SummarizingCompressor`.
  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    return detail::measure_norms(space, values, true, scratch);
  }

  /// Returns the norms of two sets of values together.
  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_norms(a, b);
  }

  /// Returns the `Codec` for one call, given all ranks' norms. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] auto codec(const Call& call, const Summary& summary) const {
    validate(call);
    return detail::SparseCodec<T, detail::DitheredLevels<T>>{
        {detail::scale_of<T>(summary, true), levels, call.operation,
         Random{seed}.fork(call.number)},
        call.ranks};
  }
};

}  // namespace qcomm
