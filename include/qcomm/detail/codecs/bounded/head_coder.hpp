#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/boxes.hpp>
#include <qcomm/detail/codecs/bounded/groups.hpp>
#include <qcomm/detail/codecs/bounded/rans.hpp>

// The top four bits of each residual, its head, entropy-coded with a table that its group's width
// chooses. The bits below are close to uniform, and stay packed. A tile is cut into strips that are
// coded apart, each with four states in turn. A CPU overlaps those, and a GPU has a thread for
// each.

namespace qcomm::detail {

inline constexpr int head_bits = 4;
inline constexpr int head_symbols = 1 << head_bits;
inline constexpr int head_tables = 12;  // Wider groups share the last.
inline constexpr int strip_groups = 512;
inline constexpr int most_strips = largest_box / group_size / strip_groups;

/// A symbol takes just over a byte at worst.
constexpr std::size_t max_strip_bytes(std::size_t groups) { return groups * (group_size + 1) + 32; }

QCOMM_INLINE int table_for(int width) { return lesser(width, int{head_tables}) - 1; }
QCOMM_INLINE int alphabet_of(int table) { return 2 << lesser(table, head_bits - 1); }

struct HeadTables {
  using Counts = Array<Array<std::uint32_t, head_symbols>, head_tables>;

  Array<Counts, most_strips> counts;
  Array<Array<rans::Encoding, head_symbols>, head_tables> encoding;
  Array<Array<rans::Decoding, rans::total>, head_tables> decoding;
};

struct Strip {
  const std::uint8_t* widths;
  std::uint8_t* heads;
  int groups;

  QCOMM_INLINE Strip(const std::uint8_t* all_widths, std::uint8_t* all_heads, int all_groups,
                     int index)
      : widths{all_widths + std::ptrdiff_t{index} * strip_groups},
        heads{all_heads + std::ptrdiff_t{index} * strip_groups * group_size},
        groups{lesser(all_groups - index * strip_groups, int{strip_groups})} {}

