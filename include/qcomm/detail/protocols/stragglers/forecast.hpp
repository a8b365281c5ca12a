#pragma once

#include <algorithm>

namespace qcomm::detail {

/// What is known of a rank that is still computing.
struct Assignment {
  double units = 1;    ///< One step, or some micro-batches, after each of which it reports.
  double usual = 0;    ///< The seconds that a unit took it before.
  double done = 0;     ///< The units that it has reported,
  double done_at = 0;  ///< and its seconds up to then.
  double elapsed = 0;
};

struct Forecast {
  double at_least = 0;   ///< The seconds for a unit, going by this step alone.
  double remaining = 0;  ///< The estimated seconds left, plus one more unit if it is overdue.
  bool is_overdue = false;
};

/// A delay of up to `slack` seconds is noise.
inline Forecast forecast(const Assignment& work, double slack) {
  const double reported = work.done > 0 ? work.done_at / work.done : 0;
  const double expected = work.done > 0 ? reported : work.usual;
  const double begun = std::min(work.units, work.done + 1);
  Forecast made{.at_least = std::max(reported, work.elapsed / begun),
                .is_overdue = work.elapsed > 1.25 * expected * begun + slack};
  made.remaining = std::max(expected, made.at_least) * work.units - work.elapsed;
  made.remaining = std::max(made.remaining, 0.0) + (made.is_overdue ? made.at_least : 0);
  return made;
}

}  // namespace qcomm::detail
