#pragma once

#include <cstdint>
#include <qcomm/detail/exec/team.hpp>
#include <qcomm/detail/exec/tile.hpp>

namespace qcomm::detail {

/// Adds finite doubles with no rounding, in fixed point that spans their whole range, and rounds
/// once at the end. So 1e30 + 1 - 1e30 is 1 in any order. It needs `clear` before its first use.
class ExactSum {
 public:
  QCOMM_INLINE void clear() {
    fill(digits_, std::int64_t{0});
    low_ = digit_count;
    high_ = 0;
  }

  /// Adds `x` times an integer.
  QCOMM_INLINE void add(double x, std::int64_t times = 1) {
    using D = Float<double>;
    const auto biased = static_cast<int>(D::magnitude(x) >> D::fraction_bits);
    const std::int64_t leading = biased == 0 ? 0 : D::fraction_mask + 1;
    const auto mantissa =
        static_cast<std::uint64_t>((D::magnitude(x) & D::fraction_mask) | leading);
    const bool negative = (x < 0) != (times < 0);
    int position = greater(biased, 1) - 1 + spare_bits;
    // Ten bits at a time, so that each product fits.
    for (auto left = static_cast<std::uint64_t>(times < 0 ? -times : times); left != 0;
         left >>= 10, position += 10) {
      add_at(mantissa * (left & 1023), position, negative);
    }
  }

  /// The sum over `divisor`, rounded to nearest. The sum is then zero again.
  template <class T>
  QCOMM_INLINE T take(int divisor) {
    if (low_ > high_) return 0;
    low_ -= spare_bits / 32;
    const bool negative = carry() < 0;
    if (negative) {
      for (int i = low_; i <= high_; ++i) digits_[i] = -digits_[i];
      static_cast<void>(carry());
    }
    std::int64_t remainder = 0;
    for (int i = high_; i >= low_; --i) {
      const std::int64_t dividend = remainder << 32 | digits_[i];
      digits_[i] = dividend / divisor;
      remainder = dividend % divisor;
    }
    const T magnitude = round<T>(remainder != 0);
    for (int i = low_; i <= high_; ++i) digits_[i] = 0;
    low_ = digit_count;
    high_ = 0;
    return negative ? -magnitude : magnitude;
  }

 private:
  static constexpr int spare_bits = 96;  // Below the least double, for the bits of a quotient.
  static constexpr int least_exponent = -1074 - spare_bits;
  static constexpr int digit_count = 76;
  static constexpr std::uint64_t digit_mask = 0xffffffffU;

  QCOMM_INLINE void add_at(std::uint64_t magnitude, int position, bool negative) {
    const int first = position / 32;
    const std::uint64_t lower = (magnitude & digit_mask) << position % 32;
    const std::uint64_t upper = magnitude >> 32 << position % 32;
    const std::int64_t sign = negative ? -1 : 1;
    digits_[first] += sign * static_cast<std::int64_t>(lower & digit_mask);
    digits_[first + 1] += sign * static_cast<std::int64_t>((lower >> 32) + (upper & digit_mask));
    digits_[first + 2] += sign * static_cast<std::int64_t>(upper >> 32);
    low_ = lesser(low_, first);
    high_ = greater(high_, first + 3);
  }

  /// Brings all digits but the top into [0, 2^32), and returns the top.
  QCOMM_INLINE std::int64_t carry() {
    for (int i = low_; i < high_; ++i) {
      digits_[i + 1] += digits_[i] >> 32;
      digits_[i] &= std::int64_t{digit_mask};
    }
    return digits_[high_];
  }

  [[nodiscard]] QCOMM_INLINE std::uint64_t digit(int i) const {
    return i < low_ || i > high_ ? 0 : static_cast<std::uint64_t>(digits_[i]);
  }

  template <class T>
  [[nodiscard]] QCOMM_INLINE T round(bool inexact) const {
    using F = Float<T>;
    int top = high_;
    while (top >= low_ && digits_[top] == 0) --top;
    if (top < low_) return 0;
    const int exponent =
        greater(32 * top + bit_width(digit(top)) - 1 + least_exponent, 1 - F::bias);
    if (exponent > F::bias) return F::from_bits(F::infinity);
    // The result's bits, and one more that says whether to round up.
    const int position = exponent - F::fraction_bits - 1 - least_exponent;
    const int first = position / 32;
    const int shift = position % 32;
    const std::uint64_t kept = digit(first) >> shift | (digit(first + 1) | digit(first + 2) << 32)
                                                           << (32 - shift);
    inexact = inexact || (digit(first) & ((std::uint64_t{1} << shift) - 1)) != 0;
    for (int i = low_; i < first; ++i) inexact = inexact || digit(i) != 0;
    const std::uint64_t mantissa = (kept + (inexact ? 1 : kept >> 1 & 1)) >> 1;
    const auto below = static_cast<typename F::Bits>(exponent + F::bias - 1) << F::fraction_bits;
    return F::from_bits(below + static_cast<typename F::Bits>(mantissa));
  }

  Array<std::int64_t, digit_count> digits_;
  int low_;
  int high_;
};

}  // namespace qcomm::detail
