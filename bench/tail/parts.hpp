#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/transports/udp.hpp>
#include <string>

namespace bench {

struct TailSettings {
  std::string name;  ///< Of the network's condition.
  bool competes = false;
  double seconds = 0;  ///< The most for one contender's rounds.
  std::size_t epochs = 0;
  std::string data;  ///< A folder like Fashion-MNIST's, or empty.
  std::string figures_file;
};

/// Between the hosts of bench/hosts.
inline const qcomm::UdpOptions wire{.interface = "wire0"};

/// The times of calls on 1 MiB, beside MPI_Allreduce.
void run_latency(const TailSettings& settings);

/// The time to the demo network's accuracy, beside MPI_Allreduce.
void run_training(const TailSettings& settings);

/// The rate of the transport beside that of TCP, and of an allreduce on each.
void run_throughput(const TailSettings& settings);

/// What lost packets do to the result, on a simulated network.
void run_errors(const TailSettings& settings);

}  // namespace bench
