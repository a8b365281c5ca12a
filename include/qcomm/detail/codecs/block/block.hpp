#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/block/block_vectors.hpp>
#include <qcomm/detail/exec/tiles/packing.hpp>
#include <type_traits>

namespace qcomm::detail {

/// A tile's largest magnitude, then its codes. Rounding is done in fixed point, with 22 bits below
/// the code, so that no dither can carry a zero to the next level or a maximum past the last.
template <class T>
class BlockFormat {
  using F = Float<T>;
  static constexpr int fraction = 22;
  static constexpr int below_byte = fraction - 8;

  template <class Lanes>
  using Quads = Array<std::uint32_t, Lanes::width / 4>;

 public:
  using Value = T;
  static constexpr bool lossless = false;

  template <class Lanes>
  struct Coded {
    T scale;
    Share<Lanes, std::uint8_t> codes;
    Draws<Lanes> dither;
  };

  /// Without a dither to subtract, one code goes unused so that zero is a level.
  BlockFormat(int bits, bool dithered, bool subtractive, Random random)
      : random_{random},
        bits_{bits},
        reach_{((1 << bits) - (subtractive ? 1 : 2)) << (fraction - 1)},
        // Slightly large, so that the largest magnitude is sure to reach the last level.
        gain_{static_cast<T>(reach_) * (1 + 2 * F::power_of_two(-F::fraction_bits))},
        step_{static_cast<T>(1 << below_byte) / static_cast<T>(reach_)},
        dithered_{dithered},
        subtractive_{subtractive} {}

  [[nodiscard]] QCOMM_INLINE int bytes(int count) const {
    return static_cast<int>(sizeof(T)) + packed_bytes(count, bits_);
  }

#ifdef QCOMM_VECTORS
  [[nodiscard]] vectors::BlockForm vectors() const
    requires std::is_same_v<T, float>
  {
    static_assert(below_byte == vectors::BlockForm::below_byte);
    return {random_, bits_, reach_, gain_, step_, dithered_, subtractive_};
  }
#endif

  template <class Lanes>
  QCOMM_INLINE void quantize(const Lanes& lanes, Share<Lanes, T>& x, int rank, std::size_t tile,
                             Coded<Lanes>& coded) const {
    const auto largest = lanes.max(largest_magnitude(x));
    set_dither(lanes, dithered_, rank, tile, coded.dither);
    coded.scale = largest < F::infinity ? F::from_bits(largest) : F::nan();
    T scale = coded.scale;
    if (largest >= F::infinity || largest == 0) {
      fill(x, T{0});
      scale = 1;
    } else if (scale < F::power_of_two(-64)) {  // Its reciprocal could overflow.
      for (int i = 0; i < Lanes::width; ++i) x[i] *= F::power_of_two(F::bias - 1);
      scale *= F::power_of_two(F::bias - 1);
    }
    round_to_codes(x, gain_ / scale, coded);
    if (dithered_ && !subtractive_) set_dither(lanes, false, rank, tile, coded.dither);
  }

  template <class Lanes>
  QCOMM_INLINE void prepare_to_restore(const Lanes& lanes, int sender, std::size_t tile,
                                       Coded<Lanes>& coded) const {
    set_dither(lanes, subtractive_, sender, tile, coded.dither);
  }

  template <class Lanes>
  QCOMM_INLINE void restore(const Lanes& /*lanes*/, const Coded<Lanes>& coded,
                            Share<Lanes, T>& x) const {
    // The middle of the code's interval, less the dither, in 256ths of a level.
    const std::int32_t origin =
        reach_ + (255 << below_byte) + low_bits(coded.dither) - (1 << (fraction - 1));
    const T offset = static_cast<T>(origin) * F::power_of_two(-below_byte);
    each_fine_level(
        coded, [&](int i, T fine) QCOMM_LAMBDA { x[i] = (fine - offset) * step_ * coded.scale; });
    const auto scale = F::magnitude(coded.scale);
    if (scale == 0 || scale >= F::infinity) {
      fill(x, scale == 0 ? T{0} : F::nan());
    } else if (coded.scale > F::largest() / 2) {  // A dither reaches half a level past the scale.
      for (int i = 0; i < Lanes::width; ++i) x[i] = F::saturate(x[i]);
    }
  }

  template <class Lanes>
  QCOMM_INLINE void write(const Lanes& lanes, const Coded<Lanes>& coded, int count,
                          std::byte* to) const {
    lanes.store_once(to, coded.scale);
    pack(lanes, coded.codes, count, bits_, to + sizeof(T));
  }

