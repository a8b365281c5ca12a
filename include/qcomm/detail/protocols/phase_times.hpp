#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/reducers/deadline.hpp>

namespace qcomm::detail {

/// How long a `Deadline` waits, for the calls whose sizes lie between two powers of two.
class PhaseTimes {
 public:
  /// The time limit of one phase, in seconds. There is none during the warm-up.
  [[nodiscard]] std::optional<double> limit(const Deadline& settings, std::size_t bytes) const {
    if (settings.limit) return settings.limit->count();
    if (learned_ == 0) return std::nullopt;
    return least_limit * std::exp2((learned_ - 1) / steps_to_double) *
           std::max(1.0, static_cast<double>(bytes) / static_cast<double>(bytes_));
  }

  /// Records the time of a warm-up phase. From the last sample it learns a limit of 1.5 times the
  /// 95th percentile, since the percentile itself would cut one normal call in twenty short.
  template <class = void>  // So that only its callers compile it.
  void sample(const Deadline& settings, std::size_t bytes, double seconds) {
    samples_.push_back(seconds);
    bytes_ = std::max({bytes_, bytes, std::size_t{1}});
    if (std::cmp_less(samples_.size(), settings.warm_up)) return;
    std::sort(samples_.begin(), samples_.end());
    const double limit =
        std::max(1.5 * samples_[(samples_.size() * 95 + 99) / 100 - 1], least_limit);
    learned_ =
        static_cast<std::uint16_t>(1 + std::ceil(std::log2(limit / least_limit) * steps_to_double));
  }

  /// The learned limit on a logarithmic scale, or 0. Packets carry it, and each rank adopts the
  /// largest that it hears. So the ranks come to one limit without waiting for a reliable message.
  [[nodiscard]] std::uint16_t code() const { return learned_; }

  void adopt(std::uint16_t heard) { learned_ = std::max(learned_, heard); }

  /// How long to wait for reordered packets, once a sender's last packet has arrived.
  [[nodiscard]] double grace() const { return share_ * usual_; }

  /// The grace period doubles when packets arrive just after it, and otherwise shrinks slowly.
  void adapt(double seconds, bool missed_some) {
    usual_ = usual_ == 0 ? seconds : std::min(0.9 * usual_ + 0.1 * seconds, 2 * seconds);
    share_ = std::clamp(missed_some ? 2 * share_ : 0.9 * share_, 0.005, 0.5);
  }

  static std::size_t size_class(std::size_t bytes) {
    return static_cast<std::size_t>(std::bit_width(bytes));
  }

 private:
  static constexpr double least_limit = 0.01;  // A scheduler can hold a healthy rank this long.

  static constexpr double steps_to_double = 1024;

  PodVector<double> samples_;
  std::size_t bytes_ = 0;
  std::uint16_t learned_ = 0;
  double usual_ = 0;
  double share_ = 0.1;
};

}  // namespace qcomm::detail
