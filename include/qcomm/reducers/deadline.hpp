#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <chrono>
#include <cmath>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// A reducer for `Allreduce` that takes a bounded time: Transpose AllReduce. Each shard's owner,
/// who changes from call to call, adds what has reached it by a deadline, and scales each chunk by
/// its real number of contributors. Unless it is `strict`, the result then reaches every rank, so
/// all get the same bits and the same `Outcome`.
struct Deadline {
  static constexpr bool polls = true;  ///< It needs a `PollingTransport`.

  /// The time for which each phase of a call waits for packets. Without one, the first `warm_up`
  /// calls of each buffer size wait for everything, and their times set the limit.
  std::optional<std::chrono::duration<double>> limit{};
  /// Whether the wait for results is bounded too. Ranks may then differ until they call `repair`.
  bool strict = false;
  double tolerated_loss = 0.25;  ///< A call that loses a larger share sets `Outcome::skip`.
  int most_skips = 100;          ///< The skips allowed in a row. One more throws `PersistentLoss`.
  int warm_up = 20;              ///< The number of calls that are timed if there is no `limit`.
  /// If not 0, it reduces within groups of so many consecutive ranks, and then across them.
  int group_size = 0;

  /// Throws `InvalidArgument`, with the valid range, for a setting that does not suit `ranks`.
  void validate(int ranks) const {
    const auto require = [](bool holds, const char* name, double value, const std::string& hint) {
      if (!holds) throw InvalidArgument(detail::text("Deadline: ", name, " is ", value, hint));
    };
    if (limit) {
      require(limit->count() > 0 && std::isfinite(limit->count()), "limit", limit->count(),
              " s; use a finite time above 0");
    }
    require(tolerated_loss >= 0 && tolerated_loss <= 1, "tolerated_loss", tolerated_loss,
            "; use 0 to 1");
    require(most_skips >= 0, "most_skips", most_skips, "; use 0 or more");
    require(warm_up >= 1, "warm_up", warm_up, "; use 1 or more");
    require(group_size == 0 || (group_size > 0 && ranks % group_size == 0), "group_size",
            group_size, detail::text("; use 0, or a divisor of the ", ranks, " ranks"));
  }

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text(
        "Deadline(",
        limit ? detail::text("limit=", limit->count(), " s") : detail::text("warm_up=", warm_up),
        strict ? ", strict" : "", ", tolerated_loss=", tolerated_loss, ", most_skips=", most_skips,
        ", group_size=", group_size, ")");
  }
};

}  // namespace qcomm
