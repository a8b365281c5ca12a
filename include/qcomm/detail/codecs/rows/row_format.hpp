#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/rows.hpp>

// A block is the rows of one table for one destination. docs/stream-format.md specifies it.

namespace qcomm::detail {

/// A row's heat is floor(log2) of its look-up frequency. Each step divides its bound by sqrt(2).
inline constexpr int most_heat = 63;

/// A flag beside the heat in a row's code. It means that the row's values are stored unchanged.
inline constexpr std::uint32_t verbatim_row = 64;

QCOMM_INLINE std::uint8_t heat_of(std::uint64_t frequency) {
  return static_cast<std::uint8_t>(greater(bit_width(frequency) - 1, 0));
}

QCOMM_INLINE double shrinking_at(int heat) {
  return Float<double>::power_of_two(-(heat / 2)) * (heat % 2 == 0 ? 1 : 0.70710678);
}

struct BlockHeader {
  double bound = 0;  ///< Of a row with no heat.
  std::uint64_t bytes = 0;
  std::uint32_t distinct = 0;  ///< If that is fewer than the block's rows, there is an index.
  std::uint16_t hottest = 0;   ///< More heat than this tightens no bound.
  std::uint16_t stochastic = 0;

  /// Whether it can be that of a block with these extents.
  [[nodiscard]] QCOMM_INLINE bool suits(Extents all) const {
    return distinct <= all.rows && hottest <= most_heat && stochastic <= 1 &&
           Float<double>::is_finite(bound);
  }
};

/// `FrequencyAware` at one step.
struct RowPrecision {
  double bound = 0;
  bool is_relative = false;
  int hottest = 0;
  bool stochastic = false;
  bool entropy_coded = false;
  int hash_bits = 32;  ///< Tests lower it, to make collisions.

  [[nodiscard]] QCOMM_INLINE BlockHeader header() const {
    return {bound, 0, 0, static_cast<std::uint16_t>(hottest), stochastic};
  }
};

/// Whether to send only a block's distinct rows, with an index. It reckons with four bits a value.
QCOMM_INLINE bool index_pays(Extents all, std::size_t distinct) {
  return 4 * all.offset(all.rows - distinct) >
         all.rows * static_cast<std::size_t>(bit_width(distinct));
}

/// Where a block's words lie: the levels, for doubles their upper halves, the codes, the index.
template <class T>
struct BlockWords {
  static constexpr std::size_t planes = sizeof(T) / 4;

  std::uint32_t* words = nullptr;
  Extents distinct{};

  static QCOMM_INLINE std::size_t count(Extents distinct, std::size_t rows) {
    return planes * distinct.size() + distinct.rows + (distinct.rows < rows ? rows : 0);
  }

  [[nodiscard]] QCOMM_INLINE std::uint32_t* levels(std::size_t row) const {
    return words + distinct.offset(row);
  }
  [[nodiscard]] QCOMM_INLINE std::uint32_t* upper(std::size_t row) const {
    return levels(row) + (planes - 1) * distinct.size();
  }
  [[nodiscard]] QCOMM_INLINE std::uint32_t* codes() const {
    return words + planes * distinct.size();
  }
  [[nodiscard]] QCOMM_INLINE std::uint32_t* index() const { return codes() + distinct.rows; }
};

/// The even grid of one row. A bound too small for normal numbers gives a grid that holds only 0.
template <class T>
struct RowGrid {
  using F = Float<T>;

  T step = 0;
  T bound = 0;  ///< Never above the one asked for.

  QCOMM_INLINE RowGrid(const BlockHeader& header, int heat) {
    const double asked = lesser(header.bound * shrinking_at(lesser(heat, int{header.hottest})),
                                static_cast<double>(F::largest()) / 4);
    if (asked < F::power_of_two(3 - F::bias)) return;
    bound = static_cast<T>(asked * (1 - 0x1p-20));
    // The margin lets the arithmetic round, so that few rows fail their check.
    step = static_cast<T>(asked * (header.stochastic != 0 ? 1 - 0x1p-8 : 2 - 0x1p-7));
  }

  /// Levels are in zigzag order: 0, -1, 1, -2.
  static QCOMM_INLINE T multiple(std::uint32_t level) {
    return static_cast<T>(static_cast<std::int32_t>(level >> 1 ^ (0U - (level & 1))));
  }
};

}  // namespace qcomm::detail
