#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <qcomm/detail/exec/tiles/convert.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <qcomm/detail/util/field_request.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <type_traits>

// The types of a stream's values. Those that are *narrow*, which are integers and 16-bit floats,
// are compressed as floats or doubles.

namespace qcomm::detail {

inline ElementType element_type(bool is_double, bool is_complex) {
  return static_cast<ElementType>((is_double ? 1 : 0) | (is_complex ? 2 : 0));
}

inline bool is_narrow(ElementType type) { return type >= ElementType::float16; }

inline bool is_complex(ElementType type) {
  return type == ElementType::complex_float32 || type == ElementType::complex_float64;
}

/// Whether the message has doubles.
inline bool is_double(ElementType type) {
  return is_narrow(type) ? type >= ElementType::int32 : (static_cast<int>(type) & 1) != 0;
}

inline const char* name(ElementType type) {
  constexpr std::array names{"float", "double", "complex float", "complex double", "fp16",
                             "bf16",  "int8",   "uint8",         "int16",          "uint16",
                             "int32", "uint32", "int64",         "uint64"};
  return names[static_cast<std::size_t>(type)];
}

template <class V>
concept Integer = std::is_integral_v<V> && !std::is_same_v<V, bool> && sizeof(V) <= 8;

template <class V>
concept Narrow =
    Integer<V> || element_kind<V> == Element::float16 || element_kind<V> == Element::bfloat16;

template <class X>
concept StreamBuffer = RealOrComplex<X> || Narrow<ValueOf<X>>;

/// The type of the values in the message.
template <class V>
using CodedAs =
    std::conditional_t<Narrow<V>, std::conditional_t<sizeof(V) <= 2, float, double>, RealOf<V>>;

template <class V>
ElementType element_type_of() {
  if constexpr (Integer<V>) {
    return static_cast<ElementType>(static_cast<int>(ElementType::int8) +
                                    2 * std::countr_zero(sizeof(V)) +
                                    (std::is_signed_v<V> ? 0 : 1));
  } else if constexpr (Narrow<V>) {
    return element_kind<V> == Element::float16 ? ElementType::float16 : ElementType::bfloat16;
  } else {
    return element_type(sizeof(RealOf<V>) == 8, Complex<V>);
  }
}

/// Doubles hold all integers up to this magnitude.
inline constexpr std::int64_t largest_exact_integer = std::int64_t{1} << 53;

inline std::optional<NarrowType> narrow_type(ElementType type, bool as_bits = false) {
  if (!is_narrow(type)) return std::nullopt;
  if (type == ElementType::float16) return float16_numbers;
  if (type == ElementType::bfloat16) return bfloat16_numbers;
  const int index = static_cast<int>(type) - static_cast<int>(ElementType::int8);
  const bool is_signed = index % 2 == 0;
  const double end =
      2 * static_cast<double>(std::uint64_t{1} << ((8 << index / 2) - (is_signed ? 2 : 1)));
  return NarrowType{is_signed ? -end : 0, end - 1, 0, 0, as_bits};
}

/// Copies integers to their place among floats or doubles, or back.
template <class V>
struct ConvertIntegers {
  using T = CodedAs<V>;
  static constexpr const char* label = "qcomm::convert";
  static constexpr bool is_scalar = true;
  static constexpr std::size_t values_in_part = 16384;
  /// Added to an integer that becomes a double's bits, so that small ones are normal numbers.
  static constexpr std::uint64_t bits_offset = std::uint64_t{1} << 61;

  V* integers;
  T* wide;
  std::size_t count;
  bool as_bits;
  std::uint64_t* too_long;  ///< Raised if a double cannot hold one. Null on the way back.

  [[nodiscard]] std::size_t parts() const { return divide_up(count, values_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * values_in_part;
    const auto n = static_cast<int>(lesser(count - first, std::size_t{values_in_part}));
    V* const own = integers + first;
    T* const values = wide + first;
    if (too_long == nullptr)
      return team.each(n, [&](int i) QCOMM_LAMBDA { own[i] = narrow(values[i]); });
    const int inexact = team.sum(n, [&](int i) QCOMM_LAMBDA {
      values[i] = widen(own[i]);
      return int{own[i] < lowest} | int{own[i] > highest};
    });
    if (inexact != 0) raise_flag(team, too_long);
  }

 private:
  static constexpr V highest =
      sizeof(V) == 8 ? static_cast<V>(largest_exact_integer) : std::numeric_limits<V>::max();
  static constexpr V lowest = sizeof(V) == 8 && std::is_signed_v<V>
                                  ? static_cast<V>(-largest_exact_integer)
                                  : std::numeric_limits<V>::min();

  [[nodiscard]] QCOMM_INLINE T widen(V integer) const {
    if constexpr (sizeof(V) == 8) {
      if (as_bits) return bit_copy<T>(static_cast<std::uint64_t>(integer) + bits_offset);
    }
    return static_cast<T>(integer);
  }

  /// To the nearest integer that the type has. Only a forged stream holds a NaN.
  [[nodiscard]] QCOMM_INLINE V narrow(T x) const {
    if constexpr (sizeof(V) == 8) {
      if (as_bits) return static_cast<V>(bit_copy<std::uint64_t>(x) - bits_offset);
    }
    const T held =
        x > static_cast<T>(lowest) ? lesser(x, static_cast<T>(highest)) : static_cast<T>(lowest);
    const auto whole = static_cast<std::int64_t>(held);
    const T rest = held - static_cast<T>(whole);
    return static_cast<V>(whole + int{rest >= T{0.5}} - int{rest <= T{-0.5}});
  }
};

/// Fills `wide`, and returns whether it had to take the integers as bits.
template <class V, class Space>
bool widen_values(Launcher<Space>& launcher, const V* values, std::span<CodedAs<V>> wide) {
  V* const own = const_cast<V*>(values);
  if constexpr (Integer<V>) {
    const Shared<std::uint64_t> too_long = launcher.template shared<std::uint64_t>(1);
    launcher.run(ConvertIntegers<V>{own, wide.data(), wide.size(), false, too_long.device});
    if (launcher.fetch(too_long)[0] == 0) return false;
    launcher.run(ConvertIntegers<V>{own, wide.data(), wide.size(), true, too_long.device});
    return true;
  } else {
    launcher.run(Convert<float>{own, wide.data(), wide.size(), element_kind<V>, true, true});
    return false;
  }
}

/// The values are complete on return.
template <class V, class Space>
void narrow_values(Launcher<Space>& launcher, std::span<CodedAs<V>> wide, bool as_bits, V* values) {
  if constexpr (Integer<V>) {
    launcher.run(ConvertIntegers<V>{values, wide.data(), wide.size(), as_bits, nullptr});
  } else {
    launcher.run(Convert<float>{values, wide.data(), wide.size(), element_kind<V>, false, true});
  }
  Backend<Space>::fence(launcher.space());
}

}  // namespace qcomm::detail
