#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/block/block_vectors.hpp>
#include <qcomm/detail/exec/tiles/packing.hpp>
#include <type_traits>

namespace qcomm::detail {

/// Takes values to [-1, 1] by their largest magnitude, and back, over the whole range of `T`.
template <class T>
struct UnitScale {
  using F = Float<T>;

  /// What to store: the largest magnitude, or NaN.
  static QCOMM_INLINE T scale_for(typename F::Bits largest) {
    return largest < F::infinity ? F::from_bits(largest) : F::nan();
  }

  template <int N>
  static QCOMM_INLINE void shrink(Array<T, N>& x, T scale, Array<float, N>& unit) {
    if (!(scale > 0)) {
      fill(x, T{0});
      scale = 1;
    } else if (scale < F::power_of_two(-64) || scale > F::power_of_two(F::bias - 2)) {
      // Its reciprocal would not be a normal number.
      const T shift = F::power_of_two(scale < 1 ? F::bias - 1 : -64);
      for (int i = 0; i < N; ++i) x[i] *= shift;
      scale *= shift;
    }
    const T inverse = 1 / scale;
    for (int i = 0; i < N; ++i) unit[i] = static_cast<float>(x[i] * inverse);
  }

  /// After `x[i] = unit * scale`.
  template <int N>
  static QCOMM_INLINE void settle(Array<T, N>& x, T scale) {
    if (F::magnitude(scale) == 0 || !F::is_finite(scale)) {
      fill(x, F::magnitude(scale) == 0 ? T{0} : F::nan());
    } else if (scale > F::largest() / 16) {
      for (int i = 0; i < N; ++i) x[i] = F::saturate(x[i]);
    }
  }
};

struct SignRule {
  static constexpr int bits = 1;
  static constexpr bool scales_by_mean = true;

  static QCOMM_INLINE int encode(float x) { return int{x < 0}; }
  static QCOMM_INLINE float decode(int code) { return static_cast<float>(1 - 2 * code); }
};

/// A tile's scale, then a code for each value by a `Rule`, which `Custom` describes. With
/// `scales_by_mean`, the scale that is stored is the mean magnitude.
template <class T, class Rule>
class RuleFormat {
  static constexpr bool draws = requires(const Rule& rule) { rule.encode(0.0F, 0.0F); };

 public:
  using Value = T;
  static constexpr bool lossless = false;
  static constexpr bool deterministic = std::is_same_v<Rule, SignRule>;  // A user's may not be.
  static constexpr bool needs_count = requires { requires Rule::scales_by_mean; };

  template <class Lanes>
  struct Coded {
    T scale;
    int count;
    Share<Lanes, std::uint8_t> codes;
  };

  RuleFormat(const Rule& rule, Random random) : rule_{rule}, random_{random} {}

  static QCOMM_INLINE int bytes(int count) {
    return static_cast<int>(sizeof(T)) + packed_bytes(count, Rule::bits);
  }

#ifdef QCOMM_VECTORS
  static vectors::SignForm vectors()
    requires std::is_same_v<T, float> && std::is_same_v<Rule, SignRule>
  {
    return {};
  }
#endif

  template <class Lanes>
  QCOMM_INLINE void quantize(const Lanes& lanes, Share<Lanes, T>& x, [[maybe_unused]] int rank,
                             [[maybe_unused]] std::size_t tile, Coded<Lanes>& coded) const {
    coded.scale = UnitScale<T>::scale_for(lanes.max(largest_magnitude(x)));
    Share<Lanes, float> unit;
    UnitScale<T>::shrink(x, coded.scale, unit);
    if constexpr (draws) {
      Draws<Lanes> dither;
      draw(lanes, random_.fork(rank), tile, dither);
      // The top byte is each value's own. Both terms and their sum are exact.
      const float low = static_cast<float>(dither.low >> 8) * 0x1p-24F;
      for (int i = 0; i < Lanes::width; ++i) {
        coded.codes[i] =
            code(rule_.encode(unit[i], static_cast<float>(dither.high[i]) * 0x1p-8F + low));
      }
    } else {
      for (int i = 0; i < Lanes::width; ++i) coded.codes[i] = code(rule_.encode(unit[i]));
    }
    if constexpr (needs_count) {
      std::uint32_t total = 0;  // In fixed point, so that the order does not matter.
      for (int i = 0; i < Lanes::width; ++i) {
        total += static_cast<std::uint32_t>(
            static_cast<std::int32_t>(Float<float>::abs(unit[i]) * 0x1p23F));
      }
      const T mean = static_cast<T>(lanes.sum(total)) * T{0x1p-23} / static_cast<T>(coded.count);
      if (coded.scale > 0) coded.scale *= mean;
    }
  }

  template <class Lanes>
  static QCOMM_INLINE void prepare_to_restore(const Lanes& /*lanes*/, int /*sender*/,
                                              std::size_t /*tile*/, Coded<Lanes>& /*coded*/) {}

  template <class Lanes>
  QCOMM_INLINE void restore(const Lanes& /*lanes*/, const Coded<Lanes>& coded,
                            Share<Lanes, T>& x) const {
    for (int i = 0; i < Lanes::width; ++i) {
      x[i] = static_cast<T>(rule_.decode(int{coded.codes[i]})) * coded.scale;
    }
    UnitScale<T>::settle(x, coded.scale);
  }

  template <class Lanes>
  static QCOMM_INLINE void write(const Lanes& lanes, const Coded<Lanes>& coded, int count,
                                 std::byte* to) {
    if constexpr (Rule::bits == 1) {
      pack_bits(lanes, coded.codes, count, to + sizeof(T));
    } else {
      pack(lanes, coded.codes, count, Rule::bits, to + sizeof(T));
    }
    lanes.store_once(to, coded.scale);
  }

  template <class Lanes>
  static QCOMM_INLINE void read(const Lanes& lanes, const std::byte* from, int count,
                                Coded<Lanes>& coded) {
    coded.scale = lanes.template load_once<T>(from);
    if constexpr (Rule::bits == 1) {
      unpack_bits(lanes, from + sizeof(T), count, coded.codes);
    } else {
      unpack(lanes, from + sizeof(T), count, Rule::bits, coded.codes);
    }
  }

 private:
  /// A code out of range must not reach its neighbours.
  template <class Integer>
  static QCOMM_INLINE std::uint8_t code(Integer given) {
    return static_cast<std::uint8_t>(
        lesser(greater(static_cast<int>(given), 0), (1 << Rule::bits) - 1));
  }

  Rule rule_;
  Random random_;
};

}  // namespace qcomm::detail
