#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/exec/checksum.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace bench {

/// Nearly Gaussian. Made of whole numbers, so that every machine has the same bits.
inline std::vector<float> portable_input(int rank, std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t bits = qcomm::Random{1}.fork(rank).bits(i);
    int sum = 0;
    for (int part = 0; part < 4; ++part)
      sum += static_cast<int>(bits >> 16 * part & 0xffff) - 0x8000;
    values[i] = static_cast<float>(sum) * 0x1p-15F;
  }
  return values;
}

template <class X>
std::string checksum_of(const std::vector<X>& values) {
  std::string digits(8, '0');
  std::uint64_t sum = qcomm::detail::checksum(std::as_bytes(std::span{values}));
  for (char& digit : digits) digit = "0123456789abcdef"[std::exchange(sum, sum / 16) % 16];
  return digits;
}

inline auto view_of(std::vector<float>& values) {
  return Kokkos::View<float*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>(values.data(),
                                                                          values.size());
}

}  // namespace bench
