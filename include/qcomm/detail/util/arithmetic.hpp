#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/util/config.hpp>

namespace qcomm::detail {

template <class Integer>
QCOMM_INLINE constexpr Integer divide_up(Integer value, Integer divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <class Integer>
QCOMM_INLINE constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

// std::min, std::max and std::bit_ceil are not callable on a device without extra compiler flags.
template <class T>
QCOMM_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
QCOMM_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

QCOMM_INLINE constexpr int next_power_of_two(int value) {
  int power = 1;
  while (power < value) power *= 2;
  return power;
}

/// Where part `index` begins when `total` items are cut into `parts` that differ by one at most.
template <class Integer>
QCOMM_INLINE constexpr Integer part_begin(Integer total, Integer parts, Integer index) {
  return total / parts * index + lesser(index, total % parts);
}

/// The SplitMix64 finalizer: a bijection in which every input bit reaches every output bit.
QCOMM_INLINE constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

inline constexpr std::uint32_t random_word_step = 0x9e3779b9U;
inline constexpr std::uint32_t random_word_first = 0x21f0aaadU;
inline constexpr std::uint32_t random_word_second = 0x735a2d97U;

/// A uniform word for each index, from 32-bit operations alone, so that it vectorizes.
QCOMM_INLINE constexpr std::uint32_t random_word(std::uint32_t key, std::uint32_t index) {
  std::uint32_t x = key + index * random_word_step;
  x = (x ^ (x >> 16)) * random_word_first;
  x = (x ^ (x >> 15)) * random_word_second;
  return x ^ (x >> 15);
}

QCOMM_INLINE constexpr std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t value) {
  return scramble(hash + (value + 1) * 0x9e3779b97f4a7c15U);
}

/// Up to so many shards, each is whole units of its codec. An owner then sends at most this many
/// times its share. Beyond it, codecs with large units make them smaller, and offer a granule.
inline constexpr int few_shards = 8;

/// Shrinks `usual` in powers of two as the ranks grow, since a rank holds messages for every peer.
inline std::size_t unit_among(int ranks, std::size_t usual) {
  const std::size_t share =
      std::bit_floor((std::size_t{few_shards} << 15) / static_cast<std::size_t>(ranks));
  return share >= usual ? usual : share < 256 ? 256 : share;
}

}  // namespace qcomm::detail
