#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/tiles/packing.hpp>
#include <qcomm/detail/exec/tiles/vector_kernels.hpp>

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

/// The scales for which the formats below need no special care.
inline bool is_usual_scale(std::int32_t bits) {
  return bits == 0 ||
         (bits >= (Float<float>::bias - 64) << 23 && bits < (2 * Float<float>::bias - 8) << 23);
}

/// Decodes a tile whose scale is zero, and returns whether it is.
template <class Use>
QCOMM_VECTOR_INLINE bool decode_zeros(const std::byte* bytes, const Use& use) {
  if (HostLanes::load_once<std::int32_t>(bytes) != 0) return false;
  for (int i = 0; i < in_tile; ++i) use(i, Floats{});
  return true;
}

/// `BlockFormat` for floats. A vector of bytes holds the codes or the dither of 32 values. Its
/// quads lie in the order 0, 2, 4, 6, 1, 3, 5, 7, in which `narrow` leaves them and `widen` takes
/// them.
struct BlockForm {
  static constexpr int tiles_at_once = batch;
  static constexpr int below_byte = 14;
  static constexpr int groups = tile_size / 32;

  struct Draws {
    Array<Bytes, groups> high;
    std::int32_t low;
  };

  Random random;
  int bits;
  std::int32_t reach;
  float full_gain;
  float step;
  bool dithered;
  bool subtractive;

  static bool can_decode(const std::byte* bytes) {
    return is_usual_scale(HostLanes::load_once<std::int32_t>(bytes));
  }

  static bool can_encode(std::int32_t largest) { return is_usual_scale(largest); }
  [[nodiscard]] float gain(float largest) const { return largest == 0 ? 0 : full_gain / largest; }

  /// The dither that the general `draw` gives.
  QCOMM_VECTOR_INLINE void draw(int sender, std::size_t tile, bool encodes, Draws& draws) const {
    if (!(encodes ? dithered : subtractive)) return set_halves(draws);
    const std::uint64_t key = random.fork(sender).bits(tile);
    for (int g = 0; g < groups; ++g) {
      const Words quads = Words{0, 2, 4, 6, 1, 3, 5, 7} + static_cast<std::uint32_t>(8 * g);
      Words words = static_cast<std::uint32_t>(key) + quads * random_word_step;
      words = (words ^ (words >> 16)) * random_word_first;
      words = (words ^ (words >> 15)) * random_word_second;
      draws.high[g] = as<Bytes>(words ^ (words >> 15));
    }
    draws.low = static_cast<std::int32_t>(key >> (64 - below_byte));
  }

  template <class Use>
  QCOMM_VECTOR_INLINE void decode(const std::byte* bytes, const Draws& dither,
                                  const Use& use) const {
    if (decode_zeros(bytes, use)) return;
    const std::byte* codes = bytes + sizeof(float);
    Array<std::uint8_t, tile_size> unpacked;
    if (bits == 4) unpack_nibbles(codes, unpacked.at);
    if (bits == 2) unpack(HostLanes{}, codes, tile_size, 2, unpacked);
    if (bits != 8) codes = reinterpret_cast<const std::byte*>(unpacked.at);
    const auto scale = HostLanes::load_once<float>(bytes);
    for (int g = 0; g < groups; ++g) {
      const auto quads = load<Words>(codes, g);
      restore(g, as<Bytes>(__builtin_shufflevector(quads, quads, 0, 2, 4, 6, 1, 3, 5, 7)), dither,
              scale, use);
    }
  }

  QCOMM_VECTOR_INLINE void encode(const float* values, float largest, float gain, Draws& dither,
                                  std::byte* bytes, float* restored) const {
    Array<Bytes, groups> codes;
    for (int g = 0; g < groups; ++g) {
      codes[g] = narrow(round<0>(values, g, gain, dither), round<1>(values, g, gain, dither));
    }
    HostLanes::store_once(bytes, largest);
    Array<std::uint8_t, tile_size> unpacked;
    void* const to = bits == 8 ? static_cast<void*>(bytes + sizeof(float)) : unpacked.at;
    for (int g = 0; g < groups; ++g) {
      const auto quads = as<Words>(codes[g]);
      store(to, g, __builtin_shufflevector(quads, quads, 0, 4, 1, 5, 2, 6, 3, 7));
    }
    if (restored != nullptr && !decode_zeros(bytes, Store{restored})) {
      if (!subtractive) set_halves(dither);
      for (int g = 0; g < groups; ++g) restore(g, codes[g], dither, largest, Store{restored});
    }
    if (bits == 4) pack_nibbles(unpacked.at, bytes + sizeof(float));
    if (bits == 2) pack(HostLanes{}, unpacked, tile_size, 2, bytes + sizeof(float));
  }

