#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <qcomm/detail/protocols/stragglers/leader.hpp>
#include <qcomm/detail/protocols/stragglers/participants.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// Takes one rank through the rounds of a `SemiAsync`. It never touches the values.
template <class P>
class Rounds {
  using Channel = ReliableChannel<P>;
  using Message = typename Channel::Message;
  using Messages = typename Channel::Messages;
  using PeerState = typename RoundState<P>::PeerState;

 public:
  Rounds(const SemiAsync& settings, Channel& channel)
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
    own_ = RankReport{.consumed = first - behind()};
    state_ = RoundState<P>{paces_.size(), first, batches};
    leader_ = Leader<P>{settings_, *channel_, state_};
    left_.reset();
  }

  [[nodiscard]] std::uint64_t decided() const { return state_.round; }
  [[nodiscard]] std::uint64_t consumed() const { return own_.consumed; }
  [[nodiscard]] std::size_t behind() const { return decisions_.size(); }
  [[nodiscard]] std::span<const Pace> paces() const { return paces_; }

  void poll() {
    channel_->poll();
    read_control();
  }

  /// Polls for rounds that were decided without this rank. It skips the poll just after a round
  /// that this rank joined, since there can be none yet.
  void look_ahead() {
    const bool is_fresh =
        std::exchange(joined_, std::nullopt) && left_ && channel_->now() - *left_ < least_slack / 4;
    if (!is_fresh) poll();
  }

  /// Offers this rank's contribution, and returns the round that takes it, unless it is dropped.
  std::optional<std::uint64_t> offer() {
    if (left_) record(channel_->now() - *left_);
    joined_.reset();
    report(true);
    if (settings_.backups != 0) channel_->poll();
    wait_until([&] { return joined_ || (settings_.backups != 0 && behind() != 0); });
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
      // An order from the leader that arrives during this loop can only cancel the work.
      for (std::size_t i = 0; i < assigned_.size() && behind() == 0 && !has_order(); ++i) {
        compute(assigned_[i]);
        own_.done = static_cast<double>(i + 1);
        own_.done_at = channel_->now() - start;
        if (i + 1 < assigned_.size()) report(false);
        poll();
      }
      if (own_.done > 0) record(own_.done_at / own_.done);
      if (behind() != 0 || !has_order()) report(true);
      wait_until([&] { return behind() != 0 || has_order(); });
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

  /// Returns who takes part in `round`, which must be decided and not yet consumed.
  const Participants& participants(std::uint64_t round) {
    const Message& message =
        *std::next(decisions_.begin(), static_cast<std::ptrdiff_t>(round - consumed()));
    participants_.number = round;
    participants_.total_weight = 0;
    participants_.staleness = 0;
    for (auto* const list :
         {&participants_.members, &participants_.contributors, &participants_.owners})
      list->clear();
    std::span<const std::byte> bytes = message.bytes;
    RankDecision decision;
    for (int rank = 0; take(bytes, decision); ++rank) {
      if (decision.is_member != 0) participants_.members.push_back(rank);
      if (decision.weight != 0) participants_.contributors.push_back(rank);
      if (decision.is_owner != 0 && participants_.owners.size() < most_owners_)
        participants_.owners.push_back(rank);
      if (rank == channel_->rank()) participants_.own_weight = decision.weight;
      participants_.total_weight += decision.weight;
      participants_.staleness =
          std::max(participants_.staleness, static_cast<int>(decision.staleness));
    }
    return participants_;
  }

  /// Records that the members of the round which this rank joined start their next step now.
  void resume_work() {
    const double now = channel_->now();
    state_.slack = least_slack + (now - joined_at_) / 2;
    for (std::size_t r = 0; r < paces_.size(); ++r) {
      if (state_.decisions[r].is_member != 0) state_.peers[r].started = now;
    }
  }

  /// Records that the caller has received the next result. With `tells` it reports that to all
  /// ranks, which is not needed after an offer.
  void consume(bool tells) {
    channel_->drop_control(decisions_, decisions_.begin());
    ++own_.consumed;
    if (tells) report(false);
    left_ = channel_->now();
  }

  /// Returns once all ranks have flushed, with nothing in flight. `meanwhile` may consume results.
  void flush(FunctionRef<void()> meanwhile) {
    channel_->tell_all(Tag::flush, 0);
    wait_until([&] {
      meanwhile();
      return std::ranges::all_of(state_.peers, &PeerState::has_flushed);
    });
    channel_->settle();
    read_control();
    Messages& orders = channel_->control();
    while (!orders.empty()) channel_->drop_control(orders, orders.begin());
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
    channel_->tell_all(Tag::report, 0, bytes_of(own_));
  }

  /// Waits until `is_done`, and leads meanwhile if it is this rank's turn.
  void wait_until(FunctionRef<bool()> is_done) {
    const auto own = static_cast<std::size_t>(channel_->rank());
    for (channel_->begin_waiting();;) {
      const bool leads = state_.decisions[own].leads != 0;
      if (leads) channel_->poll();
      read_control();
      if (is_done()) return;
      if (leads != (state_.decisions[own].leads != 0)) continue;
      const double again = leads ? leader_.lead() : HUGE_VAL;
      if (!read_control() && !is_done())
        channel_->wait([&](int rank) { return is_awaited(rank); }, again);
    }
  }

  [[nodiscard]] bool is_awaited(int rank) const {
    const auto is_away = [&](std::size_t r) {
      const PeerState& peer = state_.peers[r];
      return !peer.has_flushed && peer.report.offers <= state_.decisions[r].served;
    };
    for (std::size_t r = 0; r < paces_.size(); ++r) {
      if (is_away(r)) return is_away(static_cast<std::size_t>(rank));
    }
    return !state_.peers[static_cast<std::size_t>(rank)].has_flushed;
  }

  /// Handles control messages, except orders and decisions that are not yet due, which stay queued.
  /// Returns whether it handled any.
  bool read_control() {
    Messages& control = channel_->control();
    bool is_new = false;
    for (auto message = control.begin(); message != control.end();) {
      const bool is_decision = message->tag == Tag::decision;
      if (is_decision && message->number == state_.round) {
        decisions_.splice(decisions_.end(), control, message);
        adopt(decisions_.back());
        message = control.begin();
      } else if (is_decision || (message->tag == Tag::order && message->number >= state_.round)) {
        ++message;
        continue;
      } else {
        read(*message);
        message = channel_->drop_control(control, message);
      }
      is_new = true;
    }
    return is_new;
  }

  void read(const Message& message) {
    PeerState& peer = state_.peers[static_cast<std::size_t>(message.peer)];
    if (message.tag == Tag::flush) peer.has_flushed = true;
    std::span<const std::byte> bytes = message.bytes;
    if (message.tag != Tag::report || !take(bytes, peer.report)) return;
    peer.arrival = ++arrivals_;
    if (peer.report.is_offer != 0) peer.started = channel_->now();
  }

  void adopt(const Message& message) {
    const double now = channel_->now();
    std::span<const std::byte> bytes = message.bytes;
    for (std::size_t r = 0; r < paces_.size() && take(bytes, state_.decisions[r]); ++r) {
      const RankDecision& decision = state_.decisions[r];
      state_.peers[r].started = now - decision.elapsed;
      paces_[r] = {decision.verdict.is_slow != 0, decision.verdict.slowdown,
                   decision.verdict.seconds, decision.remaining};
    }
    if (state_.decisions[static_cast<std::size_t>(channel_->rank())].is_member != 0) {
      joined_ = state_.round;
      joined_at_ = now;
    }
    state_.assign();
    ++state_.round;
  }

  [[nodiscard]] typename Messages::iterator find_order() const {
    return std::ranges::find_if(channel_->control(), [&](const Message& message) {
      return message.tag == Tag::order && message.number == consumed();
    });
  }

  [[nodiscard]] bool has_order() const { return find_order() != channel_->control().end(); }

  void take_order() {
    const auto order = find_order();
    assigned_.clear();
    std::span<const std::byte> bytes = order->bytes;
    for (std::uint32_t batch = 0; take(bytes, batch);) assigned_.push_back(batch);
    channel_->drop_control(channel_->control(), order);
    ++own_.orders;
  }

  SemiAsync settings_;
  Channel* channel_;
  PodVector<Pace> paces_;
  RoundState<P> state_{paces_.size(), 0, 0};
  Leader<P> leader_{settings_, *channel_, state_};
  Messages decisions_;  ///< The decisions whose results this rank has yet to get.
  RankReport own_;
  Participants participants_;
  PodVector<std::uint32_t> assigned_;
  std::optional<double> left_;  ///< When the latest result was handed out.
  std::optional<std::uint64_t> joined_;
  double joined_at_ = 0;
  std::uint64_t arrivals_ = 0;
  std::size_t most_owners_ = 1;
};

}  // namespace qcomm::detail
