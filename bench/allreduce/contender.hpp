#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace bench {

/// What a qcomm stack says of itself on this rank.
struct Usage {
  double wire_bytes;  // Since construction.
  double scratch_bytes;
};

/// One way to sum floats over MPI_COMM_WORLD. Making one is collective.
struct Contender {
  std::string name;
  /// `values` starts as a copy of `input` and ends as the sum, so that a contender may work in
  /// place or out of place.
  std::function<void(std::span<const float> input, std::span<float> values)> sum;
  /// Empty but for qcomm's stacks.
  std::function<Usage()> usage = nullptr;
  std::string description = {};
};

/// Call before MPI_Init, so that mpi_contenders can choose Open MPI's algorithm.
void allow_mpi_algorithm_choice();

/// MPI_Allreduce in place and out of place, with its default algorithm and with its ring.
std::vector<Contender> mpi_contenders();

/// Gloo's ring over TCP on the given network interface. Defined if BENCH_HAS_GLOO is.
Contender gloo_contender(const std::string& interface);

/// The qcomm stack of the given name. `message_bytes` is MpiTransport's setting.
Contender stack_contender(const std::string& name, std::size_t message_bytes);

/// Sums `values` in place with the named stack, over a thread for each vector.
void sum_over_threads(const std::string& name, std::vector<std::vector<float>>& values);

}  // namespace bench
