#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// A queue of packets for each rank of one collective.
class Mailboxes {
 public:
  struct Letter {
    int sender = 0;
    std::vector<std::byte> bytes;
  };

  struct Box {
    std::mutex mutex;
    std::condition_variable filled;
    std::list<Letter> letters;
    std::list<Letter> spare;
  };

  explicit Mailboxes(int ranks) : boxes_(static_cast<std::size_t>(ranks)) {}

  [[nodiscard]] std::size_t size() const { return boxes_.size(); }
  Box& of(int rank) { return boxes_[static_cast<std::size_t>(rank)]; }

 private:
  std::vector<Box> boxes_;
};

/// Gives the n-th port of every rank the same mailboxes.
class PostOffice {
 public:
  explicit PostOffice(int ranks) : opened_(static_cast<std::size_t>(ranks)) {}

  std::shared_ptr<Mailboxes> open(int rank) {
    const std::scoped_lock lock{mutex_};
    const std::size_t number = opened_[static_cast<std::size_t>(rank)]++;
    std::shared_ptr<Mailboxes>& waiting = waiting_[number];
    if (!waiting) waiting = std::make_shared<Mailboxes>(static_cast<int>(opened_.size()));
    std::shared_ptr<Mailboxes> boxes = waiting;
    if (std::ranges::min(opened_) > number) waiting_.erase(number);
    return boxes;
  }

 private:
  std::mutex mutex_;
  std::vector<std::size_t> opened_;
  std::map<std::size_t, std::shared_ptr<Mailboxes>> waiting_;
};

class ThreadPort final : public Port {
 public:
  ThreadPort(std::shared_ptr<Mailboxes> boxes, int rank, Seconds timeout)
      : boxes_{std::move(boxes)},
        rank_{rank},
        traits_{.packet_bytes = sure_packet_bytes,
                .capacity = 32 * (boxes_->size() - 1),
                .timeout = timeout.count()} {}

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] double now() override { return steady_seconds(); }

  void send_surely(int peer, std::span<const std::byte> head,
                   std::span<const std::byte> body) override {
    Mailboxes::Box& box = boxes_->of(peer);
    const std::scoped_lock lock{box.mutex};
    if (box.spare.empty()) box.spare.emplace_back().bytes.reserve(traits_.packet_bytes);
    Mailboxes::Letter& letter = box.spare.front();
    letter.sender = rank_;
    letter.bytes.assign(head.begin(), head.end());
    letter.bytes.insert(letter.bytes.end(), body.begin(), body.end());
    box.letters.splice(box.letters.end(), box.spare, box.spare.begin());
    box.filled.notify_one();
  }

  std::optional<Packet> receive(double until) override {
    Mailboxes::Box& box = boxes_->of(rank_);
    std::unique_lock lock{box.mutex};
    box.spare.splice(box.spare.begin(), delivered_);
    if (box.letters.empty() && until > now()) {
      box.filled.wait_for(lock, Seconds{std::min(until - now(), 3600.0)});
    }
    if (box.letters.empty()) return std::nullopt;
    delivered_.splice(delivered_.begin(), box.letters, box.letters.begin());
    return Packet{delivered_.front().sender, delivered_.front().bytes};
  }

 private:
  std::shared_ptr<Mailboxes> boxes_;
  int rank_;
  Traits traits_;
  std::list<Mailboxes::Letter> delivered_;
};

}  // namespace qcomm::detail
