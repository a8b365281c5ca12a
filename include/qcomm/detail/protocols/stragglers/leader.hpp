#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/protocols/stragglers/forecast.hpp>
#include <qcomm/detail/protocols/stragglers/round_state.hpp>
#include <qcomm/reducers/semi_async.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Decides when a round closes and who is in it. Each decision names the member that has been
/// fast most steadily to make the next, since a round cannot close without its leader.
class Leader {
 public:
  Leader(const SemiAsync& settings, ReliableChannel& channel, RoundState& state)
      : settings_{settings},
        channel_{&channel},
        state_{&state},
        ranks_{state.seats.size()},
        least_{settings.least_quorum != 0 ? settings.least_quorum : (channel.ranks() + 1) / 2},
        controller_{settings.slowdown, least_} {}

  /// Closes the round if it can. If not, it returns when to ask again, unless news comes sooner.
  double lead() {
    if (led_ != state_->round) begin();
    observe();
    const double again = state_->holders.empty() ? await_quorum() : await_batches();
    if (again <= now_) decide();
    return again;
  }

 private:
  struct Sighting {
    bool is_present = false;
    bool is_revoked = false;
    std::uint32_t orders = 0;
    std::uint32_t ordered = 0;  ///< The micro-batches that it is working on.
    std::uint32_t held = 0;     ///< With those that it has finished.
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
      sightings_[r] = {.ordered = state_->shares[r], .held = state_->shares[r]};
      verdicts_[r] = state_->seats[r].verdict;
    }
  }

  void observe() {
    now_ = channel_->now();
    for (std::size_t r = 0; r < ranks_; ++r) {
      const auto& [standing, arrival, started, has_flushed] = state_->colleagues[r];
      Sighting& seen = sightings_[r];
      const bool is_current = (!drops_late_work() || standing.consumed == state_->round) &&
                              standing.orders == seen.orders;
      seen.is_present =
          is_current && standing.is_offer != 0 && standing.offers > state_->seats[r].served;
      const double units = state_->holders.empty() ? 1 : seen.ordered;
      seen.elapsed = now_ - started;
      if (seen.is_present || has_flushed) {
        seen.forecast = {};
      } else if (units != 0 && !is_first()) {
        seen.forecast = forecast({units, verdicts_[r].seconds, is_current ? standing.done : 0,
                                  standing.done_at, seen.elapsed},
                                 state_->slack);
      }
      news_[r] = standing.timed > state_->seats[r].heard ? Observation{standing.seconds, true}
                                                         : Observation{seen.forecast.at_least};
    }
    usual_ = controller_.usual(verdicts_, news_);
  }

  /// Whether closing the round would leave some rank too far behind.
  [[nodiscard]] bool is_held_up() const {
    const auto bound = is_first() ? 0 : static_cast<std::uint64_t>(settings_.staleness);
    for (std::size_t r = 0; r < ranks_; ++r) {
      const auto& colleague = state_->colleagues[r];
      if (sightings_[r].is_present || colleague.has_flushed) continue;
      const Standing& standing = colleague.standing;
      if (is_first() || standing.consumed + standing.is_offer + bound <= state_->round) return true;
    }
    return false;
  }

  double await_quorum() {
    const auto present = std::ranges::count(sightings_, true, &Sighting::is_present);
    const auto active =
        std::ranges::count(state_->colleagues, false, &RoundState::Colleague::has_flushed);
    const int fixed =
        settings_.backups != 0 ? channel_->ranks() - settings_.backups : settings_.quorum;
    const auto needed = std::min<std::ptrdiff_t>(fixed != 0 ? fixed : least_, active);
    if (present == 0 || present < needed || is_held_up()) return HUGE_VAL;
    double again = now_;
    for (std::size_t r = 0; r < ranks_ && fixed == 0; ++r) {
      if (sightings_[r].is_present || state_->colleagues[r].has_flushed) continue;
      again = std::max(again, now_ + patience_for(r, static_cast<double>(present)));
    }
    return again;
  }

  /// How much longer a rank is worth waiting for.
  [[nodiscard]] double patience_for(std::size_t r, double present) const {
    const Sighting& seen = sightings_[r];
    const Verdict& verdict = verdicts_[r];
    const double limit = settings_.slowdown * usual_ + state_->slack;
    if (verdict.is_slow == 0 && seen.forecast.at_least < limit) return limit - seen.elapsed;
    // Missing the round idles a straggler for one, and waiting for it idles all who are here.
    const double worth = usual_ / (std::max(verdict.slowdown, 1.0) * present);
    return seen.forecast.remaining < worth ? verdict.seconds + worth - seen.elapsed : 0;
  }

  double await_batches() {
    bool is_complete = true;
    for (std::size_t r = 0; r < ranks_; ++r) {
      if (sightings_[r].is_present || sightings_[r].held == 0) continue;
      is_complete = false;
      if (take_over(r)) return std::nextafter(now_, HUGE_VAL);
    }
    if (is_complete) return is_held_up() ? HUGE_VAL : now_;
    return is_first() ? HUGE_VAL : now_ + std::max(usual_, state_->slack) / 4;
  }

  /// Has idle ranks redo all that `slow` holds, if they would finish first. Its own work then does
  /// not count, even if it comes, and it gets no more in this round.
  bool take_over(std::size_t slow) {
    weigh([&](std::size_t r) { return sightings_[r].is_present && !sightings_[r].is_revoked; });
    if (std::ranges::min(seconds_) == HUGE_VAL) return false;
    deal_by_speed(sightings_[slow].held, seconds_, dealt_);
    double redo = 0;
    for (std::size_t r = 0; r < ranks_; ++r) {
      if (dealt_[r] != 0) redo = std::max(redo, seconds_[r] * dealt_[r]);
    }
    const bool is_gone = state_->colleagues[slow].has_flushed;
    if (!is_gone && sightings_[slow].forecast.remaining <= redo + state_->slack) return false;
    for (std::size_t r = 0, next = 0; r < ranks_; ++r) {
      for (order_.clear(); order_.size() < dealt_[r]; ++next) {
        if (std::cmp_not_equal(state_->holders[next], slow)) continue;
        state_->holders[next] = static_cast<int>(r);
        order_.push_back(static_cast<std::uint32_t>(next));
      }
      if (!order_.empty() || r == slow) send_order(r);
    }
    sightings_[slow].held = 0;
    sightings_[slow].is_revoked = true;
    return true;
  }

  void send_order(std::size_t r) {
    ++sightings_[r].orders;
    sightings_[r].ordered = dealt_[r];
    sightings_[r].held += dealt_[r];
    if (dealt_[r] != 0) state_->colleagues[r].started = now_;
    channel_->tell(static_cast<int>(r), Subject::order, state_->round,
                   std::as_bytes(std::span{order_}));
  }

  /// Prepares to deal micro-batches. A rank that gets none is thought faster with each round, or
  /// it would never be timed again.
  template <class May>
  void weigh(const May& may_work) {
    for (std::size_t r = 0; r < ranks_; ++r) {
      const double seconds = news_[r].is_final ? news_[r].seconds : verdicts_[r].seconds;
      const double hoped = seconds * std::pow(0.9, state_->seats[r].rested);
      seconds_[r] = may_work(r) ? std::max(seconds > 0 ? hoped : usual_, 1e-9) : HUGE_VAL;
      dealt_[r] = 0;
    }
  }

  /// Static backups leave out those that came last.
  void trim() {
    const auto arrival = [&](std::size_t r) {
      return sightings_[r].is_present ? state_->colleagues[r].arrival : 0;
    };
    while (std::ranges::count(sightings_, true, &Sighting::is_present) >
           channel_->ranks() - settings_.backups) {
      std::size_t last = 0;
      for (std::size_t r = 1; r < ranks_; ++r) last = arrival(r) > arrival(last) ? r : last;
      sightings_[last].is_present = false;
      sightings_[last].elapsed = 0;
    }
  }

  void decide() {
    if (!is_first()) trim();
    controller_.update(verdicts_, news_, state_->slack);
    seats_ = state_->seats;
    for (std::size_t r = 0; r < ranks_; ++r) fill_seat(r);
    const auto order = [](const Seat& seat) {
      return std::tuple{seat.is_member == 0, seat.verdict.is_slow, seat.staleness,
                        seat.verdict.worst};
    };
    Seat& next = *std::ranges::min_element(seats_, {}, order);
    next.leads = next.is_owner = 1;
    weigh([&](std::size_t r) { return sightings_[r].is_present; });
    deal_by_speed(state_->holders.size(), seconds_, dealt_);
    for (std::size_t r = 0; r < ranks_; ++r) {
      seats_[r].share = dealt_[r];
      seats_[r].rested = dealt_[r] == 0 && sightings_[r].is_present ? seats_[r].rested + 1 : 0;
    }
    channel_->tell_all(Subject::decision, state_->round, std::as_bytes(std::span{seats_}));
  }

  void fill_seat(std::size_t r) {
    const Sighting& seen = sightings_[r];
    const Standing& standing = state_->colleagues[r].standing;
    Seat& seat = seats_[r];
    seat = {.verdict = verdicts_[r],
            .served = seat.served,
            .heard = std::max(seat.heard, standing.timed),
            .rested = seat.rested};
    if (!seen.is_present) {
      seat.elapsed = seen.elapsed;
      seat.remaining = seen.forecast.remaining;
      return;
    }
    seat.served = standing.offers;
    seat.staleness = static_cast<std::uint32_t>(state_->round - standing.consumed);
    // No weight may vanish, or a round of late ranks alone would divide by zero.
    const double weight = std::max(std::pow(settings_.decay, seat.staleness), 0x1p-20);
    seat.weight = state_->holders.empty() || seen.held != 0 ? weight : 0;
    seat.is_member = 1;
    seat.is_owner = seat.verdict.is_slow == 0 && seat.staleness == 0 ? 1 : 0;
  }

  SemiAsync settings_;
  ReliableChannel* channel_;
  RoundState* state_;
  std::size_t ranks_;
  int least_;
  Controller controller_;
  std::vector<Sighting> sightings_ = std::vector<Sighting>(ranks_);
  std::vector<Verdict> verdicts_ = std::vector<Verdict>(ranks_);
  std::vector<Observation> news_ = std::vector<Observation>(ranks_);
  std::vector<double> seconds_ = std::vector<double>(ranks_);
  std::vector<std::uint32_t> dealt_ = std::vector<std::uint32_t>(ranks_);
  std::vector<std::uint32_t> order_;
  std::vector<Seat> seats_;
  std::uint64_t led_ = UINT64_MAX;
  double now_ = 0;
  double usual_ = 0;
};

}  // namespace qcomm::detail
