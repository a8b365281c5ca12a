#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <qcomm/detail/protocols/stragglers/leader.hpp>
#include <qcomm/detail/protocols/stragglers/roster.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// One rank's way through the rounds of a `SemiAsync`. It knows nothing of the data.
class Rounds {
 public:
  Rounds(const SemiAsync& settings, ReliableChannel& channel)
      : settings_{settings},
        channel_{&channel},
        paces_(static_cast<std::size_t>(channel.ranks())) {}

  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;
  ~Rounds() = default;

  /// Begins a run at round `first`. With no `batches`, ranks bring their own work.
  void begin(std::uint64_t first, std::size_t batches, std::size_t buffer_bytes) {
    // A shard of under half a packet costs more in messages than it saves in bytes.
    most_owners_ = std::max<std::size_t>(2 * buffer_bytes / channel_->packet_bytes(), 1);
    own_ = {.consumed = first - behind()};
    state_ = RoundState{paces_.size(), first, batches};
    leader_ = Leader{settings_, *channel_, state_};
    left_.reset();
  }

  [[nodiscard]] std::uint64_t decided() const { return state_.round; }
  [[nodiscard]] std::uint64_t consumed() const { return own_.consumed; }
  [[nodiscard]] std::size_t behind() const { return decisions_.size(); }
  [[nodiscard]] std::span<const Pace> paces() const { return paces_; }

  void poll() {
    channel_->poll();
    read_notes();
  }

  /// For rounds that were decided without this rank. Straight after one with it, there are none.
  void look_ahead() {
    const bool is_fresh = std::exchange(joined_, std::nullopt) && left_ &&
                          channel_->now() - *left_ < RoundState::least_slack / 4;
    if (!is_fresh) poll();
  }

  /// Offers this rank's contribution, and returns the round that takes it, unless it is dropped.
  std::optional<std::uint64_t> offer() {
    if (left_) record(channel_->now() - *left_);
    joined_.reset();
    report(true);
    if (settings_.backups != 0) channel_->poll();
    attend([&] { return joined_ || (settings_.backups != 0 && behind() != 0); });
    return joined_;
  }

  /// Calls `compute` for this rank's micro-batches, and returns the round if it is in it.
  std::optional<std::uint64_t> work(FunctionRef<void(std::size_t)> compute) {
    joined_.reset();
    poll();
    assigned_.clear();
    for (std::size_t batch = 0; batch < state_.holders.size() && behind() == 0; ++batch) {
      if (state_.holders[batch] == channel_->rank())
        assigned_.push_back(static_cast<std::uint32_t>(batch));
    }
    for (own_.orders = 0;; take_order()) {
      const double start = channel_->now();
      // An order that comes while it works can only take its work away.
      for (std::size_t i = 0; i < assigned_.size() && behind() == 0 && !has_order(); ++i) {
        compute(assigned_[i]);
        own_.done = static_cast<double>(i + 1);
        own_.done_at = channel_->now() - start;
        if (i + 1 < assigned_.size()) report(false);
        poll();
      }
      if (own_.done > 0) record(own_.done_at / own_.done);
      if (behind() != 0 || !has_order()) report(true);
      attend([&] { return behind() != 0 || has_order(); });
      if (behind() != 0) return joined_;
    }
  }

  /// Says what share of its step this rank has done.
  void progress(double done) {
    poll();
    if (!left_ || done == 0 || !state_.holders.empty()) return;
    own_.done = done;
    own_.done_at = channel_->now() - *left_;
    report(false);
  }

  /// Of a round that is decided and not yet consumed.
  const Roster& roster(std::uint64_t round) {
    const Letter& decision =
        *std::next(decisions_.begin(), static_cast<std::ptrdiff_t>(round - consumed()));
    roster_.number = round;
    roster_.total_weight = 0;
    roster_.staleness = 0;
    for (auto* const list : {&roster_.members, &roster_.contributors, &roster_.owners})
      list->clear();
    std::span<const std::byte> bytes = decision.bytes;
    Seat seat;
    for (int rank = 0; take(bytes, seat); ++rank) {
      if (seat.is_member != 0) roster_.members.push_back(rank);
      if (seat.weight != 0) roster_.contributors.push_back(rank);
      if (seat.is_owner != 0 && roster_.owners.size() < most_owners_)
        roster_.owners.push_back(rank);
      if (rank == channel_->rank()) roster_.own_weight = seat.weight;
      roster_.total_weight += seat.weight;
      roster_.staleness = std::max(roster_.staleness, static_cast<int>(seat.staleness));
    }
    return roster_;
  }

  /// The members of the round that this rank has joined are going back to work.
  void adjourn() {
    const double now = channel_->now();
    state_.slack = RoundState::least_slack + (now - joined_at_) / 2;
    for (std::size_t r = 0; r < paces_.size(); ++r) {
      if (state_.seats[r].is_member != 0) state_.colleagues[r].started = now;
    }
  }

  /// The next result has been handed out. After an offer, the others know that already.
  void consume(bool tells) {
    channel_->drop_note(decisions_, decisions_.begin());
    ++own_.consumed;
    if (tells) report(false);
    left_ = channel_->now();
  }

