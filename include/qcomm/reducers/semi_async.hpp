#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cmath>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// A reducer for `Allreduce` whose rounds do not wait for slow ranks. A late contribution enters a
/// later round with less weight, and every rank gets the same results in the same order. It is an
/// interpretation of Straggler Dynamic Management (Li et al., ICPADS 2025).
struct SemiAsync {
  static constexpr bool polls = true;  ///< It needs a `PollingTransport`.

  /// If not 0, a round closes as soon as this many ranks have contributed. Otherwise it waits for
  /// all but the stragglers.
  int quorum = 0;
  /// If not 0, a round closes without this many of the slowest ranks, and their late contributions
  /// are dropped. It cannot be combined with `quorum`.
  int backups = 0;
  /// The most rounds that a contribution may be late. At that bound a round waits for it.
  int staleness = 8;
  double decay = 0.9;  ///< What each round of lateness multiplies a weight by.
  /// A straggler takes more than this many times as long as the `least_quorum`-th fastest rank.
  double slowdown = 1.5;
  /// The fewest ranks on which a round closes by itself. 0 means half of them, rounded up.
  int least_quorum = 0;

  /// Throws `InvalidArgument`, with the valid range, for a setting that does not suit `ranks`.
  void validate(int ranks) const {
    const auto require = [](bool holds, const char* name, double value, const std::string& hint) {
      if (!holds) throw InvalidArgument(detail::text("SemiAsync: ", name, " is ", value, hint));
    };
    const std::string up_to_ranks = detail::text("; use 0 to ", ranks, ", the number of ranks");
    require(quorum >= 0 && quorum <= ranks, "quorum", quorum, up_to_ranks);
    require(least_quorum >= 0 && least_quorum <= ranks, "least_quorum", least_quorum, up_to_ranks);
    require(backups >= 0 && backups < ranks, "backups", backups,
            detail::text("; use 0 to ", ranks - 1, ", so that a rank is left"));
    require(quorum == 0 || backups == 0, "backups", backups, ", beside a quorum; give one of them");
    require(staleness >= 0, "staleness", staleness, "; use 0 or more");
    require(decay > 0 && decay <= 1, "decay", decay, "; use above 0, up to 1");
    require(slowdown > 1 && std::isfinite(slowdown), "slowdown", slowdown,
            "; use a finite number above 1");
  }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("SemiAsync(quorum=", quorum, ", backups=", backups,
                        ", staleness=", staleness, ", decay=", decay, ", slowdown=", slowdown,
                        ", least_quorum=", least_quorum, ")");
  }
};

/// What `SemiAsync` has measured of one rank's speed.
struct Pace {
  bool is_straggler = false;  ///< Whether it counts as a straggler: see `SemiAsync::slowdown`.
  double slowdown = 1;        ///< Its time divided by that of the `least_quorum`-th fastest rank.
  double seconds = 0;    ///< Its time for a step or a micro-batch, or 0 until it has been timed.
  double remaining = 0;  ///< The seconds that it still needed when the round closed: an estimate.
};

}  // namespace qcomm
