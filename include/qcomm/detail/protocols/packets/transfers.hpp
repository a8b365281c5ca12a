#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/incast.hpp>
#include <qcomm/detail/protocols/packets/notices.hpp>
#include <qcomm/detail/protocols/packets/partner.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// When a stage stops waiting.
struct Cutoff {
  double deadline = HUGE_VAL;  ///< On the port's clock. Without one, nothing may be missing.
  double grace = 0;            ///< After every sender's end has been seen.
};

/// Moves chunks between this rank and its partners, round by round. It works only while it is
/// called, so a round ends once no partner needs this rank.
class Transfers {
 public:
  Transfers(Port& port, Stats& stats, int rank, int ranks, std::span<const int> partners)
      : line_{&port, &stats},
        rank_{rank},
        notices_{line_, rank, ranks},
        incast_{line_.traits.capacity, partners.size()},
        peers_(static_cast<std::size_t>(ranks)) {
    partners_.reserve(partners.size());
    for (const int peer : partners) {
      of(peer).partner = &partners_.emplace_back(line_, peer, incast_.share());
    }
  }

  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers() = default;

  [[nodiscard]] Partner& partner(int rank) { return *of(rank).partner; }
  [[nodiscard]] double now() { return line_.now = line_.port->now(); }
  [[nodiscard]] const Port::Traits& traits() const { return line_.traits; }
  [[nodiscard]] std::size_t take_just_missed() { return std::exchange(line_.just_missed, 0); }

