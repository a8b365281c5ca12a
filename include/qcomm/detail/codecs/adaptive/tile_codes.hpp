#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/adaptive/tile_rotation.hpp>
#include <qcomm/detail/exec/team.hpp>
#include <type_traits>

// The scale and the codes of one rotated tile. docs/stream-format.md specifies them.

namespace qcomm::detail {

/// A tile's largest magnitude, rounded up to a float of 16 bits with a wide exponent. A rotated sum
/// may lie outside the range of `T`, so an extreme tile is worked on times 2^-`shift()`.
template <class T>
struct TileScale {
  using F = Float<T>;

  static constexpr int fraction_bits = sizeof(T) == 4 ? 7 : 4;
  static constexpr int extreme = F::bias / 2 - 1;  ///< The exponent from which a tile is shifted.
  static constexpr int zero = 0;
  static constexpr int not_finite = 0xffff;

  int bits;

  /// The scale of the magnitude `largest` times 2^`shift`.
  static QCOMM_INLINE TileScale of(typename F::Bits largest, int shift) {
    if (largest == 0 || largest >= F::infinity) return {largest == 0 ? zero : not_finite};
    if (F::from_bits(largest) < F::power_of_two(-extreme)) {
      largest = F::magnitude(F::from_bits(largest) * F::power_of_two(extreme));
      shift -= extreme;
    }
    return {static_cast<int>((largest - 1) >> dropped) + 1 + ((shift + extreme) << fraction_bits)};
  }

  [[nodiscard]] QCOMM_INLINE bool has_codes() const {
    return (bits != zero) & (bits != not_finite);
  }

  [[nodiscard]] QCOMM_INLINE int shift() const {
    const int exponent = (bits >> fraction_bits) - extreme - F::bias;
    return exponent < -extreme ? -extreme : exponent < extreme ? 0 : extreme;
  }

  /// The scale times 2^-`shift()`.
  [[nodiscard]] QCOMM_INLINE T shifted() const {
    using Unsigned = std::make_unsigned_t<typename F::Bits>;
    return bit_copy<T>(static_cast<Unsigned>(bits - ((shift() + extreme) << fraction_bits))
                       << dropped);
  }

 private:
  static constexpr int dropped = F::fraction_bits - fraction_bits;
};

/// Subtractive dither in 32-bit fixed point. A code is the top bits of a value plus its dither,
/// modulo 2^32. The dithers are an arithmetic sequence with a random start and step, so each is
/// uniform and any two are nearly independent.
template <class T>
struct TileCodes {
  static constexpr int widest = 24;

  int width;
  std::uint32_t first;  ///< These two give the dithers.
  std::uint32_t step;

  [[nodiscard]] QCOMM_INLINE std::uint32_t half() const { return 0x80000000U >> width; }

  /// What the scale is in fixed point. It leaves room for the error, so that nothing wraps around.
  [[nodiscard]] QCOMM_INLINE T reach() const {
    return static_cast<T>(static_cast<std::int32_t>(0x80000000U - half())) * T{1 - 0x1p-20};
  }

  /// Each column's codes fill words from the lowest bit up, and then half a word if the width is
  /// odd.
  template <class Lanes>
  QCOMM_INLINE void write(const Lanes& lanes, const Share<Lanes, T>& x, T gain,
                          std::byte* to) const {
    constexpr int n = own_columns<Lanes>;
    Row<Lanes> dither = first_row(lanes);
    Row<Lanes> word{};
    int filled = 0;
    for (int row = 0; row < tile_rows; ++row) {
      Row<Lanes> code;
      QCOMM_ROLLED
      for (int c = 0; c < n; ++c) {
        const auto fixed = static_cast<std::int32_t>(x[n * row + c] * gain);
        code[c] = (static_cast<std::uint32_t>(fixed) + dither[c]) >> (32 - width);
        dither[c] += tile_columns * step;
        word[c] |= code[c] << filled;
      }
      filled += width;
      if (filled < 32) continue;
      filled -= 32;
      QCOMM_ROLLED
      for (int c = 0; c < n; ++c) {
        lanes.store_own(to + 4 * column_of(lanes, c), word[c]);
        word[c] = code[c] >> (width - filled);
      }
      to += std::ptrdiff_t{4} * tile_columns;
    }
    for (int c = 0; filled != 0 && c < n; ++c)
      lanes.store_own(to + 2 * column_of(lanes, c), static_cast<std::uint16_t>(word[c]));
  }

  /// Gives the values in fixed point.
  template <class Lanes>
  QCOMM_INLINE void read(const Lanes& lanes, const std::byte* from, Share<Lanes, T>& x) const {
    constexpr int n = own_columns<Lanes>;
    Row<Lanes> dither = first_row(lanes);
    Row<Lanes> word{};
    int left = 0;
    for (int row = 0; row < tile_rows; ++row) {
      Row<Lanes> code = word;
      if (left >= width) {
        QCOMM_ROLLED
        for (int c = 0; c < n; ++c) word[c] >>= width;
      } else {
        const bool is_half = (tile_rows - row) * width - left == 16;
        is_half ? load<std::uint16_t>(lanes, from, word) : load<std::uint32_t>(lanes, from, word);
        QCOMM_ROLLED
        for (int c = 0; c < n; ++c) {
          code[c] |= word[c] << left;
          word[c] >>= width - left;
        }
        left += 32;
      }
      left -= width;
      QCOMM_ROLLED
      for (int c = 0; c < n; ++c) {
        const std::uint32_t fixed = (code[c] << (32 - width)) + half() - dither[c];
        x[n * row + c] = static_cast<T>(static_cast<std::int32_t>(fixed));
        dither[c] += tile_columns * step;
      }
    }
  }

 private:
  template <class Lanes>
  using Row = Array<std::uint32_t, own_columns<Lanes>>;

  template <class Lanes>
  [[nodiscard]] QCOMM_INLINE Row<Lanes> first_row(const Lanes& lanes) const {
    Row<Lanes> dither;
    QCOMM_ROLLED
    for (int c = 0; c < own_columns<Lanes>; ++c)
      dither[c] = first + static_cast<std::uint32_t>(column_of(lanes, c)) * step;
    return dither;
  }

  template <class Word, class Lanes>
  static QCOMM_INLINE void load(const Lanes& lanes, const std::byte*& from, Row<Lanes>& word) {
    constexpr std::ptrdiff_t size = sizeof(Word);
    QCOMM_ROLLED
    for (int c = 0; c < own_columns<Lanes>; ++c)
      word[c] = lanes.template load_once<Word>(from + size * column_of(lanes, c));
    from += size * tile_columns;
  }
};

}  // namespace qcomm::detail
