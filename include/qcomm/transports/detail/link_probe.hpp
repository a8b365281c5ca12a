#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <new>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// Measures links on which nothing else is in flight. Each rank sends to the next, so some pair
/// crosses the longest link, however the ranks are placed.
class LinkProbe {
 public:
  static constexpr std::size_t most_messages = 1024;

  LinkProbe(const LinkProbe&) = delete;
  LinkProbe& operator=(const LinkProbe&) = delete;

  /// Collective. Returns the bytes that a rank can send in a round trip, or 0 for short links.
  __attribute__((cold)) std::size_t measure() {
    static_cast<void>(seconds_for(0));  // It opens the connections.
    double round_trip = HUGE_VAL;
    for (int sample = 0; sample < 3; ++sample) round_trip = std::min(round_trip, seconds_for(0));
    const auto [longest, lacks_room] = largest({round_trip, has_room_for(1) ? 0.0 : 1.0});
    if (longest < short_round_trip || lacks_room != 0) return 0;

    // Doubling keeps pace with TCP's own window. A transfer that takes several round trips is
    // limited by the rate.
    for (std::size_t messages = 1;; messages *= 2) {
      const double own = seconds_for(messages) / longest - 1;
      const bool may_go_on = own < enough && messages < most_messages && has_room_for(2 * messages);
      const auto [round_trips, must_stop] = largest({own, may_go_on ? 0.0 : 1.0});
      if (must_stop == 0) continue;
      const auto bytes = static_cast<double>(messages * message_bytes_);
      return static_cast<std::size_t>(bytes / std::max(round_trips, 1.0));
    }
  }

 protected:
  LinkProbe(int rank, int ranks, std::size_t message_bytes)
      : next{(rank + 1) % ranks},
        previous{(rank + ranks - 1) % ranks},
        message_bytes_{message_bytes} {}
  ~LinkProbe() = default;

  /// Sends `sent` to the next rank so many times, while as many messages arrive side by side behind
  /// it. Returns once the next rank has confirmed them.
  virtual void send_and_confirm(std::span<std::byte> sent, std::size_t messages) = 0;

  /// The largest of all ranks' numbers.
  virtual std::array<double, 2> largest(std::array<double, 2> own) = 0;

  int next;
  int previous;

 private:
  static constexpr double enough = 3;  // Round trips.

  /// A rank that runs out of memory must still take part, or the others would wait for it.
  bool has_room_for(std::size_t messages) {
    try {
      bytes_.resize((messages + 1) * message_bytes_);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  double seconds_for(std::size_t messages) {
    const double start = steady_seconds();
    send_and_confirm({bytes_.data(), messages == 0 ? 0 : message_bytes_},
                     std::max<std::size_t>(messages, 1));
    return steady_seconds() - start;
  }

  std::size_t message_bytes_;
  std::vector<std::byte> bytes_;
};

}  // namespace qcomm::detail
