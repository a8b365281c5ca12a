#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/exec/floats.hpp>

// Kernels are written once, over a tile of 128 values and a `Lanes` type that says how much of the
// tile the calling thread holds: all of it on a CPU, where the loops vectorize, and 16 values on a
// GPU, where eight threads share it. Values come in quads of four neighbours. A `Lanes` type has
//   width, is_device      how many values this thread holds, and whether it is the GPU form
//   quad(q)               which of the tile's 32 quads is this thread's q-th
//   position(i)           where in the tile its i-th value lies
//   load, store           this thread's share of an array of which `valid` elements exist
//   load_once, store_once  one value for the whole tile
//   store_own             one value of this thread
//   from_partner          on a GPU, an array of the thread whose number differs in a given bit
//   prefetch              a hint that the memory after a tile comes next
//   max, sum              over the threads that share the tile; all of them must call it
//   atomic_max, atomic_add  once for the whole tile

namespace qcomm::detail {

inline constexpr int tile_size = 128;

template <class T, int N>
struct Array {
  T at[static_cast<std::size_t>(N)];  // NOLINT(modernize-avoid-c-arrays): usable on a device.

  QCOMM_INLINE T& operator[](int i) { return at[i]; }
  QCOMM_INLINE const T& operator[](int i) const { return at[i]; }
};

/// A thread's share of a tile.
template <class Lanes, class T>
using Share = Array<T, Lanes::width>;

QCOMM_INLINE std::size_t tile_count(std::size_t values) {
  return divide_up(values, std::size_t{tile_size});
}

/// How many of `values` lie in the given tile.
QCOMM_INLINE int values_in_tile(std::size_t values, std::size_t tile) {
  return static_cast<int>(lesser(values - tile * tile_size, std::size_t{tile_size}));
}

template <class T, int N>
QCOMM_INLINE void fill(Array<T, N>& array, T value) {
  for (int i = 0; i < N; ++i) array[i] = value;
}

/// Copies the bytes of an array as 32-bit words. Compilers copy whole arrays in narrow
/// pieces, which stalls the wide loads that follow; this loop vectorizes at full width.
template <class To, class From>
QCOMM_INLINE void copy_words(To& to, const From& from) {
  using Word = std::uint32_t;
  static_assert(sizeof(To) == sizeof(From) && sizeof(To) % sizeof(Word) == 0);
  for (std::size_t at = 0; at < sizeof(To); at += sizeof(Word)) {
    Word word;
    memcpy(&word, reinterpret_cast<const std::byte*>(&from) + at, sizeof word);
    memcpy(reinterpret_cast<std::byte*>(&to) + at, &word, sizeof word);
  }
}

/// Loads an array from an address that is a multiple of 16; a GPU takes 16 bytes at a time.
template <int N, class T>
QCOMM_INLINE Array<T, N> load_aligned(const T* from) {
#ifdef QCOMM_GPU_PASS
  constexpr int count = N * sizeof(T) / sizeof(uint4);
  Array<uint4, count> vectors;
  for (int i = 0; i < count; ++i) vectors[i] = reinterpret_cast<const uint4*>(from)[i];
  return bit_copy<Array<T, N>>(vectors);
#else
  Array<T, N> array;
  memcpy(array.at, from, sizeof array);
  return array;
#endif
}

template <class T, int N>
QCOMM_INLINE void store_aligned(T* to, const Array<T, N>& array) {
#ifdef QCOMM_GPU_PASS
  constexpr int count = N * sizeof(T) / sizeof(uint4);
  const auto vectors = bit_copy<Array<uint4, count>>(array);
  for (int i = 0; i < count; ++i) reinterpret_cast<uint4*>(to)[i] = vectors[i];
#else
  memcpy(to, array.at, sizeof array);
#endif
}

/// Four of the eight bytes of `low` and `high`. Each digit of `Choice` in base 16 numbers one, and
/// the last digit gives the lowest byte. A GPU has one instruction for it, and no others for bytes.
template <std::uint32_t Choice>
QCOMM_INLINE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high) {
#ifdef QCOMM_GPU_PASS
  return __byte_perm(low, high, Choice);
#else
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  std::uint32_t picked = 0;
  for (int k = 0; k < 4; ++k) {
    picked |= static_cast<std::uint32_t>(bytes >> 8 * (Choice >> 4 * k & 7) & 0xff) << 8 * k;
  }
  return picked;
#endif
}

/// The loop of a kernel that does not `reduce`. On a GPU that gets one tile, and a compiler that
/// saw a loop would spend registers on what it moves out of it.
template <class Lanes, class F>
QCOMM_INLINE void each_tile(std::size_t first, [[maybe_unused]] std::size_t last, const F& f) {
  if constexpr (Lanes::is_device) {
    f(first);
  } else {
    for (std::size_t tile = first; tile < last; ++tile) f(tile);
  }
}

/// Loads a tile of a buffer of `count` values; past the end it reads as zero.
template <class Lanes, class T>
QCOMM_INLINE void load_tile(const Lanes& lanes, const T* values, std::size_t count,
                            std::size_t tile, Share<Lanes, T>& x) {
  lanes.prefetch(values + tile * tile_size, tile_size * int{sizeof(T)});
  lanes.load(values + tile * tile_size, values_in_tile(count, tile), x);
}

/// The largest magnitude in this thread's share, as bits.
template <class T, int N>
QCOMM_INLINE typename Float<T>::Bits largest_magnitude(const Array<T, N>& x) {
  typename Float<T>::Bits largest = 0;
  for (int i = 0; i < N; ++i) largest = greater(largest, Float<T>::magnitude(x[i]));
  return largest;
}

/// A uniform 32-bit draw for each value of a tile. The top byte is the value's own and the rest is
/// the tile's: each draw is exactly uniform, at a quarter of the hashing, and two of them have a
/// correlation of 2^-16.
template <class Lanes>
struct Draws {
  Share<Lanes, std::uint8_t> high;
  std::uint32_t low;

  QCOMM_INLINE std::uint32_t operator[](int i) const { return std::uint32_t{high[i]} << 24 | low; }
};

template <class Lanes>
QCOMM_INLINE void draw(const Lanes& lanes, Random random, std::size_t tile, Draws<Lanes>& draws) {
  const std::uint64_t key = random.bits(tile);
  Array<std::uint32_t, Lanes::width / 4> words;
  for (int i = 0; i < Lanes::width / 4; ++i) {
    const auto index = static_cast<std::uint32_t>(lanes.quad(i));
    words[i] = random_word(static_cast<std::uint32_t>(key), index);
  }
  copy_words(draws.high, words);
  draws.low = static_cast<std::uint32_t>(key >> 40);
}

}  // namespace qcomm::detail
