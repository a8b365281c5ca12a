#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/boxes.hpp>
#include <qcomm/detail/codecs/bounded/groups.hpp>
#include <qcomm/detail/codecs/bounded/rans.hpp>

// The top four bits of each residual, its head, entropy-coded with a table that its group's width
// chooses. The bits below are close to uniform, and stay packed. A tile is cut into strips that are
// coded apart, each with four states in turn so that a CPU overlaps them.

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
  Array<int, most_strips + 1> strip_bounds;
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

QCOMM_INLINE void count_heads(const Strip& strip, HeadTables::Counts& counts) {
  for (int table = 0; table < head_tables; ++table) fill(counts[table], 0U);
  for (int g = 0; g < strip.groups; ++g) {
    if (strip.widths[g] == 0) continue;
    std::uint32_t* const count = counts[table_for(strip.widths[g])].at;
    for (int i = 0; i < group_size; ++i) ++count[strip.group(g)[i]];
  }
}

/// Writes a 16-bit mask of the tables in use and their frequencies, and returns the size.
inline QCOMM_OUTLINE int write_head_tables(HeadTables& tables, int strips, std::byte* out) {
  std::byte* next = out + 2;
  unsigned used = 0;
  for (int table = 0; table < head_tables; ++table) {
    std::uint32_t* const counts = tables.counts[0][table].at;
    std::uint32_t any = 0;
    for (int s = 0; s < head_symbols; ++s) {
      for (int strip = 1; strip < strips; ++strip) counts[s] += tables.counts[strip][table][s];
      any |= counts[s];
    }
    if (any == 0) continue;
    used |= 1U << table;
    auto* const frequencies = reinterpret_cast<std::uint8_t*>(next);
    rans::normalize(counts, alphabet_of(table), frequencies);
    rans::prepare_encoding(frequencies, alphabet_of(table), tables.encoding[table].at);
    next += alphabet_of(table);
  }
  write_as(out, static_cast<std::uint16_t>(used));
  return static_cast<int>(next - out);
}

/// Reads the tables and then the strips' sizes, which become `strip_bounds` from the reader's
/// start. False for damage.
inline QCOMM_OUTLINE bool read_head_tables(ByteReader bytes, const std::uint8_t* widths, int groups,
                                           HeadTables& tables) {
  const std::byte* const start = bytes.next();
  const unsigned used = bytes.read<std::uint16_t>();
  unsigned needed = 0;
  for (int g = 0; g < groups; ++g) needed |= 1U << lesser(int{widths[g]}, int{head_tables});
  if (used != needed >> 1) return false;
  for (int table = 0; table < head_tables; ++table) {
    if ((used >> table & 1) == 0) continue;
    const std::byte* const frequencies = bytes.take(static_cast<std::size_t>(alphabet_of(table)));
    if (bytes.failed() ||
        !rans::prepare_decoding(frequencies, alphabet_of(table), tables.decoding[table].at)) {
      return false;
    }
  }
  const int strips = divide_up(groups, int{strip_groups});
  ByteReader sizes{bytes.take(2 * static_cast<std::size_t>(strips)), 2 * most_strips};
  if (bytes.failed()) return false;
  for (int strip = 0; strip < strips; ++strip) {
    tables.strip_bounds[strip] = static_cast<int>(bytes.next() - start);
    static_cast<void>(bytes.take(sizes.read<std::uint16_t>()));
  }
  tables.strip_bounds[strips] = static_cast<int>(bytes.next() - start);
  return !bytes.failed();
}

/// Writes downwards from `end`, and returns the size: 0 if every group is zero.
QCOMM_INLINE int encode_strip(const Strip& strip, const HeadTables& tables, std::byte* end) {
  Array<std::uint32_t, 4> states;
  fill(states, std::uint32_t{rans::lowest_state});
  std::byte* top = end;
  bool any = false;
  for (int g = strip.groups - 1; g >= 0; --g) {
    if (strip.widths[g] == 0) continue;
    any = true;
    const rans::Encoding* const table = tables.encoding[table_for(strip.widths[g])].at;
    const std::uint8_t* const heads = strip.group(g);
    for (int i = group_size - 4; i >= 0; i -= 4) {
      rans::encode(table[heads[i + 3]], states[3], top);
      rans::encode(table[heads[i + 2]], states[2], top);
      rans::encode(table[heads[i + 1]], states[1], top);
      rans::encode(table[heads[i]], states[0], top);
    }
  }
  if (!any) return 0;
  write_as(top -= sizeof states, states);
  return static_cast<int>(end - top);
}

/// False for damage. Eight bytes past `end` must be readable.
QCOMM_INLINE bool decode_strip(const Strip& strip, const HeadTables& tables, const std::byte* next,
                               const std::byte* end) {
  Array<std::uint32_t, 4> states{};
  const bool empty = next == end;
  if (!empty) {
    if (end - next < std::ptrdiff_t{sizeof states}) return false;
    states = read_as<Array<std::uint32_t, 4>>(next);
    next += sizeof states;
  }
  for (int g = 0; g < strip.groups; ++g) {
    std::uint8_t* const heads = strip.group(g);
    if (strip.widths[g] == 0) {
      for (int i = 0; i < group_size; ++i) heads[i] = 0;
      continue;
    }
    const rans::Decoding* const table = tables.decoding[table_for(strip.widths[g])].at;
    for (int i = 0; i < group_size; i += 4) {
      if (empty || next > end) return false;
      heads[i] = rans::decode(table, states[0], next);
      heads[i + 1] = rans::decode(table, states[1], next);
      heads[i + 2] = rans::decode(table, states[2], next);
      heads[i + 3] = rans::decode(table, states[3], next);
    }
  }
  return next == end;
}

}  // namespace qcomm::detail
