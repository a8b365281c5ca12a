#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/detail/exec/tiles/vector_kernels.hpp>

// `CastFormat` for finite floats, in explicit vectors.

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

struct CastForm : NoDraws {
  /// Memory limits these kernels, and is faster if their reads and writes alternate often.
  static constexpr int tiles_at_once = 1;

  static bool can_decode(const std::byte* /*bytes*/) { return true; }
  static bool can_encode(std::int32_t largest) { return largest < Float<float>::infinity; }
  static float gain(float /*largest*/) { return 1; }
};

/// Floats as they are.
struct PlainForm : CastForm {
  template <class Use>
  static QCOMM_VECTOR_INLINE void decode(const std::byte* bytes, Draws /*draws*/, const Use& use) {
    for (int i = 0; i < in_tile; ++i) use(i, load(bytes, i));
  }

  static QCOMM_VECTOR_INLINE void encode(const float* values, float /*largest*/, float /*gain*/,
                                         Draws /*draws*/, std::byte* bytes, float* restored) {
    for (int i = 0; i < in_tile; ++i) store(bytes, i, load(values, i));
    for (int i = 0; restored != nullptr && i < in_tile; ++i) store(restored, i, load(values, i));
  }
};

struct Binary16Form : CastForm {
  /// The processor would change the bits of some NaNs.
  static QCOMM_VECTOR_INLINE bool can_decode(const std::byte* bytes) {
    Shorts largest{};
    for (int i = 0; i < in_tile / 2; ++i)
      largest = larger(largest, load<Shorts>(bytes, i) & 0x7fff);
    return top_bits(as<Ints>(largest > 0x7c00) != 0) == 0;
  }

  template <class Use>
  static QCOMM_VECTOR_INLINE void decode(const std::byte* bytes, Draws /*draws*/, const Use& use) {
    for (int i = 0; i < in_tile; ++i) {
      EightShorts codes;
      std::memcpy(&codes, bytes + std::ptrdiff_t{16} * i, sizeof codes);
      use(i, from_binary16(codes));
    }
  }

  static QCOMM_VECTOR_INLINE void encode(const float* values, float /*largest*/, float /*gain*/,
                                         Draws /*draws*/, std::byte* bytes, float* restored) {
    for (int i = 0; i < in_tile; ++i) {
      const EightShorts codes = to_binary16(load(values, i));
      std::memcpy(bytes + std::ptrdiff_t{16} * i, &codes, sizeof codes);
      if (restored != nullptr) store(restored, i, from_binary16(codes));
    }
  }
};

struct BrainFloat16Form : CastForm {
  /// Larger values could round to Inf.
  static bool can_encode(std::int32_t largest) { return largest <= 0x7f7f0000; }

  template <class Use>
  static QCOMM_VECTOR_INLINE void decode(const std::byte* bytes, Draws /*draws*/, const Use& use) {
    for (int i = 0; i < in_tile / 2; ++i) {
      const auto codes = as<Shorts>(swap_middle(load<Bytes>(bytes, i)));
      use(2 * i, as<Floats>(as<Words>(widen<0>(codes)) << 16));
      use(2 * i + 1, as<Floats>(as<Words>(widen<1>(codes)) << 16));
    }
  }

  static QCOMM_VECTOR_INLINE void encode(const float* values, float /*largest*/, float /*gain*/,
                                         Draws draws, std::byte* bytes, float* restored) {
    for (int i = 0; i < in_tile / 2; ++i)
      store(bytes, i,
            swap_middle(as<Bytes>(narrow(round(values, 2 * i), round(values, 2 * i + 1)))));
    if (restored != nullptr) decode(bytes, draws, Store{restored});
  }

 private:
  static QCOMM_VECTOR_INLINE Ints round(const float* values, int index) {
    const auto bits = load<Words>(values, index);
    return as<Ints>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
};

}  // namespace qcomm::detail::vectors

#endif
