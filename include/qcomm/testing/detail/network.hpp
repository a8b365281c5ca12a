#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <qcomm/core/port.hpp>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/testing/detail/virtual_time.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace qcomm::testing::detail {

/// The packets on their way between simulated ranks. Each rank has numbered queues.
class Network {
 public:
  struct Datagram {
    int sender;
    std::vector<std::byte> bytes;
  };

  Network(int ranks, const Faults& given)
      : faults{given}, time{ranks, given.pauses}, hosts_(static_cast<std::size_t>(ranks)) {}

  [[nodiscard]] int size() const { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] std::size_t most_waiting(int rank) { return host(rank).most_waiting; }
  int open_queue(int rank) { return size() + host(rank).ports++; }

  void send(int from, int to, int queue, std::vector<std::byte> bytes, bool surely) {
    double& busy = host(from).busy_until;
    busy = std::max(busy, time.now()) + static_cast<double>(bytes.size()) / faults.bytes_per_second;
    const auto arrival = [&] { return busy + faults.delay + faults.jitter * draw(); };
    Path& path = paths_[{from, to}];
    // Gilbert's model, with the given share of losses and mean length of their runs.
    const double start = faults.loss / (faults.burst * std::max(1 - faults.loss, 1e-9));
    const bool is_plain = faults.burst == 1 || faults.loss == 1;
    path.is_losing = draw() < (is_plain         ? faults.loss
                               : path.is_losing ? 1 - 1 / faults.burst
                                                : start);
    if (surely) {
      path.last = std::max(path.last, arrival() + (path.is_losing ? 0.2 : 0));
      return put(to, queue, path.last, {from, std::move(bytes)});
    }
    if (path.is_losing || (faults.filter && !faults.filter(from, to, bytes))) return;
    if (host(to).queues[queue].size() >= faults.capacity) return;
    if (draw() < faults.duplication) put(to, queue, arrival(), {from, bytes});
    put(to, queue, arrival(), {from, std::move(bytes)});
  }

  std::optional<Datagram> receive(int rank, int number, double until) {
    Queue& queue = host(rank).queues[number];
    const auto next = [&] { return queue.empty() ? HUGE_VAL : queue.begin()->first; };
    if (next() > time.now()) {
      host(rank).awaited = number;
      // Even an empty poll takes time, or a rank that polls would stop the simulated clock.
      time.sleep_until(rank, std::min(next(), std::max(until, time.now() + 1e-6)));
      host(rank).awaited = -1;
    }
    if (next() > time.now()) return std::nullopt;
    return std::move(queue.extract(queue.begin()).mapped());
  }

  const Faults faults;
  VirtualTime time;

 private:
  using Queue = std::multimap<double, Datagram>;

  struct Host {
    std::map<int, Queue> queues;
    double busy_until = 0;
    std::size_t most_waiting = 0;
    int ports = 0;
    int awaited = -1;
  };

  struct Path {
    double last = 0;  ///< When the latest reliable message arrives.
    bool is_losing = false;
  };

  Host& host(int rank) { return hosts_[static_cast<std::size_t>(rank)]; }
  double draw() { return Random{faults.seed}.uniform(draws_++); }

  void put(int to, int number, double arrival, Datagram datagram) {
    Queue& queue = host(to).queues[number];
    queue.emplace(arrival, std::move(datagram));
    host(to).most_waiting = std::max(host(to).most_waiting, queue.size());
    if (host(to).awaited == number) time.wake_by(to, arrival);
  }

  std::vector<Host> hosts_;
  std::map<std::pair<int, int>, Path> paths_;
  std::uint64_t draws_ = 0;
};

class SimulatedPort final : public Port {
 public:
  SimulatedPort(Network& network, int rank, bool loses)
      : network_{&network}, rank_{rank}, queue_{network.open_queue(rank)}, loses_{loses} {}

  [[nodiscard]] Traits traits() const override {
    const Faults& faults = network_->faults;
    return {faults.packet_bytes, faults.capacity, loses_, faults.timeout};
  }

  [[nodiscard]] double now() override { return network_->time.now(); }

  void send_surely(int peer, std::span<const std::byte> head,
                   std::span<const std::byte> body) override {
    network_->send(rank_, peer, queue_, join(head, body), true);
  }

  bool send(int peer, std::span<const std::byte> head, std::span<const std::byte> body) override {
    network_->send(rank_, peer, queue_, join(head, body), !loses_);
    return true;
  }

  std::optional<Packet> receive(double until) override {
    delivered_ = network_->receive(rank_, queue_, until);
    if (!delivered_) return std::nullopt;
    return Packet{delivered_->sender, delivered_->bytes};
  }

 private:
  static std::vector<std::byte> join(std::span<const std::byte> head,
                                     std::span<const std::byte> body) {
    std::vector<std::byte> bytes(head.size() + body.size());
    qcomm::detail::copy_bytes(body, qcomm::detail::copy_bytes(head, bytes.data()));
    return bytes;
  }

  Network* network_;
  int rank_;
  int queue_;
  bool loses_;
  std::optional<Network::Datagram> delivered_;
};

}  // namespace qcomm::testing::detail
