#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace qcomm::detail {

/// How long a rank's unit of work took, or has taken so far. 0 is no news.
struct Observation {
  double seconds = 0;
  bool is_final = false;
};

/// All that the controller remembers of a rank, so that it can move with the lead.
struct Verdict {
  double seconds = 0;
  double slowdown = 1;
  double worst = 0;            ///< The longest of its times, fading slowly.
  std::uint32_t was_over = 0;  ///< Its latest finished step was too slow.
  std::uint32_t is_slow = 0;
};

/// Names the stragglers. One slow step is not enough unless it is far too slow, and the way back
/// lies halfway to the usual time, so that a rank near the threshold does not flicker.
class Controller {
 public:
  /// Ranks are compared with the `place`-th fastest.
  Controller(double slowdown, int place)
      : slowdown_{slowdown}, place_{static_cast<std::size_t>(place)} {}

  /// 0 if no rank has been timed.
  [[nodiscard]] double usual(std::span<const Verdict> verdicts, std::span<const Observation> news) {
    times_.clear();
    for (std::size_t r = 0; r < verdicts.size(); ++r) {
      if (const double seconds = estimate(verdicts[r], news[r]); seconds > 0)
        times_.push_back(seconds);
    }
    if (times_.empty()) return 0;
    const auto nth =
        times_.begin() + static_cast<std::ptrdiff_t>(std::min(place_, times_.size()) - 1);
    std::ranges::nth_element(times_, nth);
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
  std::vector<double> times_;
};

}  // namespace qcomm::detail
