#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <qcomm/detail/codecs/bounded/narrow.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <qcomm/detail/util/sent_values.hpp>
#include <span>

namespace qcomm::detail {

/// Of the values that a round trip would change, finds those of largest and of least magnitude.
template <class T>
struct ChangedKernel {
  static constexpr const char* label = "qcomm::changed";
  static constexpr bool reduces = true;
  static constexpr int sign_shift = 8 * sizeof(T) - 1;

  const T* values;
  std::size_t count;
  std::size_t stride;  ///< It reads one tile in so many.
  Quantizer<T> quantizer;
  NarrowType type;
  std::uint64_t* totals;  ///< The largest key, and the largest inverted key.

  /// Orders values by magnitude. Zeros and NaNs never change, so no total of 0 stands for a value.
  static QCOMM_INLINE Level<T> key(T x) {
    return bit_copy<Level<T>>(x) << 1 | bit_copy<Level<T>>(x) >> sign_shift;
  }

  static T value_of(Level<T> key) { return bit_copy<T>(key >> 1 | key << sign_shift); }

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    Level<T> high = 0;
    Level<T> low = 0;
    for (std::size_t tile = first; tile < last; ++tile) {
      Share<Lanes, T> x;
      load_tile(lanes, values, count, tile * stride, x);
      // Restored values pass this cheaper test, unless they are exceptions or have been rounded.
      Level<T> differences = 0;
      for (int i = 0; i < Lanes::width; ++i) {
        const T nearest = quantizer.grid.even_value(quantizer.nearest_level(x[i]));
        differences |= bit_copy<Level<T>>(nearest) ^ bit_copy<Level<T>>(x[i]);
      }
      if (differences == 0) continue;
      for (int i = 0; i < Lanes::width; ++i) {
        const Level<T> changed =
            Level<T>{0} - static_cast<Level<T>>(changes_in(type, quantizer, x[i]));
        high = greater<Level<T>>(high, key(x[i]) & changed);
        low = greater<Level<T>>(low, ~key(x[i]) & changed);
      }
    }
    high = lanes.max(high);
    low = lanes.max(low);
    lanes.atomic_max(totals, high);
    lanes.atomic_max(totals + 1, low);
  }
};

/// Lets the host ask about values in any memory. The answers are the same on every backend.
template <class T, class Space>
class ValueProbe {
 public:
  /// Restored values are rounded to the `narrow` type, if there is one.
  ValueProbe(const Space& space, const SentValues<T>& sent, const std::optional<NarrowType>& narrow)
      : space_{&space}, sent_{&sent}, type_{narrow.value_or(unrounded)} {}

  /// Returns two values that the quantizer would change, or zeros if there are none. It reads only
  /// a few tiles at first, since those nearly always have such values.
  std::array<T, 2> find_changed(const Quantizer<T>& quantizer) {
    using Kernel = ChangedKernel<T>;
    while (true) {
      const auto found = collect_totals<2>(*space_, sent_->scratch, [&](std::uint64_t* totals) {
        for (const std::span<const T> part : sent_->parts) {
          if (part.empty()) continue;
          launch_tiles(*space_, Kernel{part.data(), part.size(), stride_, quantizer, type_, totals},
                       (tile_count(part.size()) - 1) / stride_ + 1);
        }
      });
      if (found[0] != 0) {
        return {Kernel::value_of(static_cast<Level<T>>(found[0])),
                Kernel::value_of(~static_cast<Level<T>>(found[1]))};
      }
      if (stride_ == 1) return {};
      stride_ = stride_ / 16 | 1;
    }
  }

 private:
  static constexpr NarrowType unrounded{std::numeric_limits<T>::lowest(),
                                        std::numeric_limits<T>::max(), 0, 0};

  const Space* space_;
  const SentValues<T>* sent_;
  NarrowType type_;
  // It is odd, so that it seldom divides the length of a row.
  std::size_t stride_ = tile_count(sent_->count()) / 4 | 1;
};

}  // namespace qcomm::detail
