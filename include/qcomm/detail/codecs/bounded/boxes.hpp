#pragma once

#include <array>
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

  /// The most boxes that any shape of `values` values can have. An axis that is cut keeps more than
  /// half of the length that it may have, so on average a box has over 1/16 of the largest size.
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

/// Cuts an array into blocks, and each block into tiles that are as near to cubes as it allows. A
/// `tail` of values after the array makes tiles of one row. Part of the stream format.
class Cubes {
 public:
  using Extents = std::array<std::size_t, 3>;

  Cubes(const Extents& extents, const Extents& block, std::size_t tail = 0)
      : array_{extents[0] * extents[1] * extents[2]}, tail_{tail} {
    const auto side = [&](std::size_t axis, std::size_t longest) {
      return divide_up(block[axis], divide_up(block[axis], longest));
    };
    std::size_t p = side(0, 32);
    std::size_t r = 32;
    while ((r + 1) * (r + 1) * p <= largest_box) ++r;
    r = side(1, r);
    const std::size_t c = side(2, largest_box / (p * r));
    r = side(1, largest_box / (p * c));
    p = side(0, largest_box / (r * c));
    planes_ = Axis{extents[0], block[0], p};
    rows_ = Axis{extents[1], block[1], r};
    columns_ = Axis{extents[2], block[2], c};
  }

  [[nodiscard]] std::size_t count() const { return in_array() + divide_up(tail_, largest_box); }

  [[nodiscard]] QCOMM_INLINE Box operator[](std::size_t index) const {
    if (index >= in_array()) {
      const std::size_t skipped = (index - in_array()) * largest_box;
      const std::size_t length = lesser(tail_ - skipped, std::size_t{largest_box});
      return {array_ + skipped, length, length, 1, 1, static_cast<int>(length)};
    }
    const std::size_t column = index % columns_.parts;
    const std::size_t row = index / columns_.parts % rows_.parts;
    const std::size_t plane = index / columns_.parts / rows_.parts;
    return {(planes_.first(plane) * rows_.extent + rows_.first(row)) * columns_.extent +
                columns_.first(column),
            rows_.extent * columns_.extent,
            columns_.extent,
            planes_.length(plane),
            rows_.length(row),
            columns_.length(column)};
  }

  /// The number of a tile's block, in row-major order.
  [[nodiscard]] QCOMM_INLINE std::size_t block_of(std::size_t index) const {
    const std::size_t plane = index / columns_.parts / rows_.parts / planes_.in_block;
    const std::size_t row = index / columns_.parts % rows_.parts / rows_.in_block;
    return (plane * rows_.blocks() + row) * columns_.blocks() +
           index % columns_.parts / columns_.in_block;
  }

 private:
  struct Axis {
    Axis() = default;
    Axis(std::size_t all, std::size_t of_block, std::size_t side)
        : extent{all},
          block{of_block},
          step{side},
          in_block{divide_up(block, step)},
          parts{extent / block * in_block + divide_up(extent % block, step)} {}

    [[nodiscard]] QCOMM_INLINE std::size_t blocks() const { return divide_up(extent, block); }
    [[nodiscard]] QCOMM_INLINE std::size_t first(std::size_t part) const {
      return part / in_block * block + part % in_block * step;
    }
    [[nodiscard]] QCOMM_INLINE int length(std::size_t part) const {
      return static_cast<int>(
          lesser(lesser(step, block - part % in_block * step), extent - first(part)));
    }

    std::size_t extent = 0;
    std::size_t block = 0;
    std::size_t step = 0;
    std::size_t in_block = 0;
    std::size_t parts = 0;
  };

  [[nodiscard]] QCOMM_INLINE std::size_t in_array() const {
    return planes_.parts * rows_.parts * columns_.parts;
  }

  Axis planes_;
  Axis rows_;
  Axis columns_;
  std::size_t array_;
  std::size_t tail_;
};

}  // namespace qcomm::detail
