#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <qcomm/detail/codecs/bounded/grid.hpp>

// How a bound becomes a grid. It uses only operations that round the same on every machine.

namespace qcomm::detail {

/// Steps are this much short of twice the bound, so that rounding seldom makes an exception.
inline constexpr double step_margin = 1 - 0x1p-8;
inline constexpr double step_per_bound = 2 * step_margin;

/// No level reaches it.
template <class T>
inline constexpr double level_limit = sizeof(T) == 4 ? 0x1p30 : 0x1p50;

/// Steps between these have an inverse, and multiples, that neither overflow nor lose bits.
inline constexpr double least_step = 0x1p-1020;
inline constexpr double greatest_step = 0x1p1020;

/// `factor` times the range, a little less so that it holds however a user rounds that product.
inline double share_of_range(double factor, double lowest, double highest) {
  const double range = highest - lowest;
  const double share =
      std::isfinite(range) ? factor * range : factor * (highest / 2 - lowest / 2) * 2;
  return std::clamp(share, 0.0, std::numeric_limits<double>::max()) * (1 - 0x1p-20);
}

/// The exponent and the first five bits of a step's fraction, which rounds it down.
QCOMM_INLINE int code_of_step(double step) {
  return static_cast<int>(bit_copy<std::uint64_t>(step) >> 47);
}
QCOMM_INLINE double step_of_code(int code) {
  return bit_copy<double>(static_cast<std::uint64_t>(code) << 47);
}

/// By how much a round trip can change the code of a step whose bound is this share of the range.
inline int codes_within(double share) { return 1 + static_cast<int>(lesser(share, 0.4) * 200); }

/// 10^(-decibels / 20), to about 1e-12.
inline double amplitude_ratio(double decibels) {
  const double halvings = std::min(decibels / 6.020599913279624, 4000.0);
  const double whole = std::floor(halvings);
  const double x = (whole - halvings) * 0.6931471805599453;
  double series = 1;
  for (int term = 16; term >= 1; --term) series = std::fma(series, x / term, 1.0);
  return std::ldexp(series, -static_cast<int>(whole));
}

/// Every value is restored within `bound`, or is an exception. With a bound too small for a grid,
/// that leaves only zero.
template <class T>
Quantizer<T> checked_quantizer(double bound, T fill_value) {
  const double step = std::min(bound, greatest_step) * step_per_bound;
  const bool usable = step >= least_step;
  return {.grid = {.step = usable ? step : 0},
          .inverse = usable ? 1 / step : 0,
          .limit = level_limit<T>,
          .bound = usable ? bound : std::numeric_limits<double>::denorm_min(),
          .fill = fill_value};
}

/// Whether no value from `lowest` to `highest` can fail a `checked_quantizer`'s test. Rounding a
/// restored value to `T` errs by a quarter of the margin at most, if the value is normal and under
/// 2^-10 / epsilon steps. It must not overflow, nor become the fill value.
template <class T>
bool always_passes(const Quantizer<T>& quantizer, double lowest, double highest) {
  using Limits = std::numeric_limits<T>;
  const double step = quantizer.grid.step;
  const double largest = std::max(-lowest, highest);
  const auto fill_value = static_cast<double>(quantizer.fill);
  const bool near_fill = Float<T>::is_finite(quantizer.fill) && fill_value >= lowest - step &&
                         fill_value <= highest + step;
  return step >= double{Limits::min()} && largest + step < double{Limits::max()} && !near_fill &&
         largest / step < 0x1p-10 / double{Limits::epsilon()};
}

/// Dropping k bits errs by 2^(k - 1) of a last place, which is at most 2^-fraction_bits of a value.
template <class T>
Quantizer<T> relative_quantizer(double ratio, bool any_negative, T fill_value) {
  constexpr int fraction = Float<T>::fraction_bits;
  const int dropped = std::clamp(std::ilogb(ratio) + fraction + 1, 0, fraction);
  return {.grid = {.spacing = any_negative ? Spacing::with_signs : Spacing::magnitudes,
                   .dropped_bits = static_cast<std::uint8_t>(dropped)},
          .fill = fill_value};
}

/// The grid that all ranks of a reduction share. Each errs by under half an input's step, so a sum
/// of `ranks` errs by less than `bound`, and so does a mean, whose inputs' step is `ranks` times
/// the result's. The step has 20 bits, so that product is exact. Levels are limited so that their
/// sum fits, and so that the margin covers the rounding of their own computation.
template <class T>
Quantizer<T> shared_quantizer(double bound, int ranks, bool mean, T fill_value) {
  const double ideal = std::min(bound, greatest_step) * step_per_bound / ranks;
  const auto step = bit_copy<double>(bit_copy<std::uint64_t>(ideal) >> 33 << 33);
  if (step < least_step) {
    Quantizer<T> only_zero = checked_quantizer(0, fill_value);
    only_zero.grid.saturates = mean;
    return only_zero;
  }
  return {.grid = {.step = step, .saturates = mean},
          .inverse = 1 / (mean ? step * ranks : step),
          .limit = std::min(level_limit<T> / ranks, 0x1p41),
          .fill = fill_value,
          .check = ValueCheck::range};
}

}  // namespace qcomm::detail