  /// Returns once all ranks have flushed, with nothing in flight. `meanwhile` may consume results.
  void flush(FunctionRef<void()> meanwhile) {
    channel_->tell_all(Subject::flush, 0);
    attend([&] {
      meanwhile();
      return std::ranges::all_of(state_.colleagues, &RoundState::Colleague::has_flushed);
    });
    channel_->settle();
    read_notes();
    ReliableChannel::Letters& orders = channel_->notes();
    while (!orders.empty()) channel_->drop_note(orders, orders.begin());
  }

 private:
  void record(double seconds) {
    ++own_.timed;
    own_.seconds = std::max(seconds, 1e-9);
    own_.done = 0;
  }

  void report(bool is_offer) {
    own_.offers += is_offer ? 1 : 0;
    own_.is_offer = is_offer ? 1 : 0;
    channel_->tell_all(Subject::report, 0, bytes_of(own_));
  }

  /// Waits until `is_done`, and leads meanwhile if it is this rank's turn.
  void attend(FunctionRef<bool()> is_done) {
    const auto own = static_cast<std::size_t>(channel_->rank());
    for (channel_->begin_waiting();;) {
      const bool leads = state_.seats[own].leads != 0;
      if (leads) channel_->poll();
      read_notes();
      if (is_done()) return;
      if (leads != (state_.seats[own].leads != 0)) continue;
      const double again = leads ? leader_.lead() : HUGE_VAL;
      if (!read_notes() && !is_done())
        channel_->wait([&](int rank) { return is_awaited(rank); }, again);
    }
  }

  [[nodiscard]] bool is_awaited(int rank) const {
    const auto is_away = [&](std::size_t r) {
      const RoundState::Colleague& colleague = state_.colleagues[r];
      return !colleague.has_flushed && colleague.standing.offers <= state_.seats[r].served;
    };
    for (std::size_t r = 0; r < paces_.size(); ++r) {
      if (is_away(r)) return is_away(static_cast<std::size_t>(rank));
    }
    return !state_.colleagues[static_cast<std::size_t>(rank)].has_flushed;
  }

  /// Leaves orders and early decisions where they are. Returns whether anything was new.
  bool read_notes() {
    ReliableChannel::Letters& notes = channel_->notes();
    bool is_new = false;
    for (auto note = notes.begin(); note != notes.end();) {
      const bool is_decision = note->subject == Subject::decision;
      if (is_decision && note->number == state_.round) {
        decisions_.splice(decisions_.end(), notes, note);
        adopt(decisions_.back());
        note = notes.begin();
      } else if (is_decision || (note->subject == Subject::order && note->number >= state_.round)) {
        ++note;
        continue;
      } else {
        read(*note);
        note = channel_->drop_note(notes, note);
      }
      is_new = true;
    }
    return is_new;
  }

  void read(const Letter& note) {
    RoundState::Colleague& colleague = state_.colleagues[static_cast<std::size_t>(note.peer)];
    if (note.subject == Subject::flush) colleague.has_flushed = true;
    std::span<const std::byte> bytes = note.bytes;
    if (note.subject != Subject::report || !take(bytes, colleague.standing)) return;
    colleague.arrival = ++arrivals_;
    if (colleague.standing.is_offer != 0) colleague.started = channel_->now();
  }

  void adopt(const Letter& decision) {
    const double now = channel_->now();
    std::span<const std::byte> bytes = decision.bytes;
    for (std::size_t r = 0; r < paces_.size() && take(bytes, state_.seats[r]); ++r) {
      const Seat& seat = state_.seats[r];
      state_.colleagues[r].started = now - seat.elapsed;
      paces_[r] = {seat.verdict.is_slow != 0, seat.verdict.slowdown, seat.verdict.seconds,
                   seat.remaining};
    }
    if (state_.seats[static_cast<std::size_t>(channel_->rank())].is_member != 0) {
      joined_ = state_.round;
      joined_at_ = now;
    }
    state_.assign();
    ++state_.round;
  }

  [[nodiscard]] ReliableChannel::Letters::iterator find_order() const {
    return std::ranges::find_if(channel_->notes(), [&](const Letter& note) {
      return note.subject == Subject::order && note.number == consumed();
    });
  }

  [[nodiscard]] bool has_order() const { return find_order() != channel_->notes().end(); }

  void take_order() {
    const auto order = find_order();
    assigned_.clear();
    std::span<const std::byte> bytes = order->bytes;
    for (std::uint32_t batch = 0; take(bytes, batch);) assigned_.push_back(batch);
    channel_->drop_note(channel_->notes(), order);
    ++own_.orders;
  }

  SemiAsync settings_;
  ReliableChannel* channel_;
  std::vector<Pace> paces_;
  RoundState state_{paces_.size(), 0, 0};
  Leader leader_{settings_, *channel_, state_};
  ReliableChannel::Letters decisions_;  ///< Of the results that this rank has yet to get.
  Standing own_;
  Roster roster_;
  std::vector<std::uint32_t> assigned_;
  std::optional<double> left_;  ///< When the latest result was handed out.
  std::optional<std::uint64_t> joined_;
  double joined_at_ = 0;
  std::uint64_t arrivals_ = 0;
  std::size_t most_owners_ = 1;
};

}  // namespace qcomm::detail
