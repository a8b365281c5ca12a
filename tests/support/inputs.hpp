#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace qcomm::test {

/// A buffer for each rank.
template <class T>
using Buffers = std::vector<std::vector<T>>;

/// Standard normal values, all below 6 in magnitude. The same with every standard library.
std::vector<double> gaussian_values(std::size_t count, std::uint64_t seed);

/// `value(rank, index)` for every place.
template <class T, class Function>
Buffers<T> tabulate(int ranks, std::size_t count, const Function& value) {
  Buffers<T> buffers;
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<T>& buffer = buffers.emplace_back(count);
    for (std::size_t i = 0; i < count; ++i) buffer[i] = static_cast<T>(value(rank, i));
  }
  return buffers;
}

template <class T>
Buffers<T> constant(int ranks, std::size_t count, T value) {
  return Buffers<T>(static_cast<std::size_t>(ranks), std::vector<T>(count, value));
}

/// Independent normal values with the given deviation.
template <class T>
Buffers<T> gaussian(int ranks, std::size_t count, double deviation = 1, std::uint64_t seed = 1) {
  const std::vector<double> all = gaussian_values(static_cast<std::size_t>(ranks) * count, seed);
  return tabulate<T>(ranks, count, [&](int rank, std::size_t i) {
    return deviation * all[static_cast<std::size_t>(rank) * count + i];
  });
}

/// Like gradients: a normal signal that all ranks share, and a little noise of each one's own. Sums
/// do not cancel, so that a bound on the error is small beside the result.
template <class T>
Buffers<T> gradients(int ranks, std::size_t count, std::uint64_t seed = 1) {
  const std::vector<double> signal = gaussian_values(count, ~seed);
  const Buffers<double> noise = gaussian<double>(ranks, count, 0.3, seed);
  return tabulate<T>(ranks, count, [&](int rank, std::size_t i) {
    return signal[i] + noise[static_cast<std::size_t>(rank)][i];
  });
}

/// Unlike `==`, tells the zeros apart and finds a NaN equal to itself.
template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

}  // namespace qcomm::test
