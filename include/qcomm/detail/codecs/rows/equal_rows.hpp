#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/grouping.hpp>
#include <qcomm/detail/codecs/rows/row_format.hpp>
#include <span>

// Finding rows with equal contents. A hash only brings candidates together.

namespace qcomm::detail {

/// Rows as 32-bit words.
struct HashedRows {
  const void* words = nullptr;
  Extents extents{};
  std::size_t planes = 1;  ///< How many such arrays follow one another.
};

struct HashRows {
  static constexpr const char* label = "qcomm::hash";

  HashedRows rows;
  KeyRun run;
  std::uint64_t* keys;

  [[nodiscard]] std::size_t parts() const { return rows.extents.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RowRange range = rows.extents.part(item.part);
    team.tasks(range.count, [&](int i) QCOMM_LAMBDA {
      std::uint32_t hash = 0;
      for (std::size_t plane = 0; plane < rows.planes; ++plane) {
        const auto* const row = static_cast<const std::byte*>(rows.words) +
                                4 * rows.extents.offset(plane * rows.extents.rows + range[i]);
        hash *= 3;
        for (int c = 0; c < rows.extents.width; ++c) {
          hash += random_word(read_as<std::uint32_t>(row + std::ptrdiff_t{4} * c),
                              static_cast<std::uint32_t>(c));
        }
      }
      keys[run.first + range[i]] = run.base + (hash >> (32 - run.bits));
    });
  }
};

/// Groups the rows `rows_of(b)` of each block by the top `bits` of their hash.
template <class Space, class RowsOf>
std::span<const Groups> group_by_hash(Launcher<Space>& launcher, std::size_t blocks, int bits,
                                      const RowsOf& rows_of) {
  const auto runs = launcher.template list<KeyRun>(blocks);
  std::uint32_t total = 0;
  for (std::size_t b = 0; b < blocks; ++b) {
    runs[b] = {total, static_cast<std::uint32_t>(rows_of(b).extents.rows), b << bits, bits};
    total += runs[b].count;
  }
  auto* const keys = launcher.template take<std::uint64_t>(total);
  launcher.run(blocks, [&](std::size_t b) { return HashRows{rows_of(b), runs[b], keys}; });
  return group_keys(launcher, keys, runs);
}

/// Takes the size of a row's group for its frequency.
struct HeatOfRepeats {
  static constexpr const char* label = "qcomm::repeats";
  static constexpr bool is_scalar = true;

  Groups groups{};
  int rows = 0;
  int hottest = 0;
  std::uint8_t* heats = nullptr;

  [[nodiscard]] std::size_t parts() const { return rows == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(rows, [&](int i) QCOMM_LAMBDA {
      const std::uint32_t* const start = groups.starts + groups.group_of[i];
      heats[i] = lesser(heat_of(start[1] - start[0]), static_cast<std::uint8_t>(hottest));
    });
  }
};

/// Lists the distinct rows of a quantized block. A row that differs from the first of its group
/// stands for itself, so a collision costs bytes and nothing else.
template <class T>
struct ListDistinct {
  static constexpr const char* label = "qcomm::distinct";

  BlockWords<T> block{.distinct = {}};
  Groups groups{};
  std::uint32_t* index = nullptr;  ///< By row.
  std::uint32_t* seen = nullptr;
  std::uint64_t* picks = nullptr;  ///< These two are by distinct row.
  std::uint8_t* heats = nullptr;
  std::uint32_t* count = nullptr;

  [[nodiscard]] std::size_t parts() const { return block.distinct.rows == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    const auto n = static_cast<int>(block.distinct.rows);
    team.tasks(n, [&](int i) QCOMM_LAMBDA {
      const auto row = static_cast<std::uint32_t>(i);
      const std::uint32_t first = groups.order[groups.starts[groups.group_of[i]]];
      const bool repeats = first != row && are_equal(first, row);
      index[i] = repeats ? first : row;
      seen[i] = repeats ? 0 : 1;
    });
    team.accumulate(seen, n, 1);
    team.tasks(n, [&](int i) QCOMM_LAMBDA {
      const bool stands = index[i] == static_cast<std::uint32_t>(i);
      const std::uint32_t place = index[i] = seen[index[i]] - 1;
      if (i == 0) *count = seen[n - 1];
      if (!stands) return;
      picks[place] = static_cast<std::uint64_t>(i);
      heats[place] = static_cast<std::uint8_t>(block.codes()[i] % verbatim_row);
    });
  }

 private:
  [[nodiscard]] QCOMM_INLINE bool are_equal(std::size_t a, std::size_t b) const {
    std::uint32_t differences = block.codes()[a] ^ block.codes()[b];
    for (int c = 0; c < block.distinct.width; ++c) {
      differences |=
          (block.levels(a)[c] ^ block.levels(b)[c]) | (block.upper(a)[c] ^ block.upper(b)[c]);
    }
    return differences == 0;
  }
};

}  // namespace qcomm::detail
