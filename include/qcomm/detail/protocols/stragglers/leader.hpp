#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/protocols/stragglers/forecast.hpp>
#include <qcomm/detail/protocols/stragglers/round_state.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/reducers/semi_async.hpp>
#include <tuple>
#include <utility>

namespace qcomm::detail {

/// Decides when a round closes and who is in it. A round cannot close without its leader, so each
/// decision makes the most consistently fast member the leader of the next round.
template <class P>
class Leader {
 public:
  Leader(const SemiAsync& settings, ReliableChannel<P>& channel, RoundState<P>& state)
      : settings_{settings},
        channel_{&channel},
        state_{&state},
        ranks_{state.decisions.size()},
        least_{settings.least_quorum != 0 ? settings.least_quorum : (channel.ranks() + 1) / 2},
        controller_{settings.slowdown, least_} {}

  /// Closes the round if it can. If not, it returns when to call again if no message comes first.
  double lead() {
    if (led_ != state_->round) begin();
    observe();
    const double again = state_->holders.empty() ? await_quorum() : await_batches();
    if (again <= now_) decide();
    return again;
  }

 private:
  struct RankProgress {
    bool is_present = false;
    bool is_revoked = false;
    std::uint32_t orders = 0;
    std::uint32_t ordered = 0;  ///< The micro-batches that it is working on.
    std::uint32_t held = 0;     ///< Those, plus the ones that it has finished in this round.
    double elapsed = 0;
    Forecast forecast{};
  };

  [[nodiscard]] bool is_first() const { return state_->round == state_->first; }
  [[nodiscard]] bool drops_late_work() const {
    return settings_.backups != 0 || !state_->holders.empty();
  }

  void begin() {
    led_ = state_->round;
    for (std::size_t r = 0; r < ranks_; ++r) {
      progress_[r] = RankProgress{.ordered = state_->shares[r], .held = state_->shares[r]};
      verdicts_[r] = state_->decisions[r].verdict;
    }
  }

  void observe() {
    now_ = channel_->now();
    for (std::size_t r = 0; r < ranks_; ++r) {
      const auto& [report, arrival, started, has_flushed] = state_->peers[r];
      RankProgress& seen = progress_[r];
      const bool is_current =
          (!drops_late_work() || report.consumed == state_->round) && report.orders == seen.orders;
      seen.is_present =
          is_current && report.is_offer != 0 && report.offers > state_->decisions[r].served;
      const double units = state_->holders.empty() ? 1 : seen.ordered;
      seen.elapsed = now_ - started;
      if (seen.is_present || has_flushed) {
        seen.forecast = {};
      } else if (units != 0 && !is_first()) {
        seen.forecast = forecast({units, verdicts_[r].seconds, is_current ? report.done : 0,
                                  report.done_at, seen.elapsed},
                                 state_->slack);
      }
      news_[r] = report.timed > state_->decisions[r].heard ? Observation{report.seconds, true}
                                                           : Observation{seen.forecast.at_least};
    }
    usual_ = controller_.usual(verdicts_, news_);
  }

  /// Whether closing the round would leave some rank too far behind.
  [[nodiscard]] bool is_held_up() const {
    const auto bound = is_first() ? 0 : static_cast<std::uint64_t>(settings_.staleness);
    for (std::size_t r = 0; r < ranks_; ++r) {
      const auto& peer = state_->peers[r];
      if (progress_[r].is_present || peer.has_flushed) continue;
      const RankReport& report = peer.report;
      if (is_first() || report.consumed + report.is_offer + bound <= state_->round) return true;
    }
    return false;
  }

  double await_quorum() {
    const auto present = std::ranges::count(progress_, true, &RankProgress::is_present);
    const auto active =
        std::ranges::count(state_->peers, false, &RoundState<P>::PeerState::has_flushed);
    const int fixed =
        settings_.backups != 0 ? channel_->ranks() - settings_.backups : settings_.quorum;
    const auto needed = std::min<std::ptrdiff_t>(fixed != 0 ? fixed : least_, active);
    if (present == 0 || present < needed || is_held_up()) return HUGE_VAL;
    double again = now_;
    for (std::size_t r = 0; r < ranks_ && fixed == 0; ++r) {
      if (progress_[r].is_present || state_->peers[r].has_flushed) continue;
      again = std::max(again, now_ + patience_for(r, static_cast<double>(present)));
    }
    return again;
  }

  /// How much longer a rank is worth waiting for.
  [[nodiscard]] double patience_for(std::size_t r, double present) const {
    const RankProgress& seen = progress_[r];
    const Verdict& verdict = verdicts_[r];
    const double limit = settings_.slowdown * usual_ + state_->slack;
    if (verdict.is_slow == 0 && seen.forecast.at_least < limit) return limit - seen.elapsed;
    // Leaving a straggler out wastes a round of its work, while waiting idles every ready rank.
    const double worth = usual_ / (std::max(verdict.slowdown, 1.0) * present);
    return seen.forecast.remaining < worth ? verdict.seconds + worth - seen.elapsed : 0;
  }

  double await_batches() {
    bool is_complete = true;
    for (std::size_t r = 0; r < ranks_; ++r) {
      if (progress_[r].is_present || progress_[r].held == 0) continue;
      is_complete = false;
      if (take_over(r)) return std::nextafter(now_, HUGE_VAL);
    }
    if (is_complete) return is_held_up() ? HUGE_VAL : now_;
    return is_first() ? HUGE_VAL : now_ + std::max(usual_, state_->slack) / 4;
  }

