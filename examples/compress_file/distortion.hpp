#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "raw_array.hpp"

namespace raw {

template <class T>
bool is_ordinary(T value, std::optional<double> fill) {
  return std::isfinite(value) && !(fill && value == static_cast<T>(*fill));
}

/// Of the finite values other than the fill value; 0 if there are none.
template <class T>
double range_of(const std::vector<T>& values, std::optional<double> fill) {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  for (const T value : values) {
    if (!is_ordinary(value, fill)) continue;
    lowest = std::min<double>(lowest, value);
    highest = std::max<double>(highest, value);
  }
  return std::max(highest - lowest, 0.0);
}

inline double range_of(const Values& values, std::optional<double> fill) {
  return std::visit([&](const auto& typed) { return range_of(typed, fill); }, values);
}

/// Infinite if a NaN, an Inf or a fill value was lost, or if a NaN appeared.
template <class T>
double error_of(T original, T restored, std::optional<double> fill) {
  if (original == restored || (std::isnan(original) && std::isnan(restored))) return 0;
  if (!is_ordinary(original, fill) || std::isnan(restored)) {
    return std::numeric_limits<double>::infinity();
  }
  return std::abs(double{restored} - double{original});
}

struct Distortion {
  double largest_error;
  double psnr;  ///< In decibels, over the same values as the range. Infinite if nothing changed.
};

template <class T>
Distortion distortion_of(const std::vector<T>& original, const Values& restored,
                         std::optional<double> fill) {
  const auto& copy = std::get<std::vector<T>>(restored);
  const double range = range_of(original, fill);
  double largest = 0;
  double squares = 0;
  double count = 0;
  for (std::size_t i = 0; i < original.size(); ++i) {
    const double error = error_of(original[i], copy.at(i), fill);
    largest = std::max(largest, error);
    squares += (error / range) * (error / range);
    if (is_ordinary(original[i], fill)) ++count;
  }
  if (largest == 0) return {0, std::numeric_limits<double>::infinity()};
  return {largest,
          range > 0 ? -10 * std::log10(squares / count) : -std::numeric_limits<double>::infinity()};
}

inline Distortion distortion_of(const Values& original, const Values& restored,
                                std::optional<double> fill) {
  return std::visit([&](const auto& typed) { return distortion_of(typed, restored, fill); },
                    original);
}

}  // namespace raw
