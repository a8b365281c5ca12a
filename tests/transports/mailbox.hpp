#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <qcomm/core/error.hpp>
#include <qcomm/core/transport.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::test {

/// A queue of messages for each pair of ranks.
class Mailboxes {
 public:
  void put(int from, int to, std::span<const std::byte> bytes) {
    const std::scoped_lock lock{mutex_};
    queues_[{from, to}].emplace_back(bytes.begin(), bytes.end());
    arrived_.notify_all();
  }

  std::vector<std::byte> take(int from, int to) {
    std::unique_lock lock{mutex_};
    auto& queue = queues_[{from, to}];
    if (!arrived_.wait_for(lock, std::chrono::minutes{1}, [&] { return !queue.empty(); })) {
      throw Timeout("no message from rank " + std::to_string(from));
    }
    std::vector<std::byte> bytes = std::move(queue.front());
    queue.pop_front();
    return bytes;
  }

  [[nodiscard]] std::size_t unread() {
    const std::scoped_lock lock{mutex_};
    std::size_t count = 0;
    for (const auto& [pair, queue] : queues_) count += queue.size();
    return count;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> queues_;
};

/// A transport as a user might write it: move-only, buffering, and with no optional member. It
/// holds its caller to the contract: memory in flight belongs to the transport.
class MailboxTransport {
 public:
  MailboxTransport(Mailboxes& channel, int rank, int size)
      : channel_{&channel}, rank_{rank}, size_{size} {}
  MailboxTransport(MailboxTransport&&) = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] std::string describe() const { return "Mailbox"; }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    Batch& batch = batches_.emplace_back();
    batch.receives.assign(receives.begin(), receives.end());
    for (const Receive& receive : receives) {
      std::fill(receive.bytes.begin(), receive.bytes.end(), std::byte{0xff});
      batch.lend(receive.bytes);
    }
    for (const Send& send : sends) {
      channel_->put(rank_, send.peer, send.bytes);
      batch.lend(send.bytes);
    }
  }

  void wait() {
    const Batch& batch = batches_.front();
    for (const auto& [now, then] : batch.lent) {
      if (!std::equal(now.begin(), now.end(), then.begin())) {
        throw TransportError("memory was written while in flight");
      }
    }
    for (const Receive& receive : batch.receives) {
      const std::vector<std::byte> bytes = channel_->take(receive.peer, rank_);
      if (bytes.size() != receive.bytes.size()) throw TransportError("the two sizes differ");
      std::copy(bytes.begin(), bytes.end(), receive.bytes.begin());
    }
    batches_.pop_front();
  }

 private:
  struct Batch {
    std::vector<Receive> receives;
    std::vector<std::pair<std::span<const std::byte>, std::vector<std::byte>>> lent;

    void lend(std::span<const std::byte> bytes) {
      lent.emplace_back(bytes, std::vector<std::byte>(bytes.begin(), bytes.end()));
    }
  };

  Mailboxes* channel_;
  int rank_;
  int size_;
  std::deque<Batch> batches_;
};

}  // namespace qcomm::test
