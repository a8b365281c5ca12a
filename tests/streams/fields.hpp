#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <qcomm/core/random.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <vector>

namespace qcomm::test {

enum class Field {
  smooth,
  noisy,
  random_bits,
  huge,       ///< Up to the largest value, of both signs, so that the range overflows.
  tiny,       ///< Subnormals and the first normal values.
  far_away,   ///< Varies only in the last few bits.
  spiky,      ///< Smooth, with NaNs of every payload, infinities, outliers and zeros of both signs.
  masked,     ///< Smooth, with runs of `land`.
  terraces,   ///< Long runs of zero, and of other constants.
  bad_ending  ///< Constant, and then random bits for the last twentieth.
};

inline constexpr int field_count = 10;
inline constexpr double land = -999;

inline std::size_t count_of(const Shape& shape) {
  std::size_t count = 1;
  for (std::size_t d = 0; d < shape.dimensions(); ++d) count *= shape.extent(d);
  return count;
}

/// Between -1 and 1 with a period of 4, from two parabolas.
inline double wave(double x) {
  const double phase = x - 4 * std::floor(x / 4) - 2;
  return phase * (2 - std::abs(phase));
}

template <class T>
T value_from_bits(std::uint64_t bits) {
  return detail::bit_copy<T>(static_cast<detail::Level<T>>(bits));
}

template <class T>
T special_value(std::uint64_t bits) {
  using Limits = std::numeric_limits<T>;
  const auto nan = value_from_bits<T>(bits | detail::Float<T>::infinity | 1);
  const std::array<T, 8> choices{
      nan,   Limits::infinity(),  -Limits::infinity(), T{0},
      -T{0}, static_cast<T>(3e9), Limits::min(),       -Limits::denorm_min()};
  return choices[(bits >> 8) % choices.size()];
}

template <class T>
std::vector<T> make_field(Field field, const Shape& shape, std::uint64_t seed = 1) {
  using Limits = std::numeric_limits<T>;
  const Random random{seed};
  const std::size_t columns = shape.extent(shape.dimensions() - 1);
  const std::size_t rows = shape.dimensions() == 1 ? 1 : shape.extent(shape.dimensions() - 2);
  std::vector<T> values(count_of(shape));
  const auto value_at = [&](std::size_t i) -> T {
    const std::size_t row = i / columns;
    const std::size_t plane = row / rows;
    const double smooth = wave(static_cast<double>(i % columns) / 23 + 0.3) *
                          wave(static_cast<double>(row % rows) / 17 + 0.7) *
                          (20 + 5 * wave(static_cast<double>(plane) / 7 + 0.2));
    const std::uint64_t bits = random.bits(i);
    const double noise = static_cast<double>(bits >> 11) * 0x1p-52 - 1;
    switch (field) {
      case Field::smooth: return static_cast<T>(smooth);
      case Field::noisy: return static_cast<T>(30 + smooth + 4 * noise * noise * noise);
      case Field::random_bits: return value_from_bits<T>(bits);
      case Field::huge: return static_cast<T>(std::clamp(1.1 * noise, -1.0, 1.0)) * Limits::max();
      case Field::tiny: return static_cast<T>(2 * noise) * Limits::min();
      case Field::far_away: return 4096 + static_cast<T>(bits % 50 * 4096) * Limits::epsilon();
      case Field::spiky: return bits % 13 == 0 ? special_value<T>(bits) : static_cast<T>(smooth);
      case Field::masked: return static_cast<T>(i % 41 < 9 || smooth > 15 ? land : smooth);
      case Field::terraces: return static_cast<T>(random.bits(i / 700) % 3) * T{7.25};
      case Field::bad_ending: break;
    }
    return i < values.size() - values.size() / 20 ? T{1} : value_from_bits<T>(bits);
  };
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_at(i);
  return values;
}

}  // namespace qcomm::test