 private:
  static QCOMM_VECTOR_INLINE void set_halves(Draws& draws) {
    for (int g = 0; g < groups; ++g) draws.high[g] = Bytes{} + 128;
    draws.low = 0;
  }

  static QCOMM_VECTOR_INLINE void pack_nibbles(const std::uint8_t* codes, std::byte* to) {
    for (int i = 0; i < groups / 2; ++i) {
      const auto first = load<Shorts>(codes, 2 * i);
      const auto second = load<Shorts>(codes, 2 * i + 1);
      store(to, i, swap_middle(narrow((first | first >> 4) & 0xff, (second | second >> 4) & 0xff)));
    }
  }

  static QCOMM_VECTOR_INLINE void unpack_nibbles(const std::byte* from, std::uint8_t* codes) {
    for (int i = 0; i < groups / 2; ++i) {
      const Bytes pairs = swap_middle(load<Bytes>(from, i));
      const Bytes high = as<Bytes>(as<Shorts>(pairs) >> 4) & 15;
      store(codes, 2 * i, widen<0>(pairs & 15, high));
      store(codes, 2 * i + 1, widen<1>(pairs & 15, high));
    }
  }

  /// The codes of the first or the second 16 values of a group.
  template <int Part>
  QCOMM_VECTOR_INLINE Shorts round(const float* values, int g, float gain,
                                   const Draws& dither) const {
    const Ints first = __builtin_convertvector(load(values, 4 * g + 2 * Part) * gain, Ints);
    const Ints second = __builtin_convertvector(load(values, 4 * g + 2 * Part + 1) * gain, Ints);
    const std::int32_t raise = dither.low + reach;
    const Shorts levels = narrow((first + raise) >> below_byte, (second + raise) >> below_byte);
    const Shorts top = Shorts{} + static_cast<std::uint16_t>(2 * reach >> below_byte);
    return (smaller(levels, top) + widen<Part>(dither.high[g], Bytes{})) >> 8;
  }

  template <class Use>
  QCOMM_VECTOR_INLINE void restore(int g, Bytes codes, const Draws& dither, float scale,
                                   const Use& use) const {
    const std::int32_t origin = reach + (255 << below_byte) + dither.low - (128 << below_byte);
    const float offset = static_cast<float>(origin) * Float<float>::power_of_two(-below_byte);
    const Shorts first = widen<0>(~dither.high[g], codes);
    const Shorts second = widen<1>(~dither.high[g], codes);
    const Array<Ints, 4> fine{
        {widen<0>(first), widen<1>(first), widen<0>(second), widen<1>(second)}};
    for (int i = 0; i < 4; ++i)
      use(4 * g + i, (__builtin_convertvector(fine[i], Floats) - offset) * step * scale);
  }
};

/// The `RuleFormat` of `Signs`, for floats.
struct SignForm : NoDraws {
  static constexpr int tiles_at_once = batch;

  static bool can_decode(const std::byte* bytes) { return BlockForm::can_decode(bytes); }
  static bool can_encode(std::int32_t largest) { return is_usual_scale(largest); }
  static float gain(float largest) { return largest == 0 ? 0 : 1 / largest; }

  template <class Use>
  static QCOMM_VECTOR_INLINE void decode(const std::byte* bytes, Draws /*draws*/, const Use& use) {
    if (decode_zeros(bytes, use)) return;
    const auto scale = HostLanes::load_once<std::uint32_t>(bytes);
    for (int w = 0; w < tile_size / 32; ++w) {
      const Words word =
          Words{} + HostLanes::load_once<std::uint32_t>(bytes + std::ptrdiff_t{4} * (1 + w));
      for (int i = 0; i < 4; ++i) {
        const Words shifts =
            Words{31, 30, 29, 28, 27, 26, 25, 24} - static_cast<std::uint32_t>(8 * i);
        use(4 * w + i, as<Floats>((word << shifts & 0x80000000U) | scale));
      }
    }
  }

  static QCOMM_VECTOR_INLINE void encode(const float* values, float largest, float gain,
                                         Draws draws, std::byte* bytes, float* restored) {
    Ints total{};
    for (int w = 0; w < tile_size / 32; ++w) {
      std::uint32_t word = 0;
      for (int i = 0; i < 4; ++i) {
        const Floats unit = load(values, 4 * w + i) * gain;
        word |= std::uint32_t{top_bits(unit < 0)} << 8 * i;
        total += __builtin_convertvector(as<Floats>(magnitudes(unit)) * 0x1p23F, Ints);
      }
      HostLanes::store_once(bytes + std::ptrdiff_t{4} * (1 + w), word);
    }
    HostLanes::store_once(bytes, largest * (static_cast<float>(sum_of(total)) * 0x1p-30F));
    if (restored != nullptr) decode(bytes, draws, Store{restored});
  }
};

}  // namespace qcomm::detail::vectors

#endif