  /// Has idle ranks recompute all the micro-batches of rank `slow`, if they would finish first. Its
  /// own results are then ignored, and it gets no more work in this round.
  bool take_over(std::size_t slow) {
    weigh([&](std::size_t r) { return progress_[r].is_present && !progress_[r].is_revoked; });
    if (*std::min_element(seconds_.begin(), seconds_.end()) == HUGE_VAL) return false;
    deal_by_speed(progress_[slow].held, seconds_, dealt_);
    double redo = 0;
    for (std::size_t r = 0; r < ranks_; ++r) {
      if (dealt_[r] != 0) redo = std::max(redo, seconds_[r] * dealt_[r]);
    }
    const bool is_gone = state_->peers[slow].has_flushed;
    if (!is_gone && progress_[slow].forecast.remaining <= redo + state_->slack) return false;
    for (std::size_t r = 0, next = 0; r < ranks_; ++r) {
      for (order_.clear(); order_.size() < dealt_[r]; ++next) {
        if (std::cmp_not_equal(state_->holders[next], slow)) continue;
        state_->holders[next] = static_cast<int>(r);
        order_.push_back(static_cast<std::uint32_t>(next));
      }
      if (!order_.empty() || r == slow) send_order(r);
    }
    progress_[slow].held = 0;
    progress_[slow].is_revoked = true;
    return true;
  }

  void send_order(std::size_t r) {
    ++progress_[r].orders;
    progress_[r].ordered = dealt_[r];
    progress_[r].held += dealt_[r];
    if (dealt_[r] != 0) state_->peers[r].started = now_;
    channel_->tell(static_cast<int>(r), Tag::order, state_->round,
                   std::as_bytes(std::span{order_}));
  }

  /// Estimates each rank's time for a micro-batch. The estimate falls by 10% for each round in
  /// which the rank got none, or a slow rank would never be timed again.
  template <class May>
  void weigh(const May& may_work) {
    for (std::size_t r = 0; r < ranks_; ++r) {
      const double seconds = news_[r].is_final ? news_[r].seconds : verdicts_[r].seconds;
      const double hoped = seconds * std::pow(0.9, state_->decisions[r].rested);
      seconds_[r] = may_work(r) ? std::max(seconds > 0 ? hoped : usual_, 1e-9) : HUGE_VAL;
      dealt_[r] = 0;
    }
  }

  /// With a fixed number of `backups`, leaves out the ranks that reported last.
  void trim() {
    const auto arrival = [&](std::size_t r) {
      return progress_[r].is_present ? state_->peers[r].arrival : 0;
    };
    while (std::ranges::count(progress_, true, &RankProgress::is_present) >
           channel_->ranks() - settings_.backups) {
      std::size_t last = 0;
      for (std::size_t r = 1; r < ranks_; ++r) last = arrival(r) > arrival(last) ? r : last;
      progress_[last].is_present = false;
      progress_[last].elapsed = 0;
    }
  }

  void decide() {
    if (!is_first()) trim();
    controller_.update(verdicts_, news_, state_->slack);
    decisions_ = state_->decisions;
    for (std::size_t r = 0; r < ranks_; ++r) decide_for(r);
    const auto order = [](const auto& decision) {
      return std::tuple{decision.is_member == 0, decision.verdict.is_slow, decision.staleness,
                        decision.verdict.worst};
    };
    RankDecision& next =
        *std::min_element(decisions_.begin(), decisions_.end(),
                          [&](const auto& a, const auto& b) { return order(a) < order(b); });
    next.leads = next.is_owner = 1;
    weigh([&](std::size_t r) { return progress_[r].is_present; });
    deal_by_speed(state_->holders.size(), seconds_, dealt_);
    for (std::size_t r = 0; r < ranks_; ++r) {
      decisions_[r].share = dealt_[r];
      decisions_[r].rested =
          dealt_[r] == 0 && progress_[r].is_present ? decisions_[r].rested + 1 : 0;
    }
    channel_->tell_all(Tag::decision, state_->round, std::as_bytes(std::span{decisions_}));
  }

  void decide_for(std::size_t r) {
    const RankProgress& seen = progress_[r];
    const RankReport& report = state_->peers[r].report;
    RankDecision& decision = decisions_[r];
    decision = RankDecision{.verdict = verdicts_[r],
                            .served = decision.served,
                            .heard = std::max(decision.heard, report.timed),
                            .rested = decision.rested};
    if (!seen.is_present) {
      decision.elapsed = seen.elapsed;
      decision.remaining = seen.forecast.remaining;
      return;
    }
    decision.served = report.offers;
    decision.staleness = static_cast<std::uint32_t>(state_->round - report.consumed);
    // No weight may vanish, or a round of late ranks alone would divide by zero.
    const double weight = std::max(std::pow(settings_.decay, decision.staleness), 0x1p-20);
    decision.weight = state_->holders.empty() || seen.held != 0 ? weight : 0;
    decision.is_member = 1;
    decision.is_owner = decision.verdict.is_slow == 0 && decision.staleness == 0 ? 1 : 0;
  }

  SemiAsync settings_;
  ReliableChannel<P>* channel_;
  RoundState<P>* state_;
  std::size_t ranks_;
  int least_;
  Controller controller_;
  PodVector<RankProgress> progress_ = PodVector<RankProgress>(ranks_);
  PodVector<Verdict> verdicts_ = PodVector<Verdict>(ranks_);
  PodVector<Observation> news_ = PodVector<Observation>(ranks_);
  PodVector<double> seconds_ = PodVector<double>(ranks_);
  PodVector<std::uint32_t> dealt_ = PodVector<std::uint32_t>(ranks_);
  PodVector<std::uint32_t> order_;
  PodVector<RankDecision> decisions_;
  std::uint64_t led_ = UINT64_MAX;
  double now_ = 0;
  double usual_ = 0;
};

}  // namespace qcomm::detail
