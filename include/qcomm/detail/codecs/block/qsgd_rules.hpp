#pragma once

#include <cstdint>
#include <qcomm/detail/exec/floats.hpp>

// Global-QSGD's two sets of levels, one value at a time. `encode` takes |x| / norm, in [0, 1], and
// a uniform 32-bit draw; `decode` gives the sum as a multiple of one level of `LinearRule`, or of
// the norm for `ExponentialRule`.

namespace qcomm::detail {

/// 1 with the given probability, which is in [0, 1), else 0.
template <class T>
QCOMM_INLINE std::int32_t bernoulli(T probability, std::uint32_t draw) {
  const auto threshold = static_cast<std::int32_t>(probability * T{0x1p31});
  return static_cast<std::int32_t>(draw >> 1) < threshold ? 1 : 0;
}

/// Multiples of 1 / levels. A code is the signed level plus `levels`, so that sums never borrow
/// from a neighbour and packed codes add as whole words.
template <class T>
struct LinearRule {
  std::int32_t levels;
  std::int32_t zero = 0;  // The code of zero in a sum.
  RoundedProduct<T> product{};

  [[nodiscard]] QCOMM_INLINE std::int32_t encode(T ratio, bool negative, std::uint32_t draw) const {
    const T position = product(ratio, static_cast<T>(levels));
    const auto below = static_cast<std::int32_t>(position);
    const std::int32_t level = below + bernoulli(position - static_cast<T>(below), draw);
    return levels + select(negative, -level, level);
  }

  [[nodiscard]] QCOMM_INLINE T decode(std::int32_t code) const {
    return static_cast<T>(code - zero);
  }
};

/// Adds two codes of `ExponentialRule` without bias.
QCOMM_INLINE std::int32_t add_exponential(std::int32_t a, std::int32_t b, std::uint32_t draw) {
  const std::int32_t larger = lesser(a, b);  // The smaller exponent, with its sign.
  const std::int32_t opposite = (a ^ b) & 1;
  const std::int32_t gap = (greater(a, b) >> 1) - (larger >> 1);
  // Equal signs double with probability 2^-gap; opposite ones halve with probability 2^-(gap - 1).
  const std::int32_t zeros_needed = gap - opposite;
  const auto shift = static_cast<std::uint32_t>(31 - greater(lesser(zeros_needed, 31), 0));
  const bool moves = static_cast<bool>(static_cast<int>((draw >> 1 >> shift) == 0) &
                                       static_cast<int>(zeros_needed <= 31));
  const std::int32_t sum = larger + select(moves, 4 * opposite - 2, 0);
  return select(larger == 0, a | b, select(zeros_needed < 0, 0, sum));
}

/// Signed powers of two. A code is 2 e + sign for 2^(top - e) norms, and 0 for zero.
template <class T>
struct ExponentialRule {
  using F = Float<T>;

  std::int32_t top;   // The exponent of one norm. Each addition can lower an exponent by one.
  std::int32_t span;  // How many levels lie below one norm.

  [[nodiscard]] QCOMM_INLINE std::int32_t encode(T ratio, bool negative, std::uint32_t draw) const {
    const auto bits = F::magnitude(ratio);
    const std::int32_t below = F::bias - static_cast<std::int32_t>(bits >> F::fraction_bits);
    const T excess = F::from_bits((bits & F::fraction_mask) | F::magnitude(T{1})) - 1;
    const std::int32_t between_levels = top + below - bernoulli(excess, draw);
    const T tiny = F::from_bits(bits & -static_cast<typename F::Bits>(below > span));
    const std::int32_t under_last = (top + span) * bernoulli(tiny * F::power_of_two(span), draw);
    const std::int32_t exponent = select(below > span, under_last, between_levels);
    return select(exponent == 0, 0, 2 * exponent + (negative ? 1 : 0));
  }

  [[nodiscard]] QCOMM_INLINE T decode(std::int32_t code) const {
    const std::int32_t power = greater(lesser(top - (code >> 1), F::bias), 1 - F::bias);
    const std::int32_t sign = select(code == 0, 0, 1 - 2 * (code & 1));
    return F::power_of_two(power) * static_cast<T>(sign);
  }
};

}  // namespace qcomm::detail