  [[nodiscard]] QCOMM_INLINE std::uint8_t* group(int g) const {
    return heads + std::ptrdiff_t{g} * group_size;
  }
};

/// Neighbouring groups count in different copies of the tables, so that they seldom wait for each
/// other.
template <class Team>
QCOMM_INLINE void count_heads(const Team& team, const std::uint8_t* widths,
                              const std::uint8_t* heads, int groups, HeadTables& tables) {
  team.tasks(most_strips * head_tables, [&](int i) QCOMM_LAMBDA {
    fill(tables.counts[i / head_tables][i % head_tables], 0U);
  });
  team.tasks(groups, [&](int g) QCOMM_LAMBDA {
    if (widths[g] == 0) return;
    const std::uint8_t* const own = heads + std::ptrdiff_t{g} * group_size;
    std::uint32_t* const counts = tables.counts[g % most_strips][table_for(widths[g])].at;
    if constexpr (Team::is_device) {  // Atomic additions are dear, so a symbol gets only one.
      std::uint64_t even = 0;
      std::uint64_t odd = 0;
      for (int i = 0; i < group_size; ++i) {
        even += std::uint64_t{1U - own[i] % 2} << own[i] / 2 * 8;
        odd += std::uint64_t{own[i] % 2U} << own[i] / 2 * 8;
      }
      for (int s = 0; s < head_symbols; ++s) {
        const auto count = static_cast<std::uint8_t>((s % 2 == 0 ? even : odd) >> s / 2 * 8);
        if (count != 0) team.increment(counts + s, count);
      }
    } else {
      for (int i = 0; i < group_size; ++i) ++counts[own[i]];
    }
  });
}

/// A bit for each table that some group needs.
template <class Team>
QCOMM_INLINE unsigned tables_in_use(const Team& team, const std::uint8_t* widths, int groups) {
  return team.unite(groups, [&](int g) QCOMM_LAMBDA {
    return 1U << lesser(int{widths[g]}, int{head_tables});
  }) >> 1;
}

/// Where a table's frequencies lie, after the 16-bit mask of those that are `used`.
QCOMM_INLINE int frequencies_at(unsigned used, int table) {
  int at = 2;
  for (int earlier = 0; earlier < table; ++earlier)
    at += (used >> earlier & 1) != 0 ? alphabet_of(earlier) : 0;
  return at;
}

inline QCOMM_OUTLINE void write_head_table(HeadTables& tables, int table, std::byte* out) {
  std::uint32_t* const counts = tables.counts[0][table].at;
  for (int copy = 1; copy < most_strips; ++copy) {
    for (int s = 0; s < head_symbols; ++s) counts[s] += tables.counts[copy][table][s];
  }
  auto* const frequencies = reinterpret_cast<std::uint8_t*>(out);
  rans::normalize(counts, alphabet_of(table), frequencies);
  rans::prepare_encoding(frequencies, alphabet_of(table), tables.encoding[table].at);
}

/// Writes the mask and the frequencies, and returns the size.
template <class Team>
QCOMM_INLINE int write_head_tables(const Team& team, unsigned used, HeadTables& tables,
                                   std::byte* out) {
  team.tasks(head_tables, [&](int table) QCOMM_LAMBDA {
    if (table == 0) write_as(out, static_cast<std::uint16_t>(used));
    if ((used >> table & 1) != 0)
      write_head_table(tables, table, out + frequencies_at(used, table));
  });
  return frequencies_at(used, head_tables);
}

/// Takes the mask and the frequencies from the reader. False for damage.
template <class Team>
QCOMM_INLINE bool read_head_tables(const Team& team, unsigned used, HeadTables& tables,
                                   ByteReader& bytes) {
  const std::byte* const start =
      bytes.take(static_cast<std::size_t>(frequencies_at(used, head_tables)));
  if (bytes.failed() || read_as<std::uint16_t>(start) != used) return false;
  return team.sum(head_tables, [&](int table) QCOMM_LAMBDA {
    return int{(used >> table & 1) != 0 &&
               !rans::prepare_decoding(start + frequencies_at(used, table), alphabet_of(table),
                                       tables.decoding[table].at)};
  }) == 0;
}

/// Writes downwards from `end`, and returns the size: 0 if every group is zero.
template <class Lockstep>
QCOMM_INLINE int encode_strip(const Lockstep& lockstep, const Strip& strip,
                              const HeadTables& tables, std::byte* end) {
  rans::Writer<Lockstep> writer{lockstep, end};
  bool any = false;
  for (int g = strip.groups - 1; g >= 0; --g) {
    if (strip.widths[g] == 0) continue;
    any = true;
    const rans::Encoding* const table = tables.encoding[table_for(strip.widths[g])].at;
    const std::uint8_t* const heads = strip.group(g);
    if constexpr (Lockstep::width ==
                  1) {  // A GPU must read before it writes, or it waits for each read.
      Array<rans::Encoding, group_size / 4> own;
      for (int step = 0; step < group_size / 4; ++step)
        own[step] = table[heads[4 * step + lockstep.first()]];
      for (int step = group_size / 4 - 1; step >= 0; --step)
        writer.put([&](int /*coder*/) QCOMM_LAMBDA { return &own[step]; });
    } else {
      for (int i = group_size - 4; i >= 0; i -= 4)
        writer.put([&](int coder) QCOMM_LAMBDA { return table + heads[i + coder]; });
    }
  }
  return any ? writer.finish() : 0;
}

/// False for damage. Eight bytes past the end must be readable.
template <class Lockstep>
QCOMM_INLINE bool decode_strip(const Lockstep& lockstep, const Strip& strip,
                               const HeadTables& tables, const std::byte* first, int size) {
  rans::Reader<Lockstep> reader{lockstep, first, size};
  for (int g = 0; g < strip.groups; ++g) {
    std::uint8_t* const heads = strip.group(g);
    if (strip.widths[g] == 0) {
      constexpr int share = group_size / 4 * Lockstep::width;
      for (int i = 0; i < share; ++i) heads[share * lockstep.first() + i] = 0;
      continue;
    }
    const rans::Decoding* const table = tables.decoding[table_for(strip.widths[g])].at;
    for (int i = 0; i < group_size; i += 4) {
      if (!reader.get(table,
                      [&](int coder, std::uint8_t head) QCOMM_LAMBDA { heads[i + coder] = head; }))
        return false;
    }
  }
  return size == 0 || reader.is_at_end();
}

}  // namespace qcomm::detail
