#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/launcher.hpp>

namespace qcomm::detail {

/// Wider rows would let a part's size pass an int.
inline constexpr std::size_t widest_row = std::size_t{1} << 24;

/// How many rows early a CPU asks for one.
inline constexpr std::size_t rows_ahead = 12;

/// The rows of one part of a job.
struct RowRange {
  std::size_t first;
  int count;

  [[nodiscard]] QCOMM_INLINE std::size_t operator[](int i) const {
    return first + static_cast<std::size_t>(i);
  }
};

struct Extents {
  std::size_t rows = 0;
  int width = 1;

  [[nodiscard]] QCOMM_INLINE std::size_t offset(std::size_t row) const {
    return row * static_cast<std::size_t>(width);
  }
  [[nodiscard]] QCOMM_INLINE std::size_t size() const { return offset(rows); }
  [[nodiscard]] QCOMM_INLINE std::size_t parts() const { return divide_up(rows, rows_in_part()); }

  [[nodiscard]] QCOMM_INLINE RowRange part(std::size_t index) const {
    const std::size_t first = index * rows_in_part();
    return {first, static_cast<int>(lesser(rows_in_part(), rows - first))};
  }

 private:
  [[nodiscard]] QCOMM_INLINE std::size_t rows_in_part() const {
    return static_cast<std::size_t>(greater(8192 / width, 1));
  }
};

/// Some rows of a matrix.
template <class T>
struct Rows {
  const T* matrix = nullptr;
  const std::uint64_t* picks = nullptr;  ///< Without them, its first rows.
  Extents extents{};

  QCOMM_INLINE const T* operator[](std::size_t i) const {
    return matrix + extents.offset(picks == nullptr ? i : picks[i]);
  }
};

/// Row r of `out` becomes the sum of the rows `index[k]`, for k from `starts[r]` to `starts[r + 1]`
/// and in that order. That expands distinct rows, pools them, and adds gradients by id.
template <class T>
struct AddRows {
  static constexpr const char* label = "qcomm::add_rows";

  Rows<T> source{};
  const std::uint32_t* index = nullptr;
  const std::uint32_t* starts = nullptr;  ///< Without them, row r has the one term r.
  T* out = nullptr;
  std::size_t rows = 0;

  [[nodiscard]] QCOMM_INLINE Extents extents() const { return {rows, source.extents.width}; }
  [[nodiscard]] std::size_t parts() const { return extents().parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RowRange range = extents().part(item.part);
    const int width = source.extents.width;
    const std::size_t last_term = (starts == nullptr ? rows : starts[rows]) - 1;
    static_cast<void>(team.sum_rows(range.count, [&](int i, auto columns) QCOMM_LAMBDA {
      const std::size_t row = range[i];
      const std::size_t first = starts == nullptr ? row : starts[row];
      const std::size_t end = starts == nullptr ? row + 1 : starts[row + 1];
      T* const to = out + extents().offset(row);
      columns.prefetch(out + extents().offset(lesser(row + rows_ahead, rows - 1)), width);
      const auto term = [&](std::size_t k) QCOMM_LAMBDA {
        columns.prefetch(source[index[lesser(k + rows_ahead, last_term)]], width);
        return source[index[k]];
      };
      if (first == end) {
        columns.each(width, [&](int c) QCOMM_LAMBDA { to[c] = 0; });
        return 0;
      }
      const T* from = term(first);
      columns.each(width, [&](int c) QCOMM_LAMBDA { to[c] = from[c]; });
      for (std::size_t k = first + 1; k < end; ++k) {
        from = term(k);
        columns.each(width, [&](int c) QCOMM_LAMBDA { to[c] += from[c]; });
      }
      if (end - first > 1) {
        columns.each(width, [&](int c) QCOMM_LAMBDA { to[c] = Float<T>::canonical(to[c]); });
      }
      return 0;
    }));
  }
};

}  // namespace qcomm::detail
