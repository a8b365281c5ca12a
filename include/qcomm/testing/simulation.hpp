#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/testing/detail/network.hpp>
#include <string>
#include <thread>
#include <vector>

namespace qcomm::testing {

/// The transport of one rank in `simulate`, for any reducer. Computation takes no virtual time, so
/// call `sleep` to model it.
class SimulatedTransport {
 public:
  /// Only `simulate` needs to construct one.
  SimulatedTransport(detail::Network& network, int rank) : network_{&network}, rank_{rank} {}

  [[nodiscard]] int rank() const { return rank_; }             ///< Returns this rank.
  [[nodiscard]] int size() const { return network_->size(); }  ///< Returns the number of ranks.

  /// Returns its name and the number of ranks.
  [[nodiscard]] std::string describe() const {
    return qcomm::detail::text("SimulatedTransport(ranks=", size(), ")");
  }

  /// Returns the virtual time in seconds.
  [[nodiscard]] double now() const { return network_->time.now(); }
  /// Lets the other ranks run until this many virtual seconds have passed.
  void sleep(double seconds) const { network_->time.sleep_until(rank_, now() + seconds); }

  /// The most packets that have been on their way to one of this rank's ports at a time.
  [[nodiscard]] std::size_t most_waiting() const { return network_->most_waiting(rank_); }

  [[nodiscard]] bool receives_up_to() const { return true; }  ///< It honours `Receive::size`.

  /// Returns the bytes that a rank can send in one round trip, as `Faults` gives them.
  [[nodiscard]] std::size_t bandwidth_delay_product() const {
    const Faults& faults = network_->faults;
    const double round_trip = 2 * (faults.delay + faults.jitter);
    return round_trip == 0
               ? 0
               : static_cast<std::size_t>(std::min(round_trip * faults.bytes_per_second, 1e9));
  }

  /// Opens a `Port`, which loses packets only if both `may_lose` and `Faults::datagrams` are true.
  std::unique_ptr<Port> open_port(Stats& /*stats*/, bool may_lose) {
    return std::make_unique<detail::SimulatedPort>(*network_, rank_,
                                                   may_lose && network_->faults.datagrams);
  }

  /// Starts a batch of messages, all of which will arrive. See `HostTransport`.
  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    for (const Send& send : sends) {
      network_->send(rank_, send.peer, rank_, {send.bytes.begin(), send.bytes.end()}, true);
    }
    batches_.emplace_back(receives.begin(), receives.end());
  }

  /// Completes the oldest batch, which must exist. It throws `Timeout` if a peer stays silent, and
  /// `TransportError` if a message has another size than was posted.
  void wait() {
    const qcomm::detail::Seconds timeout{network_->faults.timeout};
    for (const Receive& receive : batches_.at(0)) {
      const auto datagram = network_->receive(rank_, receive.peer, now() + timeout.count());
      const auto peer = [&] { return qcomm::detail::text("rank ", receive.peer); };
      if (!datagram) throw qcomm::detail::timed_out(rank_, timeout, peer());
      const std::size_t size = datagram->bytes.size();
      if (receive.size != nullptr ? size > receive.bytes.size() : size != receive.bytes.size()) {
        throw TransportError(peer() + " sent a message of another size");
      }
      if (receive.size != nullptr) *receive.size = size;
      std::ranges::copy(datagram->bytes, receive.bytes.begin());
    }
    batches_.pop_front();
  }

 private:
  detail::Network* network_;
  int rank_;
  std::deque<std::vector<Receive>> batches_;
};

/// Calls `body` for each rank on a virtual clock, and throws the earliest exception of any. One
/// rank runs at a time, so the same faults give the same run, and bodies may share variables
/// without a lock. They must wait for each other only through the transport, and must not use the
/// `start_` calls. It throws `InvalidArgument` if `ranks` is below 1 or a member of `faults` is out
/// of range.
inline void simulate(int ranks, const Faults& faults,
                     const std::function<void(SimulatedTransport&)>& body) {
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  if (ranks < 1 || !is_share(faults.loss) || !is_share(faults.duplication) ||
      !(faults.burst >= 1) ||
      !(faults.delay >= 0 && faults.jitter >= 0 && faults.bytes_per_second > 0) ||
      !(faults.timeout > 0 && faults.timeout < HUGE_VAL) ||
      faults.packet_bytes < qcomm::detail::least_packet_bytes || faults.capacity == 0) {
    throw InvalidArgument(
        "simulate needs a rank, shares from 0 to 1, a burst of 1 or more, no negative time, a "
        "finite "
        "timeout, and room for packets of 576 bytes");
  }
  qcomm::detail::require_kokkos();
  detail::Network network{ranks, faults};
  std::exception_ptr earliest;
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      network.time.enter(rank);
      try {
        SimulatedTransport transport{network, rank};
        body(transport);
      } catch (...) {
        if (!earliest) earliest = std::current_exception();
      }
      network.time.leave(rank);
    });
  }
  for (std::thread& thread : threads) thread.join();
  if (earliest) std::rethrow_exception(earliest);
}

}  // namespace qcomm::testing
