#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/stragglers/controller.hpp>
#include <qcomm/detail/protocols/stragglers/shares.hpp>
#include <vector>

// What the ranks of a `SemiAsync` tell each other, apart from data.

namespace qcomm::detail {

/// Where a rank stands. It tells all ranks, since any may come to lead.
struct Standing {
  std::uint64_t consumed = 0;  ///< The round whose result it gets next.
  std::uint64_t offers = 0;
  std::uint64_t timed = 0;     ///< How many steps it has timed,
  double seconds = 0;          ///< and the latest one's time for a unit of work.
  double done = 0;             ///< The units finished in this step,
  double done_at = 0;          ///< and the seconds that they took.
  std::uint32_t orders = 0;    ///< Carried out in this round.
  std::uint32_t is_offer = 0;  ///< It is in a call, and waits for a decision.
};

/// A round's decision is a seat for each rank.
struct Seat {
  Verdict verdict;
  double weight = 0;  ///< 0 if it contributes nothing.
  double elapsed = 0;
  double remaining = 0;
  std::uint64_t served = 0;  ///< The `offers` and
  std::uint64_t heard = 0;   ///< the `timed` steps that decisions have dealt with.
  std::uint32_t staleness = 0;
  std::uint32_t share = 0;   ///< Of the next round's micro-batches.
  std::uint32_t rested = 0;  ///< Rounds in a row without any.
  std::uint8_t is_member = 0;
  std::uint8_t is_owner = 0;
  std::uint16_t leads = 0;  ///< The next round.
};

/// One rank's knowledge of all.
struct RoundState {
  struct Colleague {
    Standing standing;
    std::uint64_t arrival = 0;  ///< The order in which reports came.
    double started = 0;         ///< When it began its work, on this rank's clock.
    bool has_flushed = false;
  };

  /// Timers and schedulers are not more exact.
  static constexpr double least_slack = 2e-3;

  RoundState(std::size_t ranks, std::uint64_t first_round, std::size_t batches)
      : seats(ranks), colleagues(ranks), holders(batches), shares(ranks), first{first_round} {
    seats[0].leads = 1;
    for (std::size_t r = 0; r < ranks; ++r) {
      seats[r].share = static_cast<std::uint32_t>((r + 1) * batches / ranks - r * batches / ranks);
    }
    assign();
  }

  void assign() {
    for (std::size_t r = 0; r < seats.size(); ++r) shares[r] = seats[r].share;
    assign_batches(shares, holders);
  }

  std::vector<Seat> seats;  ///< The latest decision.
  std::vector<Colleague> colleagues;
  std::vector<int> holders;  ///< Of each micro-batch; empty if ranks bring their own work.
  std::vector<std::uint32_t> shares;
  std::uint64_t first;
  std::uint64_t round = first;  ///< The next to be decided.
  double slack = least_slack;
};

}  // namespace qcomm::detail
