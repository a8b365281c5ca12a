#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/wire.hpp>

namespace qcomm::detail {

/// Sets how fast packets go to one peer. Its window follows the round-trip time as in TCP Vegas: it
/// keeps a few dozen packets of its own in the path's queues, whoever else fills them. Only heavy
/// loss shrinks it, since slowing down does nothing against stray loss.
class Pacer {
 public:
  [[nodiscard]] std::size_t window() const { return static_cast<std::size_t>(window_); }
  [[nodiscard]] double round_trip() const { return std::min(latest_, usual_); }

  /// How many packets may go now. A window is spread over half a round trip.
  std::size_t allowance(double now) {
    tokens_ = std::min(burst, tokens_ + (now - filled_) * rate());
    filled_ = now;
    return static_cast<std::size_t>(tokens_);
  }

  /// The time at which four packets may be sent.
  [[nodiscard]] double next_allowance() const { return filled_ + (4 - tokens_) / rate(); }

  void spend() { tokens_ -= 1; }

  /// Times the packet, unless another one is being timed.
  void time(std::uint32_t number, double now) {
    if (is_timing_) return;
    is_timing_ = true;
    timed_ = number;
    timed_at_ = now;
  }

  /// Discards the current timing. Call it when the peer may not have been reading its socket.
  void stop_timing() { is_timing_ = false; }

  void hear(const PeerStatus& status, double now) {
    if (is_timing_ && ahead(status.seen, timed_) >= 0) {
      is_timing_ = false;
      follow_delay(std::max(now - timed_at_, 1e-6));
    }
    if (const int span = ahead(status.seen, seen_); span >= 64) {
      const double loss = 1 - static_cast<double>(ahead(status.received, received_)) / span;
      if (loss > heavy_loss) window_ *= std::max(1 - loss, 0.5);
      is_losing_ = loss > heavy_loss;
      seen_ = status.seen;
      received_ = status.received;
    }
    window_ = std::clamp(window_, 8.0, std::max(32.0, 2.0 * status.grant));
  }

  static constexpr double heavy_loss = 0.15;

 private:
  static constexpr double burst = 128;

  [[nodiscard]] double rate() const { return 2 * window_ / round_trip(); }

  void follow_delay(double seconds) {
    usual_ = std::isinf(least_) ? seconds : 0.75 * usual_ + 0.25 * seconds;
    latest_ = seconds;
    least_ = std::min(least_, seconds);
    const double delay = seconds - least_;
    const double queued = window_ * delay / seconds;
    if (delay < 1e-3 || queued < 24) {
      if (!is_losing_) window_ *= 1.25;
    } else if (delay > 2e-3 && queued > 48) {
      window_ *= 0.85;
    }
  }

  double window_ = 32;
  double latest_ = 1e-3;
  double usual_ = 1e-3;
  double least_ = HUGE_VAL;
  double tokens_ = burst;
  double filled_ = 0;
  double timed_at_ = 0;
  std::uint32_t timed_ = 0;
  std::uint32_t seen_ = 0;
  std::uint32_t received_ = 0;
  bool is_timing_ = false;
  bool is_losing_ = false;
};

}  // namespace qcomm::detail
