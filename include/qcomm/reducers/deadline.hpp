#pragma once

#include <chrono>
#include <cmath>
#include <optional>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// Transpose AllReduce in bounded time. Each shard's owner, who changes from call to call, adds
/// what has reached it by a deadline, and scales each chunk by its real number of contributors.
/// The result then reaches every rank, so all get the same bits and the same `Outcome`.
struct Deadline {
  static constexpr bool polls = true;

  /// For each stage. Without one, the first `warm_up` calls of a size lose nothing, and set it.
  std::optional<std::chrono::duration<double>> limit{};
  /// Bounds the wait for results too. Ranks may then differ until `repair`.
  bool strict = false;
  double tolerated_loss = 0.25;  ///< A call that loses a larger share says `skip`.
  int most_skips = 100;          ///< In a row. One more throws `PersistentLoss`.
  int warm_up = 20;
  /// If not 0, it reduces within groups of so many consecutive ranks, and then across them.
  int group_size = 0;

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

  [[nodiscard]] std::string describe() const {
    return detail::text(
        "Deadline(",
        limit ? detail::text("limit=", limit->count(), " s") : detail::text("warm_up=", warm_up),
        strict ? ", strict" : "", ", tolerated_loss=", tolerated_loss, ", most_skips=", most_skips,
        ", group_size=", group_size, ")");
  }
};

}  // namespace qcomm
