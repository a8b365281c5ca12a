#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <cstdint>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/codecs/low_rank/power_iteration.hpp>
#include <string>

namespace qcomm {

/// PowerSGD (Vogels, Karimireddy and Jaggi, arXiv 1905.13727), for `Allreduce` with a reducer that
/// waits for every rank. Each call takes one step of power iteration, starting from the slot's
/// previous step, and reduces two thin factors in place of the matrix. It is biased, so train with
/// `ErrorFeedback` around it. A NaN or an Inf makes the whole matrix NaN.
///
/// The matrix has a row for each index of the shape's slowest dimension. If the shape has fewer
/// than two dimensions, the matrix is about square, and the values left over are sent uncompressed.
/// So is a whole matrix that is no larger than its factors. Each tensor of a list is a matrix.
struct LowRank {
  static constexpr bool staged = true;           ///< See `StagedCompressor`.
  static constexpr bool needs_allreduce = true;  ///< It reduces its factors in further allreduces.
  static constexpr bool runs_on_device = true;   ///< See `DeviceCompressor`.

  int rank = 4;  ///< The rank of the approximation, which is the number of columns in each factor.
  std::uint64_t seed = 0;  ///< Seeds the random factor from which the iteration starts.

  static constexpr bool keeps_state() { return true; }  ///< Each slot keeps its latest factor.

  /// Throws `InvalidArgument` if `rank` is below 1.
  void validate(const Call& /*call*/) const {
    if (rank < 1) throw InvalidArgument(detail::text("LowRank: rank is ", rank, "; use 1 or more"));
  }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("LowRank(rank=", rank, ", seed=", seed, ")");
  }

  /// Replaces each tensor with a low-rank approximation of the ranks' sum or mean.
  template <class Stage>
  void run(Stage& stage) const {
    detail::PowerIteration<Stage> iteration{stage, static_cast<std::size_t>(rank)};
    if (iteration.has_matrices()) {
      iteration.run(Uncompressed{}, Random{seed}.fork(stage.call().number));
    } else {
      stage.run(Uncompressed{});
    }
  }
};

}  // namespace qcomm
