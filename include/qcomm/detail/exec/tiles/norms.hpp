#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>

// Both norms are sums or maxima of integers, so that they do not depend on the order of the
// threads.

namespace qcomm::detail {

template <class T>
struct LargestKernel {
  static constexpr const char* label = "qcomm::max_norm";
  static constexpr bool reduces = true;

  const T* values;
  std::size_t count;
  std::uint64_t* largest;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    typename Float<T>::Bits bits = 0;
    for (std::size_t tile = first; tile < last; ++tile) {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile, x);
      bits = greater(bits, largest_magnitude(x));
    }
    lanes.atomic_max(largest, static_cast<std::uint64_t>(lanes.max(bits)));
  }
};

/// Adds (x / largest)^2 in fixed point.
template <class T>
struct SquaresKernel {
  static constexpr const char* label = "qcomm::l2_norm";
  static constexpr bool reduces = true;

  const T* values;
  std::size_t count;
  const std::uint64_t* largest;
  double anchor;  // A power of two whose last bit is the unit of the fixed point.
  std::uint64_t* squares;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    const T by = Float<T>::from_bits(static_cast<typename Float<T>::Bits>(*largest));
    if (by == 0 || !Float<T>::is_finite(by)) return;
    std::uint64_t sum = 0;
    for (std::size_t tile = first; tile < last; ++tile) {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile, x);
      for (int i = 0; i < Lanes::width; ++i) {
        // The square of a float is exact in double, so fusing the addition changes nothing.
        const auto ratio = static_cast<double>(static_cast<float>(x[i] / by));
        sum += bit_copy<std::uint64_t>(ratio * ratio + anchor) - bit_copy<std::uint64_t>(anchor);
      }
    }
    lanes.atomic_add(squares, lanes.sum(sum));
  }
};

/// The L2 norm is `largest * sqrt(squares)`; kept apart, neither part overflows or underflows.
struct Norms {
  double largest = 0;  ///< NaN if any value is not finite.
  double squares = 0;
};

template <class Space, class T>
Norms measure_norms(const Space& space, std::span<const T> values, bool with_squares,
                    std::span<std::byte> scratch) {
  const std::size_t tiles = tile_count(values.size());
  const int fraction = std::min(50, 63 - static_cast<int>(std::bit_width(values.size())));
  const auto result = collect_totals<2>(space, scratch, [&](std::uint64_t* totals) {
    launch_tiles(space, LargestKernel<T>{values.data(), values.size(), totals}, tiles);
    if (!with_squares) return;
    const double anchor = std::ldexp(1.0, 52 - fraction);
    launch_tiles(space, SquaresKernel<T>{values.data(), values.size(), totals, anchor, totals + 1},
                 tiles);
  });
  const T largest = Float<T>::from_bits(static_cast<typename Float<T>::Bits>(result[0]));
  if (!Float<T>::is_finite(largest)) return {Float<double>::nan(), 0};
  return {static_cast<double>(largest), std::ldexp(static_cast<double>(result[1]), -fraction)};
}

inline Norms merge_norms(Norms a, Norms b) {
  if (Float<double>::magnitude(a.largest) < Float<double>::magnitude(b.largest)) std::swap(a, b);
  if (b.largest == 0 || !Float<double>::is_finite(a.largest)) return a;
  const double ratio = b.largest / a.largest;
  return {a.largest, std::fma(ratio * ratio, b.squares, a.squares)};
}

/// Any scale from the largest magnitude up is unbiased, so an L2 norm may be capped to fit.
template <class T>
T scale_of(const Norms& norms, bool l2) {
  if (!l2 || std::isnan(norms.largest)) return static_cast<T>(norms.largest);
  const double length = norms.largest * std::sqrt(std::max(norms.squares, 1.0));
  return static_cast<T>(std::min(length, static_cast<double>(Float<T>::largest())));
}

}  // namespace qcomm::detail
