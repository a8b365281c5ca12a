#pragma once

#include <cstdint>
#include <cstring>
#include <qcomm/detail/util/arithmetic.hpp>
#include <type_traits>

namespace qcomm::detail {

template <class To, class From>
QCOMM_INLINE To bit_copy(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// `condition ? a : b`, in a form that compilers vectorize even where `a` or `b` could trap.
QCOMM_INLINE std::int32_t select(bool condition, std::int32_t a, std::int32_t b) {
  return b ^ ((a ^ b) & -static_cast<std::int32_t>(condition));
}

/// The same for the bits of a number of 1, 4 or 8 bytes.
template <class X>
QCOMM_INLINE X select_bits(bool condition, X a, X b) {
  using Bits = std::conditional_t<sizeof(X) == 8, std::uint64_t,
                                  std::conditional_t<sizeof(X) == 4, std::uint32_t, std::uint8_t>>;
  const auto mask = static_cast<Bits>(Bits{0} - Bits{condition});
  return bit_copy<X>(static_cast<Bits>((bit_copy<Bits>(a) & mask) | (bit_copy<Bits>(b) & ~mask)));
}

/// The IEEE 754 layout of float or double. Magnitudes are compared as integers: that vectorizes,
/// and it orders NaN above Inf above every number, so that a maximum cannot lose them.
template <class T>
struct Float {
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  static constexpr int fraction_bits = sizeof(T) == 4 ? 23 : 52;
  static constexpr int bias = sizeof(T) == 4 ? 127 : 1023;
  static constexpr Bits fraction_mask = (Bits{1} << fraction_bits) - 1;
  static constexpr Bits infinity = Bits{2 * bias + 1} << fraction_bits;

  static QCOMM_INLINE Bits magnitude(T x) { return bit_copy<Bits>(x) & (infinity | fraction_mask); }
  static QCOMM_INLINE T from_bits(Bits bits) { return bit_copy<T>(bits); }
  static QCOMM_INLINE T abs(T x) { return from_bits(magnitude(x)); }
  static QCOMM_INLINE bool is_finite(T x) { return magnitude(x) < infinity; }
  static QCOMM_INLINE T largest() { return from_bits(infinity - 1); }

  /// Processors disagree on the NaN that arithmetic gives, so results carry this one.
  static QCOMM_INLINE T nan() { return from_bits(infinity | (Bits{1} << (fraction_bits - 1))); }

  /// `x`, or `nan()` if it is any NaN.
  static QCOMM_INLINE T canonical(T x) {
    return from_bits(magnitude(x) > infinity ? bit_copy<Bits>(nan()) : bit_copy<Bits>(x));
  }

  /// For exponents of normal numbers.
  static QCOMM_INLINE T power_of_two(int exponent) {
    return from_bits(static_cast<Bits>(exponent + bias) << fraction_bits);
  }

  /// `x` with its magnitude replaced by the non-negative `bits`.
  static QCOMM_INLINE T with_magnitude(T x, Bits bits) {
    return from_bits((bit_copy<Bits>(x) ^ magnitude(x)) | bits);
  }

  /// Turns an overflow into the largest finite value of its sign.
  static QCOMM_INLINE T saturate(T x) {
    return with_magnitude(x, lesser<Bits>(magnitude(x), infinity - 1));
  }
};

/// A product that is rounded before anything is added to it. Compilers fuse `a * b + c` where the
/// processor can, which changes the bits, and no one pragma stops them all. Adding a negative zero
/// that they cannot see changes no value, fused or not, and leaves nothing else to fuse.
template <class T>
class RoundedProduct {
 public:
  RoundedProduct() {
    const volatile T hidden = -T{0};
    negative_zero_ = hidden;
  }

  QCOMM_INLINE T operator()(T a, T b) const { return a * b + negative_zero_; }

  /// `sum + x`, in one instruction, where `x` is a product that must stay rounded.
  [[nodiscard]] QCOMM_INLINE T add(T sum, T x) const { return x * (1 + negative_zero_) + sum; }

 private:
  T negative_zero_;
};

}  // namespace qcomm::detail
