#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/detail/codecs/sparse/coded_values.hpp>
#include <qcomm/detail/codecs/sparse/select.hpp>
#include <string>

namespace qcomm {

/// Each rank keeps the largest magnitudes of its buffer, or of each part that it sends, and the
/// result is the exact sum of what was kept. NaN and Inf are always kept. It is biased, so train
/// with `ErrorFeedback` around it.
struct TopK {
  static constexpr bool staged = true;
  static constexpr bool sparsifies = true;
  static constexpr bool runs_on_device = true;

  double fraction = 0.01;  ///< Of the values, rounded to nearest and at least one.

  void validate(const Call& /*call*/) const {
    if (!(fraction > 0) || fraction > 1) {
      throw InvalidArgument(detail::text("TopK: fraction is ", fraction, "; use above 0, up to 1"));
    }
  }

  [[nodiscard]] std::string describe() const {
    return detail::text("TopK(fraction=", fraction, ")");
  }

  template <class Stage>
  void sparsify(Stage& stage) const {
    for (std::size_t p = 0; p < stage.inputs().size(); ++p) {
      const auto part = stage.inputs()[p];
      const double wanted = std::round(fraction * static_cast<double>(part.size()));
      detail::keep_largest(stage.launcher(), part,
                           stage.errors().empty() ? nullptr : stage.errors()[p].data(),
                           static_cast<std::size_t>(std::max(wanted, 1.0)));
    }
  }

  template <class Stage>
  void run(Stage& stage) const {
    sparsify(stage);
    stage.run(detail::SparseValues<Uncompressed>{});
  }
};

}  // namespace qcomm
