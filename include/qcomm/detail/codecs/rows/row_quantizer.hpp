#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/rows/row_format.hpp>
#include <qcomm/detail/codecs/rows/word_coder.hpp>

namespace qcomm::detail {

/// Multiplies a block's bound by its scale: over a sample of rows, the median of a row's largest
/// magnitude, or of its largest difference from the next row if that is less. So rows that lie
/// close together are not merged, and a few huge, zero or NaN rows change little.
template <class T>
struct ScaleBound {
  static constexpr const char* label = "qcomm::scale";
  static constexpr int samples = 31;
  using F = Float<T>;
  using Bits = typename F::Bits;

  Rows<T> rows{};
  Bits* sizes = nullptr;
  BlockHeader* header = nullptr;

  [[nodiscard]] std::size_t parts() const { return rows.extents.rows == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    const std::size_t taken = lesser(rows.extents.rows, std::size_t{samples});
    const auto n = static_cast<int>(taken);
    team.tasks(n, [&](int i) QCOMM_LAMBDA {
      sizes[i] = size_of(static_cast<std::size_t>(i) * rows.extents.rows / taken);
    });
    const int usable = team.sum(n, [&](int i) QCOMM_LAMBDA { return int{sizes[i] < F::infinity}; });
    team.tasks(n, [&](int i) QCOMM_LAMBDA {
      int before = 0;
      for (int k = 0; k < n; ++k)
        before += int{sizes[k] < sizes[i] || (sizes[k] == sizes[i] && k < i)};
      if (before != greater(usable - 1, 0) / 2) return;
      header->bound =
          Float<double>::saturate(header->bound * F::from_bits(usable == 0 ? 0 : sizes[i]));
    });
  }

 private:
  /// Not finite for a row that says nothing.
  [[nodiscard]] QCOMM_INLINE Bits size_of(std::size_t row) const {
    const T* const own = rows[row];
    const T* const next = rows[(row + 1) % rows.extents.rows];
    Bits largest = 0;
    Bits apart = 0;
    for (int c = 0; c < rows.extents.width; ++c) {
      largest = greater(largest, F::magnitude(own[c]));
      apart = greater(apart, F::magnitude(own[c] - next[c]));
    }
    if (largest == 0) return F::infinity;
    return apart == 0 ? largest : lesser(largest, apart);
  }
};

/// Checks every value against what the decoder will compute. A row that fails goes as it is.
template <class T>
struct QuantizeRows {
  static constexpr const char* label = "qcomm::quantize";
  static constexpr std::uint32_t failed = ~0U;
  using F = Float<T>;

  Rows<T> rows{};
  const std::uint8_t* heats = nullptr;  ///< By row; without them, none.
  const BlockHeader* header = nullptr;
  std::uint32_t* words = nullptr;
  Random random{0};
  RoundedProduct<T> product{};

  [[nodiscard]] std::size_t parts() const { return rows.extents.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RowRange range = rows.extents.part(item.part);
    const BlockWords<T> block{words, rows.extents};
    const BlockHeader own = *header;
    const int failures = team.sum_rows(range.count, [&](int i, auto columns) QCOMM_LAMBDA {
      const std::size_t row = range[i];
      columns.prefetch(rows[lesser(row + rows_ahead, rows.extents.rows - 1)], rows.extents.width);
      if (own.stochastic == 0) {
        return quantize(own, block, row, columns, [](int /*c*/) QCOMM_LAMBDA { return 1U << 23; });
      }
      const auto key = static_cast<std::uint32_t>(random.bits(row));
      return quantize(own, block, row, columns, [key](int c) QCOMM_LAMBDA {
        return random_word(key, static_cast<std::uint32_t>(c)) >> 8;
      });
    });
    team.tasks(failures == 0 ? 0 : range.count,
               [&](int i) QCOMM_LAMBDA { keep_if_failed(block, range[i]); });
  }

