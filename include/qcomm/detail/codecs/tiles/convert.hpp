#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/half_types.hpp>
#include <qcomm/detail/codecs/tiles/formats/cast.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <string_view>
#include <type_traits>

namespace qcomm::detail {

enum class Element { none, float32, float64, float16, bfloat16 };

template <class X>
constexpr Element find_element() {
  if (std::is_same_v<X, float>) return Element::float32;
  if (std::is_same_v<X, double>) return Element::float64;
  if (std::is_same_v<X, Float16>) return Element::float16;
  if (std::is_same_v<X, BFloat16>) return Element::bfloat16;
// Before version 13, g++ for Arm defines the macro but has the type only in C.
#if defined(__FLT16_MANT_DIG__) && !defined(__CUDACC__) && \
    (defined(__x86_64__) || defined(__clang__) || __GNUC__ >= 13)
  if (std::is_same_v<X, _Float16>) return Element::float16;
#endif
#if defined(__BFLT16_MANT_DIG__) && !defined(__CUDACC__)
  if (std::is_same_v<X, __bf16>) return Element::bfloat16;
#endif
#if KOKKOS_VERSION >= 40000  // Where these are not 16 bits wide, they are float.
  if (std::is_same_v<X, Kokkos::Experimental::half_t>) return Element::float16;
  if (std::is_same_v<X, Kokkos::Experimental::bhalf_t>) return Element::bfloat16;
#endif
  return Element::none;
}

template <class X>
inline constexpr Element element_kind = find_element<X>();

inline std::string_view name(Element element) {
  if (element == Element::float16) return "fp16";
  if (element == Element::bfloat16) return "bf16";
  return element == Element::float32 ? "float" : "double";
}

/// Copies a tensor to its place among values of `T`, or back.
template <class T>
struct Convert {
  static constexpr const char* label = "qcomm::convert";
  static constexpr std::size_t values_in_part = 16384;

  void* tensor;
  T* wide;
  std::size_t count;
  Element element;
  bool inward;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, values_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * values_in_part;
    const auto n = static_cast<int>(lesser(count - first, std::size_t{values_in_part}));
    if constexpr (sizeof(T) == 4) {
      if (element == Element::float16) return move<Binary16>(team, first, n);
      if (element == Element::bfloat16) return move<BrainFloat16>(team, first, n);
    }
    move<Identity<T>>(team, first, n);
  }

 private:
  template <class Cast, class Team>
  QCOMM_INLINE void move(const Team& team, std::size_t first, int n) const {
    using Code = typename Cast::Code;
    using Aliased __attribute__((may_alias)) = Code;
    Aliased* const codes = static_cast<Aliased*>(tensor) + first;
    T* const values = wide + first;
    if (inward) {
      team.gather(
          n, [&](int i) QCOMM_LAMBDA { return Code{codes[i]}; },
          [&](int i, Code code) QCOMM_LAMBDA { values[i] = Cast::widen(code); });
    } else {
      team.gather(
          n, [&](int i) QCOMM_LAMBDA { return values[i]; },
          [&](int i, T x) QCOMM_LAMBDA { codes[i] = Cast::narrow(x); });
    }
  }
};

}  // namespace qcomm::detail
