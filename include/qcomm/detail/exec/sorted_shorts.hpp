#pragma once

#include <cstdint>
#include <cstring>
#include <qcomm/detail/exec/vectors.hpp>

namespace qcomm::detail {

/// How many of 16 falling numbers are above `x`. Compilers would add up the comparisons, which
/// takes several times as long as finding the first that fails.
QCOMM_INLINE int count_above(const std::int16_t* falling, std::int16_t x) {
#ifdef QCOMM_VECTORS
  using Eight = std::int16_t __attribute__((vector_size(16)));
  using Flags = char __attribute__((vector_size(16)));
  Eight low;
  Eight high;
  std::memcpy(&low, falling, sizeof low);
  std::memcpy(&high, falling + 8, sizeof high);
  const auto above = __builtin_bit_cast(Flags, __builtin_ia32_packsswb128(low > x, high > x));
  return __builtin_ctz(~static_cast<unsigned>(__builtin_ia32_pmovmskb128(above)));
#else
  int count = 0;
  for (int i = 0; i < 16; ++i) count += int{falling[i] > x};
  return count;
#endif
}

}  // namespace qcomm::detail
