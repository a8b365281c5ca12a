#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/grids.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>
#include <utility>

// Passes over a buffer that choose its grid. Regular values are those that are finite and not the
// fill value.

namespace qcomm::detail {

template <class T>
struct RangeKernel {
  static constexpr const char* label = "qcomm::range";
  static constexpr bool reduces = true;

  const T* values;
  std::size_t count;
  T fill_value;
  std::uint64_t* totals;  ///< The largest key, the largest inverted key, and 1 for any irregular.

  /// Orders values as unsigned integers. No regular value's key, or its inverse, is 0.
  static QCOMM_INLINE Level<T> key(T x) {
    const auto negative =
        static_cast<Level<T>>(bit_copy<typename Float<T>::Bits>(x) >> (8 * sizeof x - 1));
    return bit_copy<Level<T>>(x) ^ (negative | off_grid<T>);
  }

  static T value_of(Level<T> key) {
    return bit_copy<T>(key >= off_grid<T> ? key ^ off_grid<T> : ~key);
  }

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    // Kept apart for a few lanes, so that a CPU needs no horizontal step for each tile.
    constexpr int kept = Lanes::width / 8;
    Array<Level<T>, kept> high{};
    Array<Level<T>, kept> low{};
    Array<Level<T>, kept> all_regular;
    fill(all_regular, ~Level<T>{0});
    for (std::size_t tile = first; tile < last; ++tile) {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile, x);
      if (const int valid = values_in_tile(count, tile); valid < tile_size) {
        const T any = lanes.template load_once<T>(values + tile * tile_size);
        for (int i = 0; i < Lanes::width; ++i) x[i] = lanes.position(i) < valid ? x[i] : any;
      }
      for (int part = 0; part < Lanes::width; part += kept) {
        for (int i = 0; i < kept; ++i) {
          const T value = x[part + i];
          const bool filled = bit_copy<Level<T>>(value) == bit_copy<Level<T>>(fill_value);
          const Level<T> regular =
              Level<T>{0} - (Level<T>{Float<T>::is_finite(value)} & Level<T>{!filled});
          high[i] = greater<Level<T>>(high[i], key(value) & regular);
          low[i] = greater<Level<T>>(low[i], ~key(value) & regular);
          all_regular[i] &= regular;
        }
      }
    }
    for (int i = 1; i < kept; ++i) {
      high[0] = greater(high[0], high[i]);
      low[0] = greater(low[0], low[i]);
      all_regular[0] &= all_regular[i];
    }
    const Level<T> highest = lanes.max(high[0]);
    const Level<T> lowest = lanes.max(low[0]);
    const Level<T> irregular = lanes.max(static_cast<Level<T>>(~all_regular[0] & 1));
    lanes.atomic_max(totals, highest);
    lanes.atomic_max(totals + 1, lowest);
    lanes.atomic_max(totals + 2, irregular);
  }
};

/// Adds (error / bound)^2, rounded up in fixed point, and counts the regular values.
template <class T>
struct SquaredErrorKernel {
  static constexpr const char* label = "qcomm::psnr";
  static constexpr bool reduces = true;
  static constexpr float one = 0x1p16F;

  const T* values;
  std::size_t count;
  Quantizer<T> quantizer;
  std::uint64_t* totals;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    std::uint64_t squares = 0;
    std::uint64_t regular = 0;
    for (std::size_t tile = first; tile < last; ++tile) {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile, x);
      const int valid = values_in_tile(count, tile);
      std::int32_t tile_squares = 0;
      std::int32_t tile_regular = 0;
      for (int i = 0; i < Lanes::width; ++i) {
        const Level<T> level = quantizer.checked_level(x[i]);
        const auto restored = static_cast<double>(quantizer.grid.even_value(level));
        const auto ratio =
            static_cast<float>((static_cast<double>(x[i]) - restored) / quantizer.bound);
        const auto kept =
            bit_copy<float>(select(level != off_grid<T>, bit_copy<std::int32_t>(ratio), 0));
        const int exists = int{lanes.position(i) < valid};
        tile_squares += static_cast<std::int32_t>(kept * kept * one) + exists;
        tile_regular += exists & int{Float<T>::is_finite(x[i])} & (quantizer.is_fill(x[i]) ^ 1);
      }
      squares += static_cast<std::uint64_t>(tile_squares);
      regular += static_cast<std::uint64_t>(tile_regular);
    }
    squares = lanes.sum(squares);
    regular = lanes.sum(regular);
    lanes.atomic_add(totals, squares);
    lanes.atomic_add(totals + 1, regular);
  }
};

struct Survey {
  double lowest = 1;  ///< Of the regular values. Above `highest` if there are none.
  double highest = 0;
  double psnr_bound = 0;  ///< One that was measured to reach the target, or 0.
  std::uint64_t any_irregular = 0;

  [[nodiscard]] bool is_empty() const { return lowest > highest; }
};

template <class Space, class T>
Survey survey_values(const Space& space, std::span<const T> values, T fill_value,
                     std::span<std::byte> scratch) {
  using Kernel = RangeKernel<T>;
  const auto found = collect_totals<3>(space, scratch, [&](std::uint64_t* totals) {
    launch_tiles(space, Kernel{values.data(), values.size(), fill_value, totals},
                 tile_count(values.size()));
  });
  if (found[0] == 0) return {.any_irregular = found[2]};
  return {.lowest = static_cast<double>(Kernel::value_of(~static_cast<Level<T>>(found[1]))),
          .highest = static_cast<double>(Kernel::value_of(static_cast<Level<T>>(found[0]))),
          .any_irregular = found[2]};
}

/// The mean of (error / bound)^2 over the regular values, of which there must be some; never less
/// than it is.
template <class Space, class T>
double mean_squared_error(const Space& space, std::span<const T> values,
                          const Quantizer<T>& quantizer, std::span<std::byte> scratch) {
  using Kernel = SquaredErrorKernel<T>;
  const auto found = collect_totals<2>(space, scratch, [&](std::uint64_t* totals) {
    launch_tiles(space, Kernel{values.data(), values.size(), quantizer, totals},
                 tile_count(values.size()));
  });
  return static_cast<double>(found[0]) / double{Kernel::one} / static_cast<double>(found[1]);
}

/// The `checked_quantizer`, without the checks that the survey proves needless.
template <class T>
Quantizer<T> surveyed_quantizer(double bound, T fill_value, const Survey& survey) {
  Quantizer<T> quantizer = checked_quantizer(bound, fill_value);
  if (!survey.is_empty() && always_passes(quantizer, survey.lowest, survey.highest)) {
    quantizer.check = survey.any_irregular != 0 ? ValueCheck::range : ValueCheck::none;
  }
  return quantizer;
}

inline Survey merge_surveys(Survey a, Survey b) {
  if (a.is_empty()) std::swap(a, b);
  a.any_irregular |= b.any_irregular;
  if (b.is_empty()) return a;
  return {lesser(a.lowest, b.lowest), greater(a.highest, b.highest), 0, a.any_irregular};
}

}  // namespace qcomm::detail
