#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/reducers/deadline.hpp>
#include <vector>

namespace qcomm::detail {

/// How long a `Deadline` waits, for the calls whose sizes lie between two powers of two.
class StageTimes {
 public:
  /// None during the warm-up.
  [[nodiscard]] std::optional<double> limit(const Deadline& settings, std::size_t bytes) const {
    if (settings.limit) return settings.limit->count();
    if (learned_ == 0) return std::nullopt;
    return learned_ * std::max(1.0, static_cast<double>(bytes) / static_cast<double>(bytes_));
  }

  /// Of a stage that lost nothing. With the last one, returns this rank's bid for the limit: half
  /// as much again as the 95th percentile, which alone would cut one calm call in twenty short.
  std::optional<double> sample(const Deadline& settings, std::size_t bytes, double seconds) {
    samples_.push_back(seconds);
    bytes_ = std::max({bytes_, bytes, std::size_t{1}});
    if (std::cmp_less(samples_.size(), settings.warm_up)) return std::nullopt;
    std::ranges::sort(samples_);
    return std::max(1.5 * samples_[(samples_.size() * 95 + 99) / 100 - 1], least_limit);
  }

  void learn(double limit) { learned_ = limit; }

  /// How long to wait for packets that their sender's last ones have overtaken.
  [[nodiscard]] double grace() const { return share_ * usual_; }

  /// The grace grows while packets just miss it. Lost ones never come, so they do not stretch it.
  void adapt(double seconds, bool missed_some) {
    usual_ = usual_ == 0 ? seconds : std::min(0.9 * usual_ + 0.1 * seconds, 2 * seconds);
    share_ = std::clamp(missed_some ? 2 * share_ : 0.9 * share_, 0.005, 0.5);
  }

  static std::size_t size_class(std::size_t bytes) {
    return static_cast<std::size_t>(std::bit_width(bytes));
  }

 private:
  static constexpr double least_limit = 0.01;  // A scheduler can hold a healthy rank this long.

  std::vector<double> samples_;
  std::size_t bytes_ = 0;
  double learned_ = 0;
  double usual_ = 0;
  double share_ = 0.1;
};

}  // namespace qcomm::detail
