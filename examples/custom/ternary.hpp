#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <qcomm/core/random.hpp>

namespace custom {

/// A rule for whole blocks: each value becomes -1, 0 or 1 at random, and five of those fit a byte.
struct Ternary {
  static constexpr const char* name = "Ternary";
  static constexpr int block = 100;
  static constexpr bool unbiased = true;

  struct Code {
    std::uint8_t digits[block / 5];
  };

  KOKKOS_INLINE_FUNCTION Code encode(const float* x, qcomm::Random random) const {
    Code code{};
    for (int i = block - 1; i >= 0; --i) {
      const float draw = random.uniform(static_cast<std::uint64_t>(i));
      const int digit = 1 + int{draw < x[i]} - int{draw < -x[i]};
      code.digits[i / 5] = static_cast<std::uint8_t>(code.digits[i / 5] * 3 + digit);
    }
    return code;
  }

  KOKKOS_INLINE_FUNCTION void decode(Code code, float* x) const {
    for (int i = 0; i < block; ++i) {
      x[i] = static_cast<float>(code.digits[i / 5] % 3 - 1);
      code.digits[i / 5] /= 3;
    }
  }
};

}  // namespace custom
