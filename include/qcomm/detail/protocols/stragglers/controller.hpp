#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// How long a rank's unit of work took, or has taken so far. 0 means no new measurement.
struct Observation {
  double seconds = 0;
  bool is_final = false;
};

/// The controller's whole state for one rank. Decisions carry it, so that any rank can lead next.
struct Verdict {
  double seconds = 0;
  double slowdown = 1;
  double worst = 0;            ///< The longest of its times, fading slowly.
  std::uint32_t was_over = 0;  ///< Its latest finished step was too slow.
  std::uint32_t is_slow = 0;
};

/// Decides which ranks are stragglers. That takes two slow steps in a row, or one very slow step.
/// To recover, a rank must get halfway back to the usual time, so that its state does not flicker.
class Controller {
 public:
  /// Ranks are compared with the `place`-th fastest.
  Controller(double slowdown, int place)
      : slowdown_{slowdown}, place_{static_cast<std::size_t>(place)} {}

  /// The `place`-th shortest time for a unit of work, or 0 if no rank has been timed.
  [[nodiscard]] double usual(std::span<const Verdict> verdicts, std::span<const Observation> news) {
    times_.clear();
    for (std::size_t r = 0; r < verdicts.size(); ++r) {
      if (const double seconds = estimate(verdicts[r], news[r]); seconds > 0)
        times_.push_back(seconds);
    }
    if (times_.empty()) return 0;
    const auto nth =
        times_.begin() + static_cast<std::ptrdiff_t>(std::min(place_, times_.size()) - 1);
    std::sort(times_.begin(), times_.end());
    return *nth;
  }

  /// A delay of up to `slack` seconds is noise.
  void update(std::span<Verdict> verdicts, std::span<const Observation> news, double slack) {
    const double reference = usual(verdicts, news);
    for (std::size_t r = 0; r < verdicts.size(); ++r) {
      Verdict& verdict = verdicts[r];
      const auto exceeds = [&](double factor) {
        return news[r].seconds > factor * reference + slack;
      };
      verdict.seconds = estimate(verdict, news[r]);
      verdict.worst = std::max(verdict.seconds, 0.995 * verdict.worst);
      if (verdict.seconds > 0) verdict.slowdown = verdict.seconds / reference;
      if (exceeds(verdict.was_over != 0 ? slowdown_ : 1.5 * slowdown_)) verdict.is_slow = 1;
      if (!news[r].is_final) continue;
      verdict.was_over = exceeds(slowdown_) ? 1 : 0;
      if (!exceeds((1 + slowdown_) / 2)) verdict.is_slow = 0;
    }
  }

 private:
  static double estimate(const Verdict& verdict, const Observation& news) {
    return news.is_final ? news.seconds : std::max(verdict.seconds, news.seconds);
  }

  double slowdown_;
  std::size_t place_;
  PodVector<double> times_;
};

}  // namespace qcomm::detail
