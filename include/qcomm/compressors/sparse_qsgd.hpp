#pragma once

#include <cstdint>
#include <qcomm/detail/codecs/sparse/dithered_levels.hpp>
#include <qcomm/detail/codecs/tiles/norms.hpp>
#include <span>
#include <string>

namespace qcomm {

/// The sparse variant of Global-QSGD (arXiv 2305.18627). Each value is rounded without bias to a
/// multiple of the L2 norm of all ranks' inputs over `levels`. Most become zero, and only the
/// others are sent: of n values on P ranks, `levels * sqrt(n / P)` at most on average. A NaN or an
/// Inf makes the whole result NaN.
struct SparseQsgd {
  static constexpr bool runs_on_device = true;

  int levels = 256;
  std::uint64_t seed = 0;

  using Summary = detail::Norms;

  void validate(const Call& call) const {
    const int most = (1 << 22) / call.ranks;  // Sums of levels must be exact in a float.
    if (levels < 1 || levels > most) {
      throw InvalidArgument(detail::text("SparseQsgd: levels is ", levels, "; use 1 to ", most));
    }
  }

  static constexpr bool unbiased() { return true; }

  [[nodiscard]] std::string describe() const {
    return detail::text("SparseQsgd(levels=", levels, ", seed=", seed, ")");
  }

  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    return detail::measure_norms(space, values, true, scratch);
  }

  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_norms(a, b);
  }

  template <class T>
  [[nodiscard]] auto codec(const Call& call, const Summary& summary) const {
    validate(call);
    return detail::SparseCodec<T, detail::DitheredLevels<T>>{{detail::scale_of<T>(summary, true),
                                                              levels, call.operation,
                                                              Random{seed}.fork(call.number)}};
  }
};

}  // namespace qcomm
