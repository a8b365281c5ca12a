#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/tile.hpp>
#include <qcomm/detail/exec/tiles/cast_vectors.hpp>
#include <type_traits>

namespace qcomm::detail {

template <class T>
struct Identity {
  using Code = T;
  static constexpr bool lossless = true;
  static QCOMM_INLINE T narrow(T x) { return x; }
  static QCOMM_INLINE T widen(T code) { return code; }
};

/// IEEE binary16, rounded to nearest even, in integer steps that every backend does alike.
struct Binary16 {
  using Code = std::uint16_t;
  using F = Float<float>;
  static constexpr bool lossless = false;
  static constexpr std::int32_t rebias = (127 - 15) << 23;
  static constexpr std::int32_t half = 126 << 23;  // 0.5, whose last bit is worth 2^-24.

  static QCOMM_INLINE Code narrow(float x) {
    const std::int32_t magnitude = F::magnitude(x);
    const std::int32_t capped = lesser(magnitude, (127 + 16) << 23);
    const std::int32_t normal = (capped - rebias + 0xfff + (capped >> 13 & 1)) >> 13;
    const std::int32_t subnormal = bit_copy<std::int32_t>(F::from_bits(capped) + 0.5F) - half;
    const std::int32_t number = select(capped < (127 - 14) << 23, subnormal, normal);
    const std::int32_t sign = bit_copy<std::int32_t>(x) >> 16 & 0x8000;
    return static_cast<Code>(select(magnitude > F::infinity, 0x7e00, number | sign));
  }

  static QCOMM_INLINE float widen(Code code) {
    const std::int32_t magnitude = code & 0x7fff;
    const std::int32_t normal = (magnitude << 13) + select(magnitude >= 0x7c00, 2 * rebias, rebias);
    const auto subnormal = bit_copy<std::int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const auto bits = static_cast<std::uint32_t>(select(magnitude < 0x400, subnormal, normal));
    return bit_copy<float>(bits | (code & 0x8000U) << 16);
  }
};

/// The top half of a float, rounded to nearest even. A finite float stays finite.
struct BrainFloat16 {
  using Code = std::uint16_t;
  using F = Float<float>;
  static constexpr bool lossless = false;

  static QCOMM_INLINE Code narrow(float x) {
    const std::int32_t magnitude = F::magnitude(x);
    const std::int32_t capped = lesser(magnitude, 0x7f7f0000);
    const std::int32_t rounded = (capped + 0x7fff + (capped >> 16 & 1)) >> 16;
    const std::int32_t number = select(magnitude == F::infinity, 0x7f80, rounded);
    const std::int32_t sign = bit_copy<std::int32_t>(x) >> 16 & 0x8000;
    return static_cast<Code>(select(magnitude > F::infinity, 0x7fc0, number | sign));
  }

  static QCOMM_INLINE float widen(Code code) { return bit_copy<float>(std::uint32_t{code} << 16); }
};

/// IEEE binary32, for doubles. Processors differ in what they make of a NaN, so there is only one.
struct Binary32 {
  using Code = float;
  static constexpr bool lossless = false;

  static QCOMM_INLINE float narrow(float x) {
    using F = Float<float>;
    return F::from_bits(
        select(F::magnitude(x) > F::infinity, 0x7fc00000, bit_copy<std::int32_t>(x)));
  }
  static QCOMM_INLINE float widen(float code) { return code; }
};

/// Each value on its own, converted by `Cast`. Doubles reach the 16-bit formats through float.
template <class T, class Cast>
struct CastFormat {
  using Value = T;
  using Code = typename Cast::Code;
  using Wide = decltype(Cast::widen(Code{}));
  static constexpr bool lossless = Cast::lossless;
  static constexpr bool elementwise = true;

  template <class Lanes>
  using Coded = Share<Lanes, Code>;

  static QCOMM_INLINE int bytes(int count) { return count * static_cast<int>(sizeof(Code)); }

#ifdef QCOMM_VECTORS
  static auto vectors()
    requires std::is_same_v<T, float>
  {
    if constexpr (std::is_same_v<Cast, Binary16>) {
      return vectors::Binary16Form{};
    } else if constexpr (std::is_same_v<Cast, BrainFloat16>) {
      return vectors::BrainFloat16Form{};
    } else {
      static_assert(std::is_same_v<Code, float>);
      return vectors::PlainForm{};
    }
  }
#endif

  template <class Lanes>
  static QCOMM_INLINE void quantize(const Lanes& /*lanes*/, const Share<Lanes, T>& x, int /*rank*/,
                                    std::size_t /*tile*/, Coded<Lanes>& coded) {
    for (int i = 0; i < Lanes::width; ++i) coded[i] = Cast::narrow(static_cast<Wide>(x[i]));
  }

  template <class Lanes>
  static QCOMM_INLINE void prepare_to_restore(const Lanes& /*lanes*/, int /*sender*/,
                                              std::size_t /*tile*/, Coded<Lanes>& /*coded*/) {}

  template <class Lanes>
  static QCOMM_INLINE void restore(const Lanes& /*lanes*/, const Coded<Lanes>& coded,
                                   Share<Lanes, T>& x) {
    for (int i = 0; i < Lanes::width; ++i) x[i] = static_cast<T>(Cast::widen(coded[i]));
  }

  template <class Lanes>
  static QCOMM_INLINE void write(const Lanes& lanes, const Coded<Lanes>& coded, int count,
                                 std::byte* to) {
    lanes.store(to, count, coded);
  }

  template <class Lanes>
  static QCOMM_INLINE void read(const Lanes& lanes, const std::byte* from, int count,
                                Coded<Lanes>& coded) {
    lanes.load(from, count, coded);
  }
};

}  // namespace qcomm::detail
