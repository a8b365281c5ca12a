#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/rans.hpp>

// The widths of a tile's groups, entropy-coded. A width w is the symbol w + 1. A run of zero widths
// is its length in bijective base 2, lowest digit first, in the symbols 0 and 1.
// Layout: a varint for the count of symbols, the frequencies, a varint for the size, the state and
// the words.

namespace qcomm::detail {

inline constexpr int width_symbols = 66;

struct WidthTables {
  Array<std::uint32_t, width_symbols> counts;
  Array<rans::Encoding, width_symbols> encoding;
  Array<rans::Decoding, rans::total> decoding;
};

constexpr std::size_t max_width_bytes(std::size_t groups) {
  return groups + groups / 8 + width_symbols + 32;
}

/// `symbols` has room for a byte a group, and `max_width_bytes` lie before `room_end`. Returns the
/// size.
inline QCOMM_OUTLINE int write_widths(const std::uint8_t* widths, int groups, int widest,
                                      WidthTables& tables, std::uint8_t* symbols,
                                      std::byte* room_end, std::byte* out) {
  int count = 0;
  for (int g = 0; g < groups;) {
    int run = 0;
    for (; g < groups && widths[g] == 0; ++g) ++run;
    for (; run > 0; run = (run - 1) / 2)
      symbols[count++] = static_cast<std::uint8_t>((run - 1) % 2);
    if (g < groups) symbols[count++] = static_cast<std::uint8_t>(widths[g++] + 1);
  }
  const int alphabet = widest + 2;
  fill(tables.counts, 0U);
  for (int i = 0; i < count; ++i) ++tables.counts[symbols[i]];
  std::byte* next = write_varint(out, static_cast<std::uint64_t>(count));
  auto* const frequencies = reinterpret_cast<std::uint8_t*>(next);
  rans::normalize(tables.counts.at, alphabet, frequencies);
  rans::prepare_encoding(frequencies, alphabet, tables.encoding.at);

  std::uint32_t state = rans::lowest_state;
  std::byte* top = room_end;
  for (int i = count - 1; i >= 0; --i) rans::encode(tables.encoding[symbols[i]], state, top);
  write_as(top -= sizeof state, state);
  next = write_varint(next + alphabet, static_cast<std::uint64_t>(room_end - top));
  while (top != room_end) *next++ = *top++;
  return static_cast<int>(next - out);
}

/// Returns the bytes used, or -1 for damage. Two bytes past the reader's end must be readable.
inline QCOMM_OUTLINE int read_widths(ByteReader bytes, int groups, int widest, WidthTables& tables,
                                     std::uint8_t* widths) {
  const std::byte* const start = bytes.next();
  const std::uint64_t count = bytes.read_varint();
  const std::byte* const frequencies = bytes.take(static_cast<std::size_t>(widest) + 2);
  const std::uint64_t size = bytes.read_varint();
  const std::byte* next = bytes.take(size);
  if (bytes.failed() || size < 4 || count > static_cast<std::uint64_t>(groups) ||
      !rans::prepare_decoding(frequencies, widest + 2, tables.decoding.at)) {
    return -1;
  }
  auto state = read_as<std::uint32_t>(next);
  next += sizeof state;
  int g = 0;
  int digit = 1;
  for (std::uint64_t i = 0; i < count; ++i) {
    const int symbol = rans::decode(tables.decoding.at, state, next);
    const int run = symbol < 2 ? (symbol + 1) * digit : 1;
    if (next > bytes.next() || run > groups - g) return -1;
    const auto width = static_cast<std::uint8_t>(symbol < 2 ? 0 : symbol - 1);
    for (int k = 0; k < run; ++k) widths[g++] = width;
    digit = symbol < 2 ? 2 * digit : 1;
  }
  return g == groups ? static_cast<int>(bytes.next() - start) : -1;
}

}  // namespace qcomm::detail
