#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace qcomm::testing {

/// A time in which a rank does nothing.
struct Pause {
  int rank = 0;        ///< The rank that pauses.
  double from = 0;     ///< When the pause begins, in virtual seconds.
  double seconds = 0;  ///< How long it lasts.
};

/// A simulated network, with times in virtual seconds. Messages that must arrive do so in order;
/// for them a loss is a delay of 0.2 s, as under TCP.
struct Faults {
  std::uint64_t seed = 0;  ///< Seeds the random faults.
  double loss = 0;         ///< The share of packets that is lost.
  double burst = 1;        ///< The mean number of packets between two ranks that are lost in a row.
  double duplication = 0;  ///< The share of packets that arrives twice.
  double delay = 50e-6;    ///< The time that each packet takes to arrive.
  double jitter = 0;  ///< The most random delay that is added to a packet, which reorders them.
  std::vector<Pause> pauses{};      ///< The times in which ranks do nothing.
  double bytes_per_second = 125e6;  ///< The rate at which each rank can send.
  std::size_t packet_bytes = 1464;  ///< The size of the largest packet, from 576 up.
  std::size_t capacity = 256;       ///< Packets that can wait at a rank. More are lost.
  bool datagrams = true;            ///< If false, it is like MPI: all messages must arrive.
  double timeout = 60;  ///< How long to wait for a silent peer before `Timeout` is thrown.
  /// If given, it sees each packet that may be lost, and may change it, or return false to drop it.
  std::function<bool(int from, int to, std::vector<std::byte>& packet)> filter{};
};

}  // namespace qcomm::testing
