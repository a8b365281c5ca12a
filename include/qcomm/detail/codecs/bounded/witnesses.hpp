#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/detail/codecs/bounded/grids.hpp>

namespace qcomm::detail {

/// The distance from the magnitude of `x` to the next larger one.
template <class T>
double last_place(T x) {
  using F = Float<T>;
  const T power = F::from_bits(F::magnitude(x) & F::infinity);
  return std::max(power * std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::denorm_min());
}

/// The next number below one that is positive.
template <class T>
T just_below(T x) {
  return Float<T>::from_bits(Float<T>::magnitude(x) - 1);
}

/// A few values of a buffer. A bound whose grid leaves the whole buffer unchanged must do so for
/// these, which rules out most bounds without a pass over the buffer.
template <class T>
class Witnesses {
 public:
  /// It will be asked about bounds from `least` to `most`.
  Witnesses(double least, double most, T fill_value)
      : least_step_{least * step_per_bound}, most_step_{most * step_per_bound}, fill_{fill_value} {}

  /// Once there is no room, `x` takes the place of the oldest.
  void add(T x) {
    values_[count_++ % values_.size()] = x;
    if (!lies_on_grid(x)) return;
    lowest_ = std::min(lowest_, x);
    highest_ = std::max(highest_, x);
    widest_ = between(lowest_, highest_);
  }

  /// Returns `bound` if its grid changes no witness. Otherwise it returns a smaller one, such that
  /// all bounds between the two change a witness too.
  [[nodiscard]] double next_bound(double bound) const {
    const Quantizer<T> quantizer = checked_quantizer(bound, fill_);
    const double step = quantizer.grid.step;
    for (std::size_t i = 0; i < std::min(count_, values_.size()); ++i) {
      if (quantizer.changes(values_[i]) == 0) continue;
      const double divisor = widest_.next_divisor(step);
      const double next = next_that_keeps(values_[i], bound);
      return divisor < step ? std::min(next, divisor / step_per_bound * (1 + rounding)) : next;
    }
    return bound;
  }

 private:
  /// Covers the relative error of a few operations on doubles.
  static constexpr double rounding = 0x1p-50;

  /// A restored value is rounded to `T`. A double's level is also chosen with an error of two last
  /// places.
  static double tolerance_of(T x) { return last_place(x) * (sizeof(T) == 4 ? 0.5 : 2.5); }

  /// Whether an error of `tolerance` can outweigh the step's margin. A value that is halfway
  /// between two levels may then fail its check, and come back as it was.
  static bool may_be_halfway(double tolerance, double step) { return 1024 * tolerance >= step; }

  /// A length that is within `tolerance` of a whole number of steps, or of half steps.
  struct Distance {
    double length = 0;
    double tolerance = 0;

    /// The largest step up to `step` that divides it so.
    [[nodiscard]] double next_divisor(double step) const {
      const double parts = may_be_halfway(tolerance, step) ? 2 : 1;
      const double slack = tolerance + length * rounding;
      const double count = std::ceil((length - slack) / step * parts);
      return count < 1 ? step : std::min(step, (length + slack) / count * parts);
    }
  };

  static Distance between(T a, T b) {
    const double length = std::abs(double{a} - double{b});
    return {length, tolerance_of(a) + tolerance_of(b) + last_place(length) / 2};
  }

  /// A finite value is stored as it is if its level is too large, overflows, or is the fill value.
  [[nodiscard]] bool lies_on_grid(T x) const {
    const double magnitude = std::abs(double{x});
    const bool near_fill = std::abs(double{x} - double{fill_}) <= most_step_;
    return !near_fill && magnitude < least_step_ * level_limit<T> &&
           magnitude + most_step_ < double{std::numeric_limits<T>::max()} / 2;
  }

  /// As the step falls, levels pass `x` from above. It is unchanged while one rounds to it, and
  /// while the nearest is so far off that it becomes an exception.
  [[nodiscard]] double next_that_keeps(T x, double bound) const {
    const T magnitude = std::abs(x);
    const double step = bound * step_per_bound;
    const double level = std::floor(double{magnitude} / step + 0.5);
    const auto rounds_to = [](T value, double at) {
      return double{value} / at + last_place(value) / (2 * at);
    };
    double next = 0;
    // For doubles, each bound near such a step has to be tried.
    const auto consider = [&](double first_step) {
      const double last = first_step / step_per_bound * (1 - rounding);
      const double first = sizeof(T) == 4 ? last : last * (1 + 2 * rounding);
      if (last < bound) next = std::max(next, std::min(first, just_below(bound)));
    };
    if (level != 0) consider(rounds_to(magnitude, level));
    consider(rounds_to(magnitude, level + 1));
    if (may_be_halfway(tolerance_of(x), step) || !lies_on_grid(x)) {
      consider(double{magnitude} / (level + 0.5));
      if (level != 0)
        consider(double{magnitude} / (level - 0.5));  // The encoder may break a tie downward.
      const auto far = static_cast<T>(double{magnitude} - bound);
      if (level != 0 && far > 0) {
        consider(rounds_to(double{magnitude - far} < bound ? just_below(far) : far, level));
      }
    }
    return next;
  }

  double least_step_;
  double most_step_;
  T fill_;
  std::array<T, 64> values_{};
  std::size_t count_ = 0;
  T lowest_ = std::numeric_limits<T>::max();  // The rest is about those that lie on the grid.
  T highest_ = std::numeric_limits<T>::lowest();
  Distance widest_;
};

}  // namespace qcomm::detail
