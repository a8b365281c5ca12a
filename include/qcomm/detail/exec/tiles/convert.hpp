#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/half_types.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/tiles/cast.hpp>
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
// clang has the type but not g++'s macro.
#if (defined(__BFLT16_MANT_DIG__) ||                                              \
     (__clang_major__ >= 17 && (defined(__x86_64__) || defined(__aarch64__)))) && \
    !defined(__CUDACC__)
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

inline std::string_view name(Element element, std::size_t components = 1) {
  if (components == 2) return element == Element::float32 ? "complex float" : "complex double";
  if (element == Element::float16) return "fp16";
  if (element == Element::bfloat16) return "bf16";
  return element == Element::float32 ? "float" : "double";
}

inline std::size_t size_of(Element element) {
  if (element == Element::float64) return 8;
  return element == Element::float32 ? 4 : 2;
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
  /// A value that has only moved is not rounded up to an fp16 infinity, and a NaN keeps its
  /// payload.
  bool has_only_moved;
  /// If not 0, an inward copy fills up its last block of so many values by repeating that block's
  /// own. Unlike zeros, those change neither its range nor its mean magnitude.
  std::size_t block = 0;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, values_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * values_in_part;
    const auto n = static_cast<int>(lesser(count - first, std::size_t{values_in_part}));
    with_cast([&](auto cast) QCOMM_LAMBDA { move<decltype(cast)>(team, first, n); });
  }

  /// Calls `use` with the format of the tensor's elements.
  template <class Use>
  QCOMM_INLINE void with_cast(const Use& use) const {
    if constexpr (sizeof(T) == 4) {
      if (element == Element::float16) return use(Binary16{});
      if (element == Element::bfloat16) return use(BrainFloat16{});
    }
    use(Identity<T>{});
  }

  template <class Cast>
  [[nodiscard]] QCOMM_INLINE typename Cast::Code narrow(T x) const {
    using F = Float<T>;
    if constexpr (std::is_same_v<Cast, Binary16>) {
      const auto most = has_only_moved ? F::magnitude(T{65504}) : F::infinity;
      const auto magnitude = F::magnitude(x);
      x = F::with_magnitude(x, select(F::is_finite(x), lesser(magnitude, most), magnitude));
    }
    if constexpr (!Cast::lossless) {
      constexpr int dropped = std::is_same_v<Cast, Binary16> ? 13 : 16;
      const std::int32_t bits = bit_copy<std::int32_t>(x);
      const std::int32_t payload = (bits & 0x7fffff) >> dropped;
      const std::int32_t exponent = 0x7fff & ~(0x7fffff >> dropped);
      const bool keeps = has_only_moved & (F::magnitude(x) > F::infinity) & (payload != 0);
      return static_cast<typename Cast::Code>(
          select(keeps, (bits >> 16 & 0x8000) | exponent | payload, std::int32_t{Cast::narrow(x)}));
    } else {
      return x;
    }
  }

 private:
  template <class Cast, class Team>
  QCOMM_INLINE void move(const Team& team, std::size_t first, int n) const {
    using Code = typename Cast::Code;
    using Aliased __attribute__((may_alias)) = Code;
    Aliased* const codes = static_cast<Aliased*>(tensor) + first;
    T* const values = wide + first;
    if (!inward) {
      return team.gather(
          n, [&](int i) QCOMM_LAMBDA { return values[i]; },
          [&](int i, T x) QCOMM_LAMBDA { codes[i] = narrow<Cast>(x); });
    }
    team.gather(
        n, [&](int i) QCOMM_LAMBDA { return Code{codes[i]}; },
        [&](int i, Code code) QCOMM_LAMBDA { values[i] = Cast::widen(code); });
    if (block == 0 || count - first > values_in_part || count % block == 0) return;
    const auto tail = static_cast<int>(count % block);
    team.tasks(static_cast<int>(block) - tail, [&](int i) QCOMM_LAMBDA {
      values[n + i] = Cast::widen(codes[n - tail + i % tail]);
    });
  }
};

}  // namespace qcomm::detail
