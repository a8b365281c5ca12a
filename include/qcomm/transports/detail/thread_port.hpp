#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/process.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// A queue of packets for each rank of one collective.
template <class = void>  // So that only its users compile it.
class PacketQueues {
 public:
  struct Packet {
    int sender = 0;
    std::vector<std::byte> bytes;
  };

  struct Queue {
    std::mutex mutex;
    std::condition_variable filled;
    std::list<Packet> packets;
    std::list<Packet> spare;
    int failed = -1;                      ///< The first rank that failed, if any has.
    std::atomic<bool> is_unused = false;  ///< Its rank has destroyed the port.
  };

  explicit PacketQueues(int ranks) : queues_(static_cast<std::size_t>(ranks)) {}

  [[nodiscard]] std::size_t size() const { return queues_.size(); }
  Queue& of(int rank) { return queues_[static_cast<std::size_t>(rank)]; }

  /// Makes each rank throw once it has read its packets.
  void fail(int rank) {
    for (Queue& queue : queues_) {
      const std::scoped_lock lock{queue.mutex};
      if (queue.failed < 0) queue.failed = rank;
      queue.filled.notify_one();
    }
  }

 private:
  std::vector<Queue> queues_;
};

/// Gives the n-th port of every rank the same queues.
template <class Queues = PacketQueues<>>
class PortRegistry {
 public:
  explicit PortRegistry(int ranks) : opened_(static_cast<std::size_t>(ranks)) {}

  std::shared_ptr<Queues> open(int rank) {
    const std::scoped_lock lock{mutex_};
    const std::size_t number = opened_[static_cast<std::size_t>(rank)]++;
    std::shared_ptr<Queues>& waiting = waiting_[number];
    if (!waiting) {
      const std::shared_ptr<Queues> made{new Queues{static_cast<int>(opened_.size())},
                                         DeleteInOwnProcess<Queues>{}};
      std::erase_if(in_use_, [](const std::weak_ptr<Queues>& used) { return used.expired(); });
      in_use_.push_back(made);  // Before any rank can use them, so that `fail` reaches them.
      waiting = made;
      if (failed_ >= 0) waiting->fail(failed_);
    }
    std::shared_ptr<Queues> queues = waiting;
    if (std::ranges::min(opened_) > number) waiting_.erase(number);
    return queues;
  }

  /// Fails the ports that `rank` is using or has yet to open. A rank may be done with a port before
  /// its peers are, so those that it has destroyed go on, unless `even_destroyed`.
  void fail(int rank, bool even_destroyed) {
    const std::scoped_lock lock{mutex_};
    if (failed_ < 0) failed_ = rank;
    for (const std::weak_ptr<Queues>& used : in_use_) {
      const std::shared_ptr<Queues> queues = used.lock();
      if (queues && (even_destroyed || !queues->of(rank).is_unused)) queues->fail(rank);
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::size_t> opened_;
  std::map<std::size_t, std::shared_ptr<Queues>> waiting_;
  std::vector<std::weak_ptr<Queues>> in_use_;
  int failed_ = -1;
};

template <class Queues = PacketQueues<>>
class ThreadPort final : public Port {
 public:
  ThreadPort(std::shared_ptr<Queues> queues, int rank, Seconds timeout)
      : queues_{std::move(queues)},
        rank_{rank},
        traits_{.packet_bytes = sure_packet_bytes,
                .capacity = 32 * (queues_->size() - 1),
                .timeout = timeout.count()} {}

  ~ThreadPort() override { queues_->of(rank_).is_unused = true; }

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] double now() override { return steady_seconds(); }

  void send_surely(int peer, std::span<const std::byte> head,
                   std::span<const std::byte> body) override {
    typename Queues::Queue& queue = queues_->of(peer);
    const std::scoped_lock lock{queue.mutex};
    if (queue.spare.empty()) queue.spare.emplace_back().bytes.reserve(traits_.packet_bytes);
    typename Queues::Packet& packet = queue.spare.front();
    packet.sender = rank_;
    packet.bytes.assign(head.begin(), head.end());
    packet.bytes.insert(packet.bytes.end(), body.begin(), body.end());
    queue.packets.splice(queue.packets.end(), queue.spare, queue.spare.begin());
    queue.filled.notify_one();
  }

  std::optional<Packet> receive(double until) override {
    typename Queues::Queue& queue = queues_->of(rank_);
    std::unique_lock lock{queue.mutex};
    queue.spare.splice(queue.spare.begin(), delivered_);
    if (queue.packets.empty() && queue.failed < 0 && until > now()) {
      queue.filled.wait_for(lock, Seconds{std::min(until - now(), 3600.0)});
    }
    if (queue.packets.empty() && queue.failed >= 0) throw peer_has_failed(rank_, queue.failed);
    if (queue.packets.empty()) return std::nullopt;
    delivered_.splice(delivered_.begin(), queue.packets, queue.packets.begin());
    return Packet{delivered_.front().sender, delivered_.front().bytes};
  }

 private:
  std::shared_ptr<Queues> queues_;
  int rank_;
  Traits traits_;
  std::list<typename Queues::Packet> delivered_;
};

}  // namespace qcomm::detail
