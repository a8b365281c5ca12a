#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <type_traits>

namespace qcomm::detail {

/// Values in half their width: integers, which count steps of a power of two for each tile. Bytes
/// of zero stand for zeros. A value that is not finite comes back as NaN, and harms no other.
template <class T>
struct FixedPoint {
  using Code = std::conditional_t<sizeof(T) == 4, std::int16_t, std::int32_t>;

  static constexpr int digits = 8 * sizeof(Code) - 1;
  static constexpr auto most = static_cast<Code>((std::int64_t{1} << digits) - 1);
  static constexpr Code not_finite = -most - 1;
  static constexpr std::size_t tile_bytes = tile_size * sizeof(Code) + sizeof(T);

  Code* codes;  ///< In whole tiles.
  T* steps;
};

/// Stores the values, and replaces them with what the rounding has lost.
template <class T>
struct ToFixedPointKernel {
  static constexpr const char* label = "qcomm::narrow";

  FixedPoint<T> to;
  T* values;
  std::size_t count;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    using F = Float<T>;
    using Fixed = FixedPoint<T>;
    using Bits = typename F::Bits;
    using Code = typename Fixed::Code;
    each_tile<Lanes>(first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile, x);
      Share<Lanes, T> size;
      for (int i = 0; i < Lanes::width; ++i)
        size[i] = F::from_bits(F::is_finite(x[i]) ? F::magnitude(x[i]) : Bits{0});
      const auto biased = static_cast<int>(lanes.max(largest_magnitude(size)) >> F::fraction_bits);
      const int exponent = greater(biased + 1 - Fixed::digits, 1) - F::bias;
      const T step = F::power_of_two(exponent);
      const T inverse = F::power_of_two(-exponent);
      Share<Lanes, Code> codes;
      // The products are exact, so fusing them with the additions changes nothing.
      for (int i = 0; i < Lanes::width; ++i) {
        const Bits steps =
            lesser(F::magnitude(size[i] * inverse + T{0.5}), F::magnitude(T{Fixed::most}));
        const auto code = static_cast<Code>(F::with_magnitude(x[i], steps));
        codes[i] = F::is_finite(x[i]) ? code : Code{Fixed::not_finite};
        x[i] = F::canonical(x[i] - static_cast<T>(code) * step);
      }
      lanes.store(to.codes + tile * tile_size, tile_size, codes);
      lanes.store_once(to.steps + tile, step);
      lanes.store(values + tile * tile_size, values_in_tile(count, tile), x);
    });
  }
};

template <class T>
struct FromFixedPointKernel {
  static constexpr const char* label = "qcomm::widen";

  FixedPoint<T> from;
  T* values;
  std::size_t count;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    using F = Float<T>;
    each_tile<Lanes>(first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      Share<Lanes, typename FixedPoint<T>::Code> codes;
      lanes.load(from.codes + tile * tile_size, tile_size, codes);
      const T step = lanes.template load_once<T>(from.steps + tile);
      Share<Lanes, T> x;
      for (int i = 0; i < Lanes::width; ++i) {
        const T factor = codes[i] == FixedPoint<T>::not_finite ? F::nan() : step;
        x[i] = F::canonical(static_cast<T>(codes[i]) * factor);
      }
      lanes.store(values + tile * tile_size, values_in_tile(count, tile), x);
    });
  }
};

}  // namespace qcomm::detail
