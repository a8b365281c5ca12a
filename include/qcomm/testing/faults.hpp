#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace qcomm::testing {

/// A time in which a rank does nothing.
struct Pause {
  int rank = 0;
  double from = 0;
  double seconds = 0;
};

/// A simulated network, with times in virtual seconds. Messages that must arrive do so in order;
/// for them a loss is a delay of 0.2 s, as under TCP.
struct Faults {
  std::uint64_t seed = 0;
  double loss = 0;         ///< The share of packets that is lost,
  double burst = 1;        ///< in runs of this mean length between two ranks.
  double duplication = 0;  ///< The share that arrives twice.
  double delay = 50e-6;
  double jitter = 0;  ///< Up to so much more delay for each packet, which reorders them.
  std::vector<Pause> pauses{};
  double bytes_per_second = 125e6;  ///< That each rank can send.
  std::size_t packet_bytes = 1464;
  std::size_t capacity = 256;  ///< Packets that can wait at a rank. More are lost.
  bool datagrams = true;       ///< If false, it is like MPI: all messages must arrive.
  double timeout = 60;
  /// Sees each packet that may be lost, and may change it. False drops it.
  std::function<bool(int from, int to, std::vector<std::byte>& packet)> filter{};
};

}  // namespace qcomm::testing
