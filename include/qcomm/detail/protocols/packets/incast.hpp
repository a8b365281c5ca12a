#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/detail/protocols/packets/pacer.hpp>

namespace qcomm::detail {

/// Shares a receiver's room among its senders. Under heavy loss it lets fewer send at once.
class Incast {
 public:
  Incast(std::size_t capacity, std::size_t peers)
      : capacity_{capacity}, peers_{std::max<std::size_t>(peers, 1)}, senders_{peers_} {}

  [[nodiscard]] std::size_t senders() const { return senders_; }
  [[nodiscard]] bool is_limited() const { return senders_ < peers_; }

  /// What every peer may have in flight at the same time. Statuses need room too.
  [[nodiscard]] std::size_t share() const {
    return std::clamp<std::size_t>(capacity_ * 2 / 3 / peers_, 8, 4096);
  }

  /// The credits for a sender with `before` active senders ahead of it. Those beyond the limit
  /// still get two, so that they keep exchanging packets.
  [[nodiscard]] std::size_t grant(std::size_t before) const {
    return before < senders_ ? share() : 2;
  }

  void count(std::size_t expected, std::size_t received) {
    expected_ += expected;
    received_ += received;
    if (expected_ < 256) return;
    const double loss = 1 - static_cast<double>(received_) / static_cast<double>(expected_);
    if (loss > Pacer::heavy_loss) senders_ = (senders_ + 1) / 2;
    if (loss < Pacer::heavy_loss / 2) senders_ = std::min(senders_ + 1, peers_);
    expected_ = received_ = 0;
  }

 private:
  std::size_t capacity_;
  std::size_t peers_;
  std::size_t senders_;
  std::size_t expected_ = 0;
  std::size_t received_ = 0;
};

}  // namespace qcomm::detail
