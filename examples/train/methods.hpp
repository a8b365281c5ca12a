#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "training.hpp"

namespace demo {

/// Averages the gradients of one training run.
struct Exchange {
  Average average;
  std::function<double()> bytes_sent;  ///< By this rank, so far.
};

/// A way to average gradients: a row of the demo's table.
struct Method {
  std::string name;                                                    ///< What --only takes.
  std::string title;                                                   ///< What the table shows.
  std::function<Exchange(MPI_Comm comm, std::uint64_t seed)> connect;  ///< Collective.
  bool bytes_are_estimated = false;
  bool averages_velocity = false;  ///< See `Recipe`.
};

/// Plain MPI_Allreduce, then qcomm with each compressor.
std::vector<Method> all_methods();

}  // namespace demo
