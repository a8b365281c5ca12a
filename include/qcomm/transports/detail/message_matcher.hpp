#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <forward_list>
#include <mutex>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Matches the sends and receives of ranks that are threads. Nothing is buffered: whoever posts
/// second copies the bytes, outside the lock.
class MessageMatcher {
 public:
  template <class = void>  // So that only its callers compile it.
  explicit MessageMatcher(int ranks)
      : ports_(static_cast<std::size_t>(ranks)),
        channels_(ports_.size() * ports_.size()),
        hosts_(ports_.size()) {}

  [[nodiscard]] int size() const { return static_cast<int>(ports_.size()); }

  [[nodiscard]] std::span<const int> hosts() const { return hosts_; }

  void post(int rank, std::span<const Send> sends, std::span<const Receive> receives) {
    Port& self = port(rank);
    std::unique_lock lock{mutex_};
    if (self.gone) throw TransportError("ThreadTransport: an earlier call failed");
    self.matches.clear();
    self.matches.reserve(sends.size() + receives.size());
    for (const Receive& r : receives) {
      enqueue(channel(r.peer, rank),
              {rank, r.peer, false, nullptr, r.bytes.data(), r.bytes.size(), r.size});
    }
    for (const Send& s : sends) {
      enqueue(channel(rank, s.peer), {rank, s.peer, true, s.bytes.data(), nullptr, s.bytes.size()});
    }
    self.batch_sizes.push_back(sends.size() + receives.size());
    lock.unlock();
    for (const auto& [send, receive] : self.matches) {
      if (receive->shorter != nullptr && send->size <= receive->size) {
        *receive->shorter = receive->size = send->size;
      }
      if (send->size == receive->size && send->size != 0) {
        std::memcpy(receive->to, send->from, send->size);
      }
    }
    lock.lock();
    for (const auto& [send, receive] : self.matches) {
      finish(*send, receive->size);
      finish(*receive, send->size);
    }
  }

  bool wait(int rank, Seconds timeout, const Patience* patience) {
    Port& self = port(rank);
    std::unique_lock lock{mutex_};
    if (self.batch_sizes.empty()) throw InvalidArgument("ThreadTransport: nothing to wait for");
    auto* const first = self.posted.begin();
    auto* const last = first + static_cast<std::ptrdiff_t>(self.batch_sizes.front());
    for (auto* transfer = first; transfer != last; ++transfer) {
      if (!await(lock, **transfer, timeout, patience)) return false;
    }
    for (auto* transfer = first; transfer != last; ++transfer) self.spare.push_back(*transfer);
    self.posted.erase(first, last);
    self.batch_sizes.erase(self.batch_sizes.begin());
    return true;
  }

  /// Tells the peers that this rank will post no more, so that they need not wait for a timeout.
  void leave(int rank) {
    const std::scoped_lock lock{mutex_};
    port(rank).gone = true;
    for (Port& other : ports_) other.wake.notify_one();
  }

 private:
  struct Transfer {
    int rank;
    int peer;
    bool is_send;
    const std::byte* from;
    std::byte* to;
    std::size_t size;
    std::uint64_t* shorter = nullptr;  // Gets the size, if a shorter message is allowed.
    std::size_t peer_size = 0;
    bool done = false;
    Transfer* next = nullptr;
  };

  /// The unmatched transfers from one rank to another: all sends, or all receives.
  struct Channel {
    Transfer* first = nullptr;
    Transfer* last = nullptr;
  };

  struct Match {
    Transfer* send;
    Transfer* receive;
  };

  struct Port {
    std::forward_list<Transfer> pool;
    PodVector<Transfer*> spare;
    PodVector<Transfer*> posted;
    PodVector<std::size_t> batch_sizes;
    PodVector<Match> matches;
    std::condition_variable wake;
    const Transfer* awaited = nullptr;
    bool gone = false;
  };

  Port& port(int rank) { return ports_[static_cast<std::size_t>(rank)]; }

  Channel& channel(int from, int to) {
    return channels_[static_cast<std::size_t>(from) * ports_.size() + static_cast<std::size_t>(to)];
  }

  void enqueue(Channel& queue, const Transfer& wanted) {
    Port& self = port(wanted.rank);
    if (self.spare.empty()) self.spare.push_back(&self.pool.emplace_front(wanted));
    Transfer* transfer = self.posted.push_back(self.spare.back());
    self.spare.pop_back();
    *transfer = wanted;
    if (queue.first == nullptr || queue.first->is_send == wanted.is_send) {
      (queue.first == nullptr ? queue.first : queue.last->next) = transfer;
      queue.last = transfer;
      return;
    }
    Transfer* other = std::exchange(queue.first, queue.first->next);
    self.matches.push_back(wanted.is_send ? Match{transfer, other} : Match{other, transfer});
  }

  void finish(Transfer& transfer, std::size_t peer_size) {
    transfer.peer_size = peer_size;
    transfer.done = true;
    if (port(transfer.rank).awaited == &transfer) port(transfer.rank).wake.notify_one();
  }

  bool await(std::unique_lock<std::mutex>& lock, const Transfer& transfer, Seconds timeout,
             const Patience* patience) {
    using Clock = std::chrono::steady_clock;
    Port& self = port(transfer.rank);
    self.awaited = &transfer;
    const Clock::time_point start = transfer.done ? Clock::time_point{} : Clock::now();
    while (!transfer.done) {
      if (port(transfer.peer).gone) throw peer_has_left(transfer.rank, transfer.peer);
      const Seconds left = timeout - (Clock::now() - start);
      if (left.count() <= 0) throw timed_out(transfer.rank, timeout, text("rank ", transfer.peer));
      if (patience != nullptr) {
        lock.unlock();
        const bool goes_on = (*patience)();
        lock.lock();
        if (!goes_on) return false;
        if (transfer.done) break;
      }
      self.wake.wait_for(lock, std::min(left, Seconds{patience == nullptr ? 3600 : 0.01}));
    }
    if (transfer.size != transfer.peer_size) {
      throw TransportError(text("a message has ", transfer.size, " bytes on rank ", transfer.rank,
                                " and ", transfer.peer_size, " on rank ", transfer.peer));
    }
    return true;
  }

  std::mutex mutex_;
  std::vector<Port> ports_;
  PodVector<Channel> channels_;
  PodVector<int> hosts_;
};

}  // namespace qcomm::detail
