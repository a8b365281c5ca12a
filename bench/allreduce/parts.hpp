#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bench {

struct Settings {
  std::vector<std::string> stacks;
  std::vector<std::size_t> sizes;  // In bytes.
  std::string link;                // "shm", or the rate that the hosts' links are shaped to.
  std::optional<double> link_bytes_per_second;
  std::string gloo_interface;
  std::size_t message_bytes;
  double seconds;  // The time to spend sampling one row.
  std::string figures_file;
};

/// Time, error and traffic of each stack at each size, beside MPI_Allreduce.
void run_sweep(const Settings& settings);

/// Time, scratch and resident memory of one stack at one size. It needs a fresh process, whose
/// allocator holds no freed memory for the stack to reuse unseen.
void run_memory(const Settings& settings);

/// What one reducer or one way of calling costs beside the buffer. The case is named in `stacks`,
/// and needs a fresh process too.
void run_footprint(const Settings& settings);

/// The error of each stack over 64 threads that act as ranks.
void run_many_ranks(const Settings& settings);

/// The time of each reducer on up to 1,024 simulated ranks, and the time to construct it.
void run_reducers(const Settings& settings);

}  // namespace bench