  [[nodiscard]] bool is_behind() const {
    return std::ranges::any_of(partners_, [](const Partner& p) { return p.is_ahead(); });
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const Partner& partner : partners_) total += partner.bytes();
    return total;
  }

  /// Opens the next round, with all lanes closed. A `fault` is thrown here, and on every rank.
  void begin(std::uint64_t fingerprint, const Notices::Words& words, const std::string& fault) {
    ++line_.topic.round;
    is_mute_ = false;
    // While this rank was away for long, it could not have heard anyone.
    if (const double left = line_.now; now() - left > line_.traits.timeout / 2) {
      for (Peer& peer : peers_) peer.silent_since = -1;
    }
    line_.topic.fingerprint = static_cast<std::uint32_t>(fingerprint);
    for (Partner& partner : partners_) {
      for (const Leg leg : {up, down}) {
        partner.in[leg].open({}, false);
        partner.in[leg].is_closed = partner.out[leg].is_closed = true;
      }
    }
    notices_.begin(words);
    if (!fault.empty()) notices_.refuse(fault);
    notices_.review();
  }

  /// Once the lanes are open.
  void start() {
    static_cast<void>(now());
    for (Partner& partner : partners_) {
      partner.grant = incast_.share();
      partner.start(
          [&](std::span<const std::byte> packet) { handle({partner.rank(), packet}, true); });
    }
  }

  /// Waits for the lanes from `senders`, and closes them.
  void gather(std::span<const int> senders, Leg leg, Cutoff cutoff) {
    const bool is_bounded = cutoff.deadline < HUGE_VAL;
    const auto all = [&](const auto& holds) {
      return std::ranges::all_of(senders, [&](int rank) { return holds(partner(rank)); });
    };
    bool is_early = false;
    const auto is_over = [&] {
      if (is_bounded && !is_early && all([&](const Partner& p) {
            const InLane& lane = p.in[leg];
            return lane.is_closed || p.is_ahead() || (lane.has_ended && !lane.asks_again);
          })) {
        is_early = line_.now + cutoff.grace < cutoff.deadline;
        if (is_early) cutoff.deadline = line_.now + cutoff.grace;
      }
      return all([&](const Partner& p) { return p.in[leg].is_closed; });
    };
    serve(is_over, cutoff.deadline);
    for (const int rank : senders) {
      partner(rank).in[leg].was_cut_short = is_early;
      partner(rank).close(leg);
    }
    line_.port->push();
  }

  /// Stays until the partners have what they want of this rank.
  void finish(double deadline) {
    serve([&] { return std::ranges::all_of(partners_, &Partner::needs_nothing); }, deadline);
    notices_.end();
  }

  /// A round in which every rank waits for all. After the last one, nothing is in flight.
  void meet(bool is_last) {
    start();
    notices_.tell(line_.head_for(PacketKind::marker));
    is_mute_ = is_last;
    const auto are_all_here = [&] {
      bool all = true;
      for (int peer = 0; std::cmp_less(peer, peers_.size()); ++peer) {
        if (notices_.has_flushed(peer) && !(is_last && line_.port->is_sending(peer))) continue;
        all = false;
        check_alive(peer);
      }
      return all;
    };
    serve(are_all_here, HUGE_VAL);
    if (is_last) line_.port->close();
  }

 private:
  struct Peer {
    Partner* partner = nullptr;
    double silent_since = -1;  ///< When it was first missed, since it was last heard.
  };

  Peer& of(int rank) { return peers_[static_cast<std::size_t>(rank)]; }

  void check_alive(int rank) {
    double& since = of(rank).silent_since;
    if (since < 0) since = line_.now;
    if (line_.now - since <= line_.traits.timeout) return;
    const Timeout error = timed_out(rank_, Seconds{line_.traits.timeout}, text("rank ", rank));
    notices_.tell(line_.head_for(PacketKind::failure), error.what());
    throw Timeout{error};
  }

  /// `deadline` may change while it runs.
  template <class IsOver>
  void serve(const IsOver& is_over, const double& deadline) {
    is_bounded_ = deadline < HUGE_VAL;
    for (bool has_looked = false;; has_looked = true) {
      double wake = now() + std::min(0.05, line_.traits.timeout / 4);
      for (std::size_t i = 0; i < partners_.size(); ++i) {
        Partner& partner = partners_[(turn_ + i) % partners_.size()];
        wake = std::min(wake, partner.transmit());
        if (partner.is_done()) continue;
        Peer& peer = of(partner.rank());
        if (peer.silent_since < 0) peer.silent_since = line_.now;
        if (has_looked) check_alive(partner.rank());
      }
      ++turn_;
      if (is_over()) break;
      // What has arrived counts, even if this rank was kept from looking until too late.
      const bool is_late = line_.now >= deadline;
      receive(std::min(wake, deadline), is_late ? line_.traits.capacity : 256);
      if (is_late) break;
    }
    line_.port->push();
  }

  void receive(double until, std::size_t most) {
    auto packet = line_.port->receive(until);
    static_cast<void>(now());
    share_room();
    for (; packet; packet = line_.port->receive(0)) {
      handle(*packet, false);
      if (--most == 0) break;
    }
  }

  void share_room() {
    std::size_t before = 0;
    for (Partner& partner : partners_) {
      incast_.count(std::exchange(partner.expected, 0), std::exchange(partner.received, 0));
      const bool is_flowing = partner.in[up].is_flowing() || partner.in[down].is_flowing();
      partner.grant = is_flowing ? incast_.grant(before++) : incast_.share();
    }
  }

  void handle(const Port::Packet& packet, bool is_replay) {
    PacketCounts& counts = line_.stats->packets;
    std::span<const std::byte> body = packet.bytes;
    PacketHead head;
    if (!take(body, head)) {
      ++counts.truncated;
      return;
    }
    Peer& peer = of(packet.peer);
    const bool is_notice = head.kind >= PacketKind::marker;
    if (head.kind > PacketKind::failure || (peer.partner == nullptr && !is_notice)) {
      ++counts.out_of_range;
      return;
    }
    const std::int32_t lead = ahead(head.round, line_.topic.round);
    // A rank that has moved on is of no help to a wait without a deadline.
    if (lead <= 0 || is_bounded_ || peer.partner == nullptr || peer.partner->is_done()) {
      peer.silent_since = -1;
    }
    if (peer.partner != nullptr) peer.partner->hear(head.round);
    if (is_notice) {
      notices_.add(packet.peer, head, body);
      return notices_.review();
    }
    if (lead == 0 && head.fingerprint != line_.topic.fingerprint) return notices_.dispute();
    if (is_mute_) return;
    if (head.kind == PacketKind::status) return peer.partner->take_status(head, body);
    if (!is_replay) peer.partner->count_arrival();
    lead > 0 ? peer.partner->hold(head, packet.bytes) : peer.partner->take_chunk(head, body);
  }

  Line line_;
  int rank_;
  Notices notices_;
  Incast incast_;
  std::vector<Peer> peers_;
  std::vector<Partner> partners_;
  std::size_t turn_ = 0;
  bool is_bounded_ = false;
  bool is_mute_ = false;
};

}  // namespace qcomm::detail