  template <class Lanes>
  QCOMM_INLINE void read(const Lanes& lanes, const std::byte* from, int count,
                         Coded<Lanes>& coded) const {
    coded.scale = lanes.template load_once<T>(from);
    unpack(lanes, from + sizeof(T), count, bits_, coded.codes);
  }

 private:
  // The next two functions have a form for each kind of processor, with the same results. A CPU's
  // vectors hold the most values if they are narrow, and a GPU works on a quad's bytes as one word.

  template <class Lanes>
  QCOMM_INLINE void round_to_codes(const Share<Lanes, T>& x, T gain, Coded<Lanes>& coded) const {
    const std::int32_t low = low_bits(coded.dither);
    if constexpr (Lanes::is_device) {
      Quads<Lanes> quads;
      copy_words(quads, coded.dither.high);
      for (int q = 0; q < Lanes::width / 4; ++q) {
        // The code is the top byte of the result.
        const auto dithered = [&](int k, std::uint32_t dither) QCOMM_LAMBDA {
          const std::int32_t raised =
              static_cast<std::int32_t>(x[4 * q + k] * gain) + (low + reach_);
          return 4 * static_cast<std::uint32_t>(greater(lesser(raised, 2 * reach_), 0)) + dither;
        };
        const std::uint32_t high = quads[q];
        quads[q] = pick_bytes<0x5410>(pick_bytes<0x73>(dithered(0, pick_bytes<0x4044>(high, 0)),
                                                       dithered(1, pick_bytes<0x4144>(high, 0))),
                                      pick_bytes<0x73>(dithered(2, pick_bytes<0x4244>(high, 0)),
                                                       dithered(3, pick_bytes<0x4344>(high, 0))));
      }
      copy_words(coded.codes, quads);
    } else {
      const auto top = static_cast<std::int16_t>(reach_ >> below_byte);
      const auto bottom = static_cast<std::int16_t>(-top);
      for (int i = 0; i < Lanes::width; ++i) {
        const auto fixed = static_cast<std::int32_t>(x[i] * gain);
        const auto coarse = static_cast<std::int16_t>((fixed + low) >> below_byte);
        const std::int16_t level = lesser(greater(coarse, bottom), top);
        const auto shifted = static_cast<std::uint16_t>(level + top + coded.dither.high[i]);
        coded.codes[i] = static_cast<std::uint8_t>(shifted >> 8);
      }
    }
  }

  /// Calls `use(i, fine)`, where `fine` is 256 times the code plus the complement of its dither.
  template <class Lanes, class Use>
  static QCOMM_INLINE void each_fine_level(const Coded<Lanes>& coded, const Use& use) {
    if constexpr (Lanes::is_device) {
      Quads<Lanes> codes;
      Quads<Lanes> dither;
      copy_words(codes, coded.codes);
      copy_words(dither, coded.dither.high);
      // One instruction converts either half of a word.
      const auto number = [](std::uint32_t bits) QCOMM_LAMBDA {
        return static_cast<T>(static_cast<std::uint16_t>(bits));
      };
      for (int q = 0; q < Lanes::width / 4; ++q) {
        const std::uint32_t first = pick_bytes<0x5140>(~dither[q], codes[q]);
        const std::uint32_t second = pick_bytes<0x7362>(~dither[q], codes[q]);
        use(4 * q, number(first));
        use(4 * q + 1, number(first >> 16));
        use(4 * q + 2, number(second));
        use(4 * q + 3, number(second >> 16));
      }
    } else {
      for (int i = 0; i < Lanes::width; ++i) {
        const auto complement = static_cast<std::uint8_t>(~coded.dither.high[i]);
        use(i, static_cast<T>(static_cast<std::uint16_t>(coded.codes[i] << 8 | complement)));
      }
    }
  }

  template <class Lanes>
  static QCOMM_INLINE std::int32_t low_bits(const Draws<Lanes>& dither) {
    return static_cast<std::int32_t>(dither.low >> (24 - below_byte));
  }

  /// A random dither, or one half, which rounds to nearest and subtracts nothing.
  template <class Lanes>
  QCOMM_INLINE void set_dither(const Lanes& lanes, bool random, int rank, std::size_t tile,
                               Draws<Lanes>& dither) const {
    if (random) {
      draw(lanes, random_.fork(rank), tile, dither);
    } else {
      fill(dither.high, std::uint8_t{128});
      dither.low = 0;
    }
  }

  Random random_;
  int bits_;
  std::int32_t reach_;  // The scale, in fixed point.
  T gain_;
  T step_;
  bool dithered_;
  bool subtractive_;
};

}  // namespace qcomm::detail
