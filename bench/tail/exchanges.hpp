#pragma once

#include <functional>
#include <qcomm/collectives/options.hpp>
#include <span>
#include <string>
#include <vector>

namespace bench {

/// One way to sum floats in place over MPI_COMM_WORLD.
struct Exchange {
  std::string name;
  std::function<qcomm::Outcome(std::span<float>)> sum;
  std::function<void()> close = [] {};
};

/// MPI_Allreduce with its default algorithm, and with its ring.
std::vector<Exchange> mpi_exchanges();

/// `Deadline` over UDP with its default settings, uncompressed or at 8 bits.
Exchange deadline_exchange(bool compresses);

}  // namespace bench
