#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/groups.hpp>
#include <qcomm/detail/exec/vectors.hpp>

// Packs groups of more than eight bits with explicit vectors. Four layers are one transposition of
// bytes. It writes or reads all of a group's possible layers, and so up to `reach` bytes from the
// group's start, whatever its width.

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

template <class Word>
inline constexpr int reach = group_size * (int{sizeof(Word)} + 1);

/// Sixteen 32-bit numbers.
struct Sixteen {
  Words first;
  Words second;
};

/// Transposes the 4 x 4 bytes in each half of a vector.
QCOMM_VECTOR_INLINE Words transpose_bytes(Words x) {
  return as<Words>(__builtin_shufflevector(as<Bytes>(x), as<Bytes>(x), 0, 4, 8, 12, 1, 5, 9, 13, 2,
                                           6, 10, 14, 3, 7, 11, 15, 16, 20, 24, 28, 17, 21, 25, 29,
                                           18, 22, 26, 30, 19, 23, 27, 31));
}

QCOMM_VECTOR_INLINE void store_layers(Sixteen numbers, std::byte* to) {
  const Words a = transpose_bytes(numbers.first);
  const Words b = transpose_bytes(numbers.second);
  store(to, 0, __builtin_shufflevector(a, b, 0, 4, 8, 12, 1, 5, 9, 13));
  store(to, 1, __builtin_shufflevector(a, b, 2, 6, 10, 14, 3, 7, 11, 15));
}

/// Eight bytes as numbers.
QCOMM_VECTOR_INLINE Words widen_bytes(std::uint64_t bytes) {
  using Longs = std::uint64_t __attribute__((vector_size(32)));
  const auto all = as<Bytes>(Longs{bytes, bytes, bytes, bytes});
  return as<Words>(__builtin_shufflevector(all, all, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3,
                                           20, 20, 20, 20, 21, 21, 21, 21, 22, 22, 22, 22, 23, 23,
                                           23, 23)) &
         255;
}

/// Numbers of 0 to 32 bits.
QCOMM_VECTOR_INLINE Sixteen load_layers(const std::byte* from, int bits_each) {
  const auto low = load<Words>(from, 0);
  const auto high = load<Words>(from, 1);
  const Words a = transpose_bytes(__builtin_shufflevector(low, high, 0, 4, 8, 12, 1, 5, 9, 13));
  const Words b = transpose_bytes(__builtin_shufflevector(low, high, 2, 6, 10, 14, 3, 7, 11, 15));
  const int whole = greater(bits_each - 1, 0) / 8 * 8;
  const auto bits = static_cast<std::uint64_t>(bits_each - whole);
  const std::byte* const top = from + std::ptrdiff_t{2} * whole;
  const std::uint32_t mask = (1U << whole) - 1;
  return {(a & mask) | widen_bytes(spread(read_as<std::uint64_t>(top), bits)) << whole,
          (b & mask) | widen_bytes(spread(read_as<std::uint64_t>(top + bits), bits)) << whole};
}

/// The lower halves of sixteen 64-bit numbers, or for `Half` 1 the upper ones.
template <int Half>
QCOMM_VECTOR_INLINE Sixteen halves_of(const std::uint64_t* group) {
  constexpr int h = Half;
  return {__builtin_shufflevector(load<Words>(group, 0), load<Words>(group, 1), h, h + 2, h + 4,
                                  h + 6, h + 8, h + 10, h + 12, h + 14),
          __builtin_shufflevector(load<Words>(group, 2), load<Words>(group, 3), h, h + 2, h + 4,
                                  h + 6, h + 8, h + 10, h + 12, h + 14)};
}

QCOMM_VECTOR_INLINE void join_halves(Words low, Words high, std::uint64_t* to) {
  store(to, 0, __builtin_shufflevector(low, high, 0, 8, 1, 9, 2, 10, 3, 11));
  store(to, 1, __builtin_shufflevector(low, high, 4, 12, 5, 13, 6, 14, 7, 15));
}

/// Packs the first groups, without their top `head` bits, as far as `size` bytes have room for
/// their `reach`. It returns their number.
template <class Word>
QCOMM_VECTOR_KERNEL int pack_groups(const Word* group, const std::uint8_t* widths, int head,
                                    std::byte* out, int size) {
  int g = 0;
  for (int at = 0; at + reach<Word> <= size; ++g, group += group_size) {
    std::byte* const to = out + at;
    const int bits_each = greater(widths[g] - head, 0);
    if constexpr (sizeof(Word) == 4) {
      store_layers({load<Words>(group, 0), load<Words>(group, 1)}, to);
    } else {
      store_layers(halves_of<0>(group), to);
      store_layers(halves_of<1>(group), to + 64);
    }
    const int whole = greater(bits_each - 1, 0) / 8 * 8;
    const auto bits = static_cast<std::uint64_t>(bits_each - whole);
    std::byte* const top = to + std::ptrdiff_t{2} * whole;
    const std::uint64_t second = squeeze(read_as<std::uint64_t>(top + 8), bits);
    write_as(top, squeeze(read_as<std::uint64_t>(top), bits));
    write_as(top + bits, second);
    at += 2 * bits_each;
  }
  return g;
}

/// Undoes `pack_groups`.
template <class Word>
QCOMM_VECTOR_KERNEL int unpack_groups(const std::byte* from, int size, const std::uint8_t* widths,
                                      int head, Word* group) {
  int g = 0;
  for (int at = 0; at + reach<Word> <= size; ++g, group += group_size) {
    const int bits_each = greater(widths[g] - head, 0);
    const Sixteen low = load_layers(from + at, lesser(bits_each, 32));
    if constexpr (sizeof(Word) == 4) {
      store(group, 0, low.first);
      store(group, 1, low.second);
    } else {
      const Sixteen high = bits_each > 32 ? load_layers(from + at + 64, bits_each - 32) : Sixteen{};
      join_halves(low.first, high.first, group);
      join_halves(low.second, high.second, group + 8);
    }
    at += 2 * bits_each;
  }
  return g;
}

}  // namespace qcomm::detail::vectors

#endif