 private:
  /// A magnitude is rounded up if its column's draw, of 24 bits, is below its fraction of a step.
  template <class Columns, class Draw>
  [[nodiscard]] QCOMM_INLINE int quantize(const BlockHeader& own, const BlockWords<T>& block,
                                          std::size_t row, Columns columns, Draw draw) const {
    const int heat = heats == nullptr ? 0 : heats[row];
    const RowGrid<T> grid{own, heat};
    const T inverse = grid.step == 0 ? 0 : 1 / grid.step;
    const auto limit = greater<typename F::Bits>(F::magnitude(grid.bound), 1);
    const T* const from = rows[row];
    std::uint32_t* const levels = block.levels(row);
    std::uint32_t* const upper = block.upper(row);
    if (columns.leads()) block.codes()[row] = static_cast<std::uint32_t>(heat);
    return columns.sum(rows.extents.width, [&](int c) QCOMM_LAMBDA {
      const T x = from[c];
      const T position =
          F::from_bits(lesser(F::magnitude(x * inverse), F::magnitude(F::power_of_two(29))));
      const auto whole = static_cast<std::int32_t>(position);
      const auto fraction = static_cast<std::int32_t>((position - static_cast<T>(whole)) * 0x1p24F);
      const std::int32_t steps = whole + int{static_cast<std::int32_t>(draw(c)) < fraction};
      const std::int32_t negative = int{bit_copy<typename F::Bits>(x) < 0} & int{steps != 0};
      const auto level = static_cast<std::uint32_t>(2 * steps - negative);
      const int fails = int{F::magnitude(x - product(grid.multiple(level), grid.step)) >= limit};
      if constexpr (sizeof(T) == 8) upper[c] = 0;
      levels[c] = level | (0U - static_cast<std::uint32_t>(fails));
      return fails;
    });
  }

  QCOMM_INLINE void keep_if_failed(const BlockWords<T>& block, std::size_t row) const {
    std::uint32_t* const levels = block.levels(row);
    std::uint32_t* const upper = block.upper(row);
    std::uint32_t highest = 0;
    for (int c = 0; c < rows.extents.width; ++c) highest = greater(highest, levels[c]);
    if (highest != failed) return;
    block.codes()[row] |= verbatim_row;
    const T* const from = rows[row];
    for (int c = 0; c < rows.extents.width; ++c) {
      const auto bits = static_cast<std::uint64_t>(bit_copy<typename F::Bits>(from[c]));
      if constexpr (sizeof(T) == 8) upper[c] = static_cast<std::uint32_t>(bits >> 32);
      levels[c] = static_cast<std::uint32_t>(bits);
    }
  }
};

/// Where a block's rows go, and optionally each one's bound and heat.
template <class T>
struct RowTarget {
  T* values = nullptr;
  Extents extents{};
  T* bounds = nullptr;
  std::uint8_t* heats = nullptr;
};

template <class T>
struct RestoreRows {
  static constexpr const char* label = "qcomm::restore";

  BlockHeader header;
  std::uint32_t* words;
  RowTarget<T> target;
  std::uint64_t* damaged;

  [[nodiscard]] std::size_t parts() const { return target.extents.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RowRange range = target.extents.part(item.part);
    const int faults = team.sum_rows(
        range.count, [&](int i, auto columns) QCOMM_LAMBDA { return restore(range[i], columns); });
    if (faults != 0) raise_flag(team, damaged);
  }

 private:
  template <class Columns>
  [[nodiscard]] QCOMM_INLINE int restore(std::size_t row, Columns columns) const {
    const int width = target.extents.width;
    const BlockWords<T> block{words, {header.distinct, width}};
    const std::size_t source = header.distinct < target.extents.rows ? block.index()[row] : row;
    if (source >= header.distinct || block.codes()[source] >= 2 * verbatim_row) return 1;
    const std::uint32_t code = block.codes()[source];
    const RowGrid<T> grid{header, static_cast<int>(code % verbatim_row)};
    const std::uint32_t* const levels = block.levels(source);
    const std::uint32_t* const upper = block.upper(source);
    T* const to = target.values + target.extents.offset(row);
    if (code < verbatim_row) {
      columns.each(width,
                   [&](int c) QCOMM_LAMBDA { to[c] = grid.multiple(levels[c]) * grid.step; });
    } else {
      columns.each(width, [&](int c) QCOMM_LAMBDA {
        const std::uint64_t bits = std::uint64_t{upper[c]} << 32 | levels[c];
        to[c] = bit_copy<T>(static_cast<typename Float<T>::Bits>(bits));
      });
    }
    if (!columns.leads()) return 0;
    if (target.bounds != nullptr) target.bounds[row] = grid.bound;
    if (target.heats != nullptr) target.heats[row] = static_cast<std::uint8_t>(code % verbatim_row);
    return 0;
  }
};

}  // namespace qcomm::detail
