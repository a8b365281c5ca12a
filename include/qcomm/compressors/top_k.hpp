#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/codecs/sparse/coded_values.hpp>
#include <qcomm/detail/codecs/sparse/select.hpp>
#include <string>

namespace qcomm {

/// Each rank keeps the largest magnitudes of its buffer, or of each part or tensor that it sends,
/// and the result is the exact sum of what was kept. NaN and Inf are always kept. It is biased, so
/// train with `ErrorFeedback` around it.
struct TopK {
  static constexpr bool staged = true;          ///< See `StagedCompressor`.
  static constexpr bool sparsifies = true;      ///< It can be the sparsifier of `Quantized`.
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  /// The share of the values to keep. Their number is rounded to nearest, and is at least one.
  double fraction = 0.01;

  static constexpr bool applies_per_message() { return true; }  ///< See `StagedCompressor`.

  /// Throws `InvalidArgument` unless `fraction` is above 0 and at most 1.
  void validate(const Call& /*call*/) const {
    if (!(fraction > 0) || fraction > 1) {
      throw InvalidArgument(detail::text("TopK: fraction is ", fraction, "; use above 0, up to 1"));
    }
  }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("TopK(fraction=", fraction, ")");
  }

  /// Sets all but the largest magnitudes of each input to zero, and adds them to the tracked
  /// errors.
  template <class Stage>
  void sparsify(Stage& stage) const {
    detail::Launcher<detail::SpaceOfStage<Stage>> launcher{stage};
    const auto tensors = stage.tensors();
    std::size_t longest = 0;
    for (const auto& tensor : tensors) longest = std::max(longest, tensor.values.size());
    const detail::SelectionMemory<typename Stage::Value> memory{launcher, longest};
    for (const auto& tensor : tensors) {
      const double wanted = std::round(fraction * static_cast<double>(tensor.values.size()));
      detail::keep_largest(launcher, tensor.values,
                           tensor.errors.empty() ? nullptr : tensor.errors.data(),
                           static_cast<std::size_t>(std::max(wanted, 1.0)), memory);
    }
  }

  /// Calls `sparsify`, and exchanges the remaining values with their positions.
  template <class Stage>
  void run(Stage& stage) const {
    sparsify(stage);
    stage.run(detail::SparseValues<Uncompressed>{});
  }
};

}  // namespace qcomm
