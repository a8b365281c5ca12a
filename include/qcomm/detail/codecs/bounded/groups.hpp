#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/team.hpp>
#include <qcomm/detail/exec/tile.hpp>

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

/// Ones in the low `bits` of each field of `field` bits. Shifts vectorize where products do not.
template <int Field>
QCOMM_INLINE std::uint64_t low_bits_of_fields(std::uint64_t bits) {
  constexpr std::uint64_t ones = ~std::uint64_t{0} / (~std::uint64_t{0} >> (64 - Field));
  return (ones << bits) - ones;
}

/// Joins the low `bits` of eight bytes.
QCOMM_INLINE std::uint64_t squeeze(std::uint64_t x, std::uint64_t bits) {
  x &= low_bits_of_fields<8>(bits);
  x = (x & 0x00ff00ff00ff00ffU) | (x & 0xff00ff00ff00ff00U) >> (8 - bits);
  x = (x & 0x0000ffff0000ffffU) | (x & 0xffff0000ffff0000U) >> (16 - 2 * bits);
  return (x & 0xffffffffU) | x >> 32 << 4 * bits;
}

/// Undoes `squeeze`, whatever the bits above its result are.
QCOMM_INLINE std::uint64_t spread(std::uint64_t x, std::uint64_t bits) {
  const std::uint64_t fours = low_bits_of_fields<64>(4 * bits);
  const std::uint64_t twos = low_bits_of_fields<32>(2 * bits);
  const std::uint64_t ones = low_bits_of_fields<16>(bits);
  x = (x & fours) | (x >> 4 * bits & fours) << 32;
  x = (x & twos) | (x >> 2 * bits & twos) << 16;
  return (x & ones) | (x >> bits & ones) << 8;
}

/// Writes the layers from bit `lowest` up, of a group that starts at `start`.
template <class Team, class Word>
QCOMM_INLINE void pack_layers(const Team& team, const Word* group, int lowest, int width,
                              std::byte* start) {
  for (int shift = lowest; shift < width; shift += 8) {
    std::byte* const to = start + std::ptrdiff_t{2} * shift;
    Array<std::uint8_t, group_size> layer;
    for (int i = 0; i < group_size; ++i) layer[i] = static_cast<std::uint8_t>(group[i] >> shift);
    const auto halves = bit_copy<Array<std::uint64_t, 2>>(layer);
    const int bits = lesser(width - shift, 8);
    team.put(to, squeeze(halves[0], static_cast<std::uint64_t>(bits)), bits);
    team.put(to + bits, squeeze(halves[1], static_cast<std::uint64_t>(bits)), bits);
  }
}

/// Adds the layers from bit `lowest` up.
template <class Team, class Word>
QCOMM_INLINE void unpack_layers(const Team& team, const std::byte* start, int lowest, int width,
                                Word* group) {
  for (int shift = lowest; shift < width; shift += 8) {
    const std::byte* const from = start + std::ptrdiff_t{2} * shift;
    const int bits = lesser(width - shift, 8);
    const Array<std::uint64_t, 2> halves{
        {spread(team.get(from, bits), static_cast<std::uint64_t>(bits)),
         spread(team.get(from + bits, bits), static_cast<std::uint64_t>(bits))}};
    const auto layer = bit_copy<Array<std::uint8_t, group_size>>(halves);
    for (int i = 0; i < group_size; ++i) group[i] |= Word{layer[i]} << shift;
  }
}

}  // namespace qcomm::detail
