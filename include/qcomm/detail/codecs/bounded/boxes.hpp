#pragma once

#include <cstddef>
#include <qcomm/detail/exec/team.hpp>

namespace qcomm::detail {

/// The most values in a tile: enough to hide its header and its edges, few enough to stay in cache.
inline constexpr std::size_t largest_box = 32768;

/// Cuts an array into boxes of nearly equal size, which are its tiles. Part of the stream format.
class Boxes {
 public:
  Boxes(std::size_t planes, std::size_t rows, std::size_t columns) {
    if (planes == 0 || rows == 0 || columns == 0) return;
    const std::size_t widest = planes > 1 ? 256 : 512;
    columns_ = Axis{columns, greater(widest, largest_box / (planes * rows))};
    const std::size_t rows_in_all = largest_box / columns_.step;
    rows_ = Axis{rows, greater<std::size_t>(rows_in_all / lesser<std::size_t>(planes, 8), 1)};
    planes_ = Axis{planes, rows_in_all / rows_.step};
  }

  /// For any shape of so many values. An axis that is cut keeps more than half of the length that
  /// it may have, so on average a box has more than a sixteenth of the largest size.
  static std::size_t most_for(std::size_t values) { return values / (largest_box / 16) + 1; }

  [[nodiscard]] std::size_t count() const { return planes_.parts * rows_.parts * columns_.parts; }

  [[nodiscard]] QCOMM_INLINE Box operator[](std::size_t index) const {
    const std::size_t column = index % columns_.parts * columns_.step;
    const std::size_t row = index / columns_.parts % rows_.parts * rows_.step;
    const std::size_t plane = index / columns_.parts / rows_.parts * planes_.step;
    return {(plane * rows_.extent + row) * columns_.extent + column,
            rows_.extent * columns_.extent,
            columns_.extent,
            planes_.length_at(plane),
            rows_.length_at(row),
            columns_.length_at(column)};
  }

 private:
  struct Axis {
    Axis() = default;
    Axis(std::size_t length, std::size_t longest)
        : extent{length},
          step{divide_up(length, divide_up(length, longest))},
          parts{divide_up(length, step)} {}

    [[nodiscard]] QCOMM_INLINE int length_at(std::size_t first) const {
      return static_cast<int>(lesser(step, extent - first));
    }

    std::size_t extent = 0;
    std::size_t step = 0;
    std::size_t parts = 0;
  };

  Axis planes_;
  Axis rows_;
  Axis columns_;
};

}  // namespace qcomm::detail
