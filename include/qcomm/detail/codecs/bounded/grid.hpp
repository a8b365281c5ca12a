#pragma once

#include <cstdint>
#include <qcomm/detail/exec/floats.hpp>
#include <type_traits>

namespace qcomm::detail {

/// A value's place on a grid, in two's complement. It is unsigned so that predictions may wrap.
template <class T>
using Level = std::make_unsigned_t<typename Float<T>::Bits>;

/// Stands in for the level of an exception: a value that is stored as it is.
template <class T>
inline constexpr Level<T> off_grid = Level<T>{1} << (8 * sizeof(T) - 1);

enum class Spacing : std::uint8_t {
  even,        ///< Multiples of a step.
  magnitudes,  ///< A float's bits without the last few, so the error is relative.
  with_signs,  ///< The same, and the sign as the lowest bit.
};

/// From levels to values. Every message carries it, so decoding needs no settings.
template <class T>
struct Grid {
  using F = Float<T>;

  double step = 0;
  Spacing spacing = Spacing::even;
  std::uint8_t dropped_bits = 0;
  bool saturates = false;  ///< For a mean, which is finite although its last level may not be.

  /// Adding it to a smaller number leaves the nearest integer in the low bits.
  static constexpr double rounder = 0x1.8p52;

  [[nodiscard]] QCOMM_INLINE T even_value(Level<T> level) const {
    double multiple = 0;
    if constexpr (sizeof(T) == 4) {
      multiple = static_cast<std::int32_t>(level);
    } else {  // Few processors can convert vectors of 64-bit integers.
      multiple = bit_copy<double>(bit_copy<std::uint64_t>(double{rounder}) + level) - rounder;
    }
    const auto value = static_cast<T>(multiple * step);
    return F::with_magnitude(value, lesser(F::magnitude(value), F::infinity - (saturates ? 1 : 0)));
  }

  [[nodiscard]] QCOMM_INLINE T relative_value(Level<T> level) const {
    const Level<T> signs = spacing == Spacing::with_signs ? 1 : 0;
    return bit_copy<T>((level >> signs << dropped_bits) | (level & signs) << (8 * sizeof(T) - 1));
  }
};

/// What must be tested of each value. A survey of the buffer often proves that less will do.
enum class ValueCheck : std::uint8_t {
  error,  ///< That its level restores it within the bound.
  range,  ///< Only that it is finite, not the fill value, and within the limit.
  none,
};

/// From values to levels, or to `off_grid`.
template <class T>
struct Quantizer {
  using F = Float<T>;
  using D = Float<double>;

  Grid<T> grid;
  double inverse = 0;  ///< Of the step between the levels of inputs.
  double limit = 0;    ///< No level reaches it.
  double bound = 0;    ///< An error must be less.
  T fill = 0;          ///< NaN if there is none.
  ValueCheck check = ValueCheck::error;
  T near_fill_from = 1;  ///< Values from here to the next would later be rounded to the fill value.
  T near_fill_to = 0;
  RoundedProduct<double> product{};

  /// Within half a step, and 2^-51 of the level, of the value.
  [[nodiscard]] QCOMM_INLINE Level<T> nearest_level(T x) const {
    const double rounder = Grid<T>::rounder;
    return static_cast<Level<T>>(bit_copy<std::uint64_t>(position(x) + rounder) -
                                 bit_copy<std::uint64_t>(rounder));
  }

  [[nodiscard]] QCOMM_INLINE Level<T> unchecked_level(T x) const {
    return keep_if(below(position(x), limit) & (is_fill(x) ^ 1), nearest_level(x));
  }

  /// Checked against the very value that the decoder will compute. Rounding the difference cannot
  /// take it from the bound to under the bound.
  [[nodiscard]] QCOMM_INLINE Level<T> checked_level(T x) const {
    const Level<T> level = unchecked_level(x);
    return keep_if(may_become(x, grid.even_value(level)), level);
  }

  /// Whether `decoded` is within the bound of `x`, and cannot be taken for the fill value.
  [[nodiscard]] QCOMM_INLINE int may_become(T x, T decoded) const {
    const double error = static_cast<double>(x) - static_cast<double>(decoded);
    return below(error, bound) & (is_near_fill(decoded) ^ 1);
  }

  /// Rounding a normal number's bits errs by less than the bound; others must come back exactly.
  [[nodiscard]] QCOMM_INLINE Level<T> relative_level(T x) const {
    const Level<T> signs = grid.spacing == Spacing::with_signs ? 1 : 0;
    const auto magnitude = static_cast<Level<T>>(F::magnitude(x));
    const Level<T> half = Level<T>{1} << grid.dropped_bits >> 1;
    const Level<T> sign = bit_copy<Level<T>>(x) >> (8 * sizeof(T) - 1);
    const Level<T> level = (magnitude + half) >> grid.dropped_bits << signs | (sign & signs);
    const T decoded = grid.relative_value(level);
    const int close =
        int{F::magnitude(x) > F::fraction_mask} | int{F::magnitude(decoded) == F::magnitude(x)};
    const int finite = int{F::is_finite(x)} & int{F::is_finite(decoded)};
    return keep_if(close & finite & ((is_fill(x) | is_near_fill(decoded)) ^ 1), level);
  }

  /// What the decoder makes of `x`.
  [[nodiscard]] QCOMM_INLINE T restored(T x) const {
    const bool even = grid.spacing == Spacing::even;
    const Level<T> level = even ? checked_level(x) : relative_level(x);
    if (level == off_grid<T>) return x;
    return even ? grid.even_value(level) : grid.relative_value(level);
  }

  /// Whether the decoder makes another number of `x`, on a grid of even spacing.
  [[nodiscard]] QCOMM_INLINE int changes(T x) const {
    const Level<T> level = checked_level(x);
    return int{level != off_grid<T>} & int{F::magnitude(grid.even_value(level)) != F::magnitude(x)};
  }

  [[nodiscard]] QCOMM_INLINE int is_fill(T x) const {
    return int{bit_copy<Level<T>>(x) == bit_copy<Level<T>>(fill)};
  }

 private:
  [[nodiscard]] QCOMM_INLINE int is_near_fill(T x) const {
    return is_fill(x) | (int{x >= near_fill_from} & int{x <= near_fill_to});
  }

  [[nodiscard]] QCOMM_INLINE double position(T x) const {
    return product(static_cast<double>(x), inverse);
  }

  // Conditions are ints, and joined without branches, so that the loops vectorize.
  static QCOMM_INLINE int below(double x, double positive) {
    return int{D::magnitude(x) < D::magnitude(positive)};
  }

  static QCOMM_INLINE Level<T> keep_if(int condition, Level<T> level) {
    return ((level ^ off_grid<T>)&(Level<T>{0} - static_cast<Level<T>>(condition))) ^ off_grid<T>;
  }
};

}  // namespace qcomm::detail
