#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/team.hpp>
#include <qcomm/kernels/tile.hpp>

// Sixteen numbers at one width of w bits take 2 w bytes. They are stored in layers, lowest byte of
// each number first; in a layer of k bits, each eight numbers fill k bytes, little-endian.

namespace qcomm::detail {

inline constexpr int group_size = 16;

QCOMM_INLINE int group_count(int values) { return divide_up(values, int{group_size}); }

template <class Word>
QCOMM_INLINE int group_width(const Word* group) {
  std::uint64_t any = 0;
  for (std::size_t at = 0; at < group_size * sizeof(Word); at += sizeof any) {
    any |= read_as<std::uint64_t>(reinterpret_cast<const std::byte*>(group) + at);
  }
  return bit_width(sizeof(Word) == 4 ? (any | any >> 32) & 0xffffffffU : any);
}

/// Joins the low `bits` of eight bytes.
QCOMM_INLINE std::uint64_t squeeze(std::uint64_t x, int bits) {
  x &= ((std::uint64_t{1} << bits) - 1) * 0x0101010101010101U;
  x = (x & 0x00ff00ff00ff00ffU) | (x & 0xff00ff00ff00ff00U) >> (8 - bits);
  x = (x & 0x0000ffff0000ffffU) | (x & 0xffff0000ffff0000U) >> (16 - 2 * bits);
  return (x & 0xffffffffU) | x >> 32 << 4 * bits;
}

/// Undoes `squeeze`, whatever the bits above its result are.
QCOMM_INLINE std::uint64_t spread(std::uint64_t x, int bits) {
  const std::uint64_t fours = (std::uint64_t{1} << 4 * bits) - 1;
  const std::uint64_t twos = ((std::uint64_t{1} << 2 * bits) - 1) * 0x0000000100000001U;
  const std::uint64_t ones = ((std::uint64_t{1} << bits) - 1) * 0x0001000100010001U;
  x = (x & fours) | (x >> 4 * bits & fours) << 32;
  x = (x & twos) | (x >> 2 * bits & twos) << 16;
  return (x & ones) | (x >> bits & ones) << 8;
}

template <class Team, class Word>
QCOMM_INLINE void pack_group(const Team& team, const Word* group, int width, std::byte* to) {
  for (int shift = 0; shift < width; shift += 8, to += group_size) {
    Array<std::uint8_t, group_size> layer;
    for (int i = 0; i < group_size; ++i) layer[i] = static_cast<std::uint8_t>(group[i] >> shift);
    const auto halves = bit_copy<Array<std::uint64_t, 2>>(layer);
    const int bits = lesser(width - shift, 8);
    team.put(to, squeeze(halves[0], bits), bits);
    team.put(to + bits, squeeze(halves[1], bits), bits);
  }
}

/// Unpacks the lowest layer into sixteen bytes, which a loop over the whole tile then widens.
template <class Team>
QCOMM_INLINE void unpack_layer(const Team& team, const std::byte* from, int bits, std::byte* to) {
  write_as(to, spread(team.get(from, bits), bits));
  write_as(to + 8, spread(team.get(from + bits, bits), bits));
}

/// Adds the layers above the lowest.
template <class Team, class Word>
QCOMM_INLINE void unpack_upper_layers(const Team& team, const std::byte* from, int width,
                                      Word* group) {
  for (int shift = 8; shift < width; shift += 8) {
    from += group_size;
    const int bits = lesser(width - shift, 8);
    const Array<std::uint64_t, 2> halves{
        {spread(team.get(from, bits), bits), spread(team.get(from + bits, bits), bits)}};
    const auto layer = bit_copy<Array<std::uint8_t, group_size>>(halves);
    for (int i = 0; i < group_size; ++i) group[i] |= Word{layer[i]} << shift;
  }
}

}  // namespace qcomm::detail
