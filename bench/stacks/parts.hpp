#pragma once

#include <cstddef>
#include <string>

namespace bench {

struct StackSettings {
  std::string link;
  std::size_t bytes = 0;     ///< Of a buffer that crosses it.
  std::string figures_file;  ///< Empty on all ranks but the first.
};

/// Hadamard's error on heavy tails, over threads.
void run_hadamard_error(const StackSettings& settings);
/// Its time beside MPI_Allreduce.
void run_hadamard_speed(const StackSettings& settings);
/// The example's rule beside the built-in codec.
void run_custom(const StackSettings& settings);
/// LowRank's products beside sgemm.
void run_products(const StackSettings& settings);
/// A step that overlaps its exchange beside one that blocks, at MPI's present level of threading.
void run_overlap(const StackSettings& settings);
/// Error and peers of many ranks, over threads.
void run_hierarchical(const StackSettings& settings);

}  // namespace bench
