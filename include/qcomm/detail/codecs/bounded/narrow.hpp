#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <qcomm/detail/codecs/bounded/grids.hpp>
#include <qcomm/detail/codecs/bounded/survey.hpp>
#include <qcomm/detail/util/field_request.hpp>

// Integers and 16-bit floats are compressed as wider floats, and rounded to their own type again
// when they are restored. The bound must hold after that.

namespace qcomm::detail {

/// The distance between the type's numbers at this magnitude.
inline double spacing_at(const NarrowType& type, double magnitude) {
  if (type.is_integer()) return 1;
  const double normal = std::clamp(magnitude, std::ldexp(1.0, type.least_exponent), type.highest);
  return std::ldexp(1.0, std::ilogb(normal) - type.fraction_bits);
}

inline bool has_number(const NarrowType& type, double x) {
  if (!std::isfinite(x)) return !type.is_integer();
  return x >= type.lowest && x <= type.highest && std::fmod(x, spacing_at(type, std::abs(x))) == 0;
}

/// Whether a round trip makes another number of `x`, once the result is rounded to the type.
template <class T>
QCOMM_INLINE int changes_in(const NarrowType& type, const Quantizer<T>& quantizer, T x) {
  using D = Float<double>;
  const double decoded = quantizer.grid.even_value(quantizer.nearest_level(x));
  const double held = lesser(greater(decoded, type.lowest), type.highest);
  const double power =
      greater(D::from_bits(D::magnitude(held) & D::infinity), D::power_of_two(type.least_exponent));
  // The levels of integers are whole numbers already.
  const double rounder =
      power * (type.is_integer() ? 0 : 1.5 * D::power_of_two(52 - type.fraction_bits));
  return quantizer.changes(x) & int{held + rounder - rounder != static_cast<double>(x)};
}

/// The most that rounding to a 16-bit float adds, for values of up to this `largest` magnitude.
inline double rounding_of(const NarrowType& type, double bound, double largest) {
  return type.is_integer() ? 0 : spacing_at(type, largest + bound) / 2;
}

/// The error that is allowed before that rounding. The original is one of the type's numbers, so
/// rounding also adds no more than the error has.
QCOMM_INLINE double before_rounding(double bound, double rounding) {
  return greater(bound / 2, bound - rounding);
}

/// `bound` is the error that is allowed before the rounding.
template <class T>
Quantizer<T> narrow_grid(const NarrowType& type, double bound, T fill_value) {
  if (!type.is_integer()) return checked_quantizer(bound, fill_value);
  const double whole = std::floor(std::min(bound, 0x1p50));
  Quantizer<T> quantizer = checked_quantizer(whole + 0.5, fill_value);
  quantizer.grid.step = 2 * whole + 1;
  quantizer.inverse = 1 / quantizer.grid.step;
  return quantizer;
}

/// If the grid `follows_range`, its bound is rounded down to a code, so that the next round trip
/// has few to try.
template <class T>
Quantizer<T> narrow_quantizer(const NarrowType& type, double bound, bool follows_range,
                              const Survey& survey, T fill_value) {
  const double rounding = rounding_of(type, bound, std::max(-survey.lowest, survey.highest));
  // So fine a grid would take more bits than the values have.
  if (4 * bound < rounding)
    return relative_quantizer(std::ldexp(1.0, -type.fraction_bits - 1), survey.lowest < 0,
                              fill_value);
  const double most = before_rounding(bound, rounding);
  return narrow_grid(type, follows_range ? step_of_code(code_of_step(most)) : most, fill_value);
}

/// Makes exceptions of the values that would be rounded to the fill value.
template <class T>
void keep_off_fill(const NarrowType& type, Quantizer<T>& quantizer) {
  const auto fill_value = static_cast<double>(quantizer.fill);
  if (!std::isfinite(fill_value)) return;
  quantizer.check = ValueCheck::error;
  const double reach = spacing_at(type, std::abs(fill_value)) / 2;
  constexpr T endless = std::numeric_limits<T>::infinity();
  // Results are cut off at the type's ends, and integers also where doubles stop holding them all.
  const double end = type.is_integer() ? 0x1p53 : HUGE_VAL;
  quantizer.near_fill_from =
      fill_value <= std::max(type.lowest, -end) ? -endless : static_cast<T>(fill_value - reach);
  quantizer.near_fill_to =
      fill_value >= std::min(type.highest, end) ? endless : static_cast<T>(fill_value + reach);
}

}  // namespace qcomm::detail
