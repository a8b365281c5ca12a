#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "allreduce/contender.hpp"

namespace bench {

/// Ranks as threads. A sum is in place, and returns the most ranks that any one rank sent to or
/// received from.
class ThreadRanks {
 public:
  explicit ThreadRanks(std::span<std::vector<float>> values) : values_(values) {}

  [[nodiscard]] std::size_t sum_flat(int bits) const;
  [[nodiscard]] std::size_t sum_rotated(int bits) const;
  [[nodiscard]] std::size_t sum_in_groups(int bits, int group_size) const;
  [[nodiscard]] std::size_t sum_in_exact_groups(int bits, int group_size) const;

 private:
  std::span<std::vector<float>> values_;
};

/// Hadamard over a BlockQuantizer, on MPI_COMM_WORLD.
Contender rotated_contender(int bits);

/// The BlockQuantizer alone.
Contender unrotated_contender(int bits);

/// Work that calls `progress` now and then.
using Computation = std::function<void(const std::function<void()>& progress)>;

/// A BlockQuantizer's sum on MPI_COMM_WORLD, by a blocking call or by one that is started.
struct Overlapper {
  std::function<void(std::span<float> values)> sum;
  std::function<void(std::span<float> values, const Computation& computation)> sum_during;
};

Overlapper make_overlapper(int bits, bool borrows);

}  // namespace bench
