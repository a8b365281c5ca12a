#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/stragglers/controller.hpp>
#include <qcomm/detail/protocols/stragglers/shares.hpp>
#include <qcomm/detail/util/pod_vector.hpp>

// What the ranks of a `SemiAsync` tell each other, apart from data.

namespace qcomm::detail {

/// A rank's progress. It is sent to all ranks, since any of them may lead the next round.
struct RankReport {
  std::uint64_t consumed = 0;  ///< The round whose result it gets next.
  std::uint64_t offers = 0;
  std::uint64_t timed = 0;     ///< How many steps it has timed,
  double seconds = 0;          ///< and the latest one's time for a unit of work.
  double done = 0;             ///< The units finished in this step,
  double done_at = 0;          ///< and the seconds that they took.
  std::uint32_t orders = 0;    ///< Carried out in this round.
  std::uint32_t is_offer = 0;  ///< It has offered its contribution, and awaits a decision.
};

/// What the leader of a round has decided about one rank. It sends one for each rank to all.
struct RankDecision {
  Verdict verdict;
  double weight = 0;  ///< 0 if it contributes nothing.
  double elapsed = 0;
  double remaining = 0;
  std::uint64_t served = 0;  ///< Its `RankReport::offers` when it last joined a round.
  std::uint64_t heard = 0;   ///< Its latest `RankReport::timed` that a decision has used.
  std::uint32_t staleness = 0;
  std::uint32_t share = 0;   ///< How many micro-batches it computes in the next round.
  std::uint32_t rested = 0;  ///< How many rounds in a row it has been given none.
  std::uint8_t is_member = 0;
  std::uint8_t is_owner = 0;
  std::uint16_t leads = 0;  ///< Whether it leads the next round.
};

/// Delays of up to this many seconds are treated as noise from timers and the scheduler.
inline constexpr double least_slack = 2e-3;

/// What one rank knows about the progress of all ranks.
template <class P>
struct RoundState {
  struct PeerState {
    RankReport report;
    std::uint64_t arrival = 0;  ///< The order in which reports came.
    double started = 0;         ///< When it began its work, on this rank's clock.
    bool has_flushed = false;
  };

  RoundState(std::size_t ranks, std::uint64_t first_round, std::size_t batches)
      : decisions(ranks), peers(ranks), holders(batches), shares(ranks), first{first_round} {
    decisions[0].leads = 1;
    for (std::size_t r = 0; r < ranks; ++r) {
      decisions[r].share =
          static_cast<std::uint32_t>((r + 1) * batches / ranks - r * batches / ranks);
    }
    assign();
  }

  void assign() {
    for (std::size_t r = 0; r < decisions.size(); ++r) shares[r] = decisions[r].share;
    assign_batches(shares, holders);
  }

  PodVector<RankDecision> decisions;  ///< The latest decision.
  PodVector<PeerState> peers;
  PodVector<int> holders;  ///< The rank of each micro-batch; empty if there are none.
  PodVector<std::uint32_t> shares;
  std::uint64_t first;
  std::uint64_t round = first;  ///< The next to be decided.
  double slack = least_slack;
};

}  // namespace qcomm::detail
