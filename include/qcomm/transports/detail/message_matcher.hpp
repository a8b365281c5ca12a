#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <mutex>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Matches the sends and receives of ranks that are threads. Nothing is buffered: whoever posts
/// second copies the bytes, outside the lock.
class MessageMatcher {
 public:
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
    const auto first = self.posted.begin();
    const auto last = first + static_cast<std::ptrdiff_t>(self.batch_sizes.front());
    for (auto transfer = first; transfer != last; ++transfer) {
      if (!await(lock, **transfer, timeout, patience)) return false;
    }
    self.spare.insert(self.spare.end(), first, last);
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
    std::uint64_t* shorter = nullptr;  // Where a receive that takes less puts its size.
    std::size_t peer_size = 0;
    bool done = false;
    Transfer* next = nullptr;
  };

  /// The unmatched transfers from one rank to another: all sends, or all receives.
  struct Channel {
    Transfer* first = nullptr;
    Transfer* last = nullptr;
  };

  struct Port {
    std::deque<Transfer> pool;
    std::vector<Transfer*> spare;
    std::vector<Transfer*> posted;
    std::vector<std::size_t> batch_sizes;
    std::vector<std::pair<Transfer*, Transfer*>> matches;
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
    if (self.spare.empty()) self.spare.push_back(&self.pool.emplace_back(wanted));
    Transfer* transfer = self.posted.emplace_back(self.spare.back());
    self.spare.pop_back();
    *transfer = wanted;
    if (queue.first == nullptr || queue.first->is_send == wanted.is_send) {
      (queue.first == nullptr ? queue.first : queue.last->next) = transfer;
      queue.last = transfer;
      return;
    }
    Transfer* other = std::exchange(queue.first, queue.first->next);
    self.matches.push_back(wanted.is_send ? std::pair{transfer, other}
                                          : std::pair{other, transfer});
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
      if (port(transfer.peer).gone) {
        throw TransportError(text("rank ", transfer.rank, " waited for rank ", transfer.peer,
                                  ", which has failed or ended"));
      }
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
  std::vector<Channel> channels_;
  std::vector<int> hosts_;
};

}  // namespace qcomm::detail
