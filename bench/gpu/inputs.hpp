#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <qcomm/core/random.hpp>
#include <qcomm/core/shape.hpp>
#include <span>

#include "gpu/parts.hpp"

// Inputs are made and compared on the device, so they never cross to the host.

namespace bench {

template <class T>
using Values = Kokkos::View<T*, Space>;

template <class T>
std::span<T> span_of(const Values<T>& view) {
  return {view.data(), view.size()};
}

inline std::span<std::byte> bytes_of(const Values<unsigned char>& view) {
  return std::as_writable_bytes(span_of(view));
}

enum class Pattern {
  field,     ///< Waves between -1 and 1, with noise of up to 0.01.
  rare_nan,  ///< The same, with a NaN in every 10,000 values.
  masked,    ///< The same, with NaN in stretches that cover three tenths of each row.
  noise,     ///< Nearly Gaussian.
  sparse,    ///< The same, with 99 values in 100 zero.
};

/// The two faster extents of a field.
inline constexpr std::size_t field_side = 512;

inline qcomm::Shape field_shape(std::size_t count) {
  return {count / (field_side * field_side), field_side, field_side};
}

template <class T>
struct Generate {
  Values<T> values;
  Pattern pattern;
  qcomm::Random random;
  T nan = std::numeric_limits<T>::quiet_NaN();

  KOKKOS_FUNCTION void operator()(std::size_t i) const {
    const auto uniform = [&](std::size_t k) { return random.uniform(4 * i + k) * 2 - 1; };
    if (pattern == Pattern::noise || pattern == Pattern::sparse) {
      const bool dropped = pattern == Pattern::sparse && uniform(3) < 0.98F;
      values(i) = dropped ? 0 : uniform(0) + uniform(1) + uniform(2);
      return;
    }
    const std::size_t row = i / field_side;
    const std::size_t plane = row / field_side;
    const float x = static_cast<float>(i % field_side) / 64;
    const float y = static_cast<float>(row % field_side) / 64;
    const float z = static_cast<float>(plane) / 64;
    const float wave = sinf(7 * x + 3 * y) * cosf(5 * z - 0.5F * x * y);
    const bool missing = (pattern == Pattern::rare_nan && uniform(3) > 0.9998F) ||
                         (pattern == Pattern::masked && sinf(3 * x + y + z) > 0.588F);
    values(i) = missing ? nan : static_cast<T>(wave + 0.01F * uniform(0));
  }
};

using Everywhere = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::size_t>>;

template <class T>
Values<T> generate(Pattern pattern, std::size_t count, std::uint64_t seed = 0) {
  const Values<T> values{"bench::input", count};
  Kokkos::parallel_for("bench::generate", Everywhere{0, count},
                       Generate<T>{values, pattern, qcomm::Random{seed}});
  Kokkos::fence();
  return values;
}

template <class T>
struct Compare {
  Values<T> a;
  Values<T> b;

  KOKKOS_FUNCTION void operator()(std::size_t i, double& largest) const {
    const bool a_is_nan = a(i) != a(i);  // NOLINT(misc-redundant-expression)
    const bool b_is_nan = b(i) != b(i);  // NOLINT(misc-redundant-expression)
    const double difference = a_is_nan != b_is_nan ? HUGE_VAL : fabs(double{a(i)} - b(i));
    if (difference > largest) largest = difference;
  }
};

/// Infinite if only one of two values is NaN.
template <class T>
double largest_difference(const Values<T>& a, const Values<T>& b) {
  double largest = 0;
  Kokkos::parallel_reduce("bench::compare", Everywhere{0, a.size()}, Compare<T>{a, b},
                          Kokkos::Max<double>{largest});
  return largest;
}

}  // namespace bench
