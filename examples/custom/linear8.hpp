#pragma once

#include <Kokkos_Core.hpp>

namespace custom {

/// 8 bits a value, rounded at random to one of 255 even levels. Use it as
/// `qcomm::Custom{Linear8{}}`.
struct Linear8 {
  static constexpr const char* name = "Linear8";
  static constexpr int bits = 8;
  static constexpr bool unbiased = true;

  KOKKOS_INLINE_FUNCTION int encode(float x, float draw) const {
    // Whole numbers are added, since a product plus a float may be fused on only some processors.
    const int fine = static_cast<int>(x * (127 * 65536.0F)) + static_cast<int>(draw * 65536.0F);
    return (fine + 127 * 65536) >> 16;
  }

  KOKKOS_INLINE_FUNCTION float decode(int code) const {
    return static_cast<float>(code - 127) * (1.0F / 127);
  }
};

}  // namespace custom
