#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/incast.hpp>
#include <qcomm/detail/protocols/packets/notices.hpp>
#include <qcomm/detail/protocols/packets/partner.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/detail/util/waiting_hook.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// When a phase stops waiting.
struct Cutoff {
  double deadline = HUGE_VAL;  ///< On the port's clock. Without one, nothing may be missing.
  double grace = 0;            ///< The extra wait once every sender has sent its last chunk.
};

/// Moves chunks between this rank and its partners, round by round. It works only while it is
/// called, so a round ends once no partner needs this rank.
template <class P>
class Transfers {
  using Partner = detail::Partner<P>;

 public:
  Transfers(P& port, Stats& stats, int rank, int ranks, std::span<const int> partners)
      : shared_{&port, &stats},
        rank_{rank},
        notices_{shared_, rank, ranks},
        incast_{shared_.traits.capacity, partners.size()},
        peers_(static_cast<std::size_t>(ranks)) {
    partners_.reserve(partners.size());
    for (const int peer : partners) {
      of(peer).partner = &partners_.emplace_back(shared_, peer, incast_.share());
    }
  }

  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers() = default;

  [[nodiscard]] Partner& partner(int rank) { return *of(rank).partner; }
  [[nodiscard]] double now() { return shared_.now = shared_.port->now(); }
  [[nodiscard]] const Port::Traits& traits() const { return shared_.traits; }
  [[nodiscard]] std::size_t take_just_missed() { return std::exchange(shared_.just_missed, 0); }

  [[nodiscard]] bool is_behind() const {
    return std::ranges::any_of(partners_, [](const Partner& p) { return p.is_ahead(); });
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const Partner& partner : partners_) total += partner.bytes();
    return total;
  }

  /// Opens the next round, with all lanes closed. A `fault` is thrown here, and on every rank.
  void begin(std::uint64_t fingerprint, const FunctionRef<std::string()>& words,
             const std::string& fault) {
    ++shared_.topic.round;
    shared_.topic.limit = 0;
    is_mute_ = has_sent_marker_ = false;
    // After a long time outside the library, a peer's silence proves nothing: restart the timeouts.
    if (const double left = shared_.now; now() - left > shared_.traits.timeout / 2) {
      for (Peer& peer : peers_) peer.silent_since = -1;
    }
    shared_.topic.fingerprint = static_cast<std::uint32_t>(fingerprint);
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

  /// Ends the round with `InvalidArgument`, here and on every rank that still needs this one.
  [[noreturn]] void refuse(const std::string& fault) { notices_.refuse(fault); }

  /// Makes every other rank throw.
  void give_up(std::string_view reason) {
    notices_.tell(shared_.head_for(PacketKind::failure), reason);
  }

  /// Puts a time limit into this round's packets. `largest_limit` then covers the partners' too.
  void announce_limit(std::uint16_t code) { shared_.topic.limit = code; }
  [[nodiscard]] std::uint16_t largest_limit() const { return shared_.topic.limit; }

  /// Starts the round with every partner. The lanes must be open.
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
        is_early = shared_.now + cutoff.grace < cutoff.deadline;
        if (is_early) cutoff.deadline = shared_.now + cutoff.grace;
      }
      return all([&](const Partner& p) { return p.in[leg].is_closed; });
    };
    serve(is_over, cutoff.deadline);
    for (const int rank : senders) {
      partner(rank).in[leg].was_cut_short = is_early;
      partner(rank).close(leg);
    }
    shared_.port->push();
  }

  /// Keeps answering until no partner needs more chunks from this rank, or until the deadline.
  void finish(double deadline) {
    serve([&] { return std::ranges::all_of(partners_, &Partner::needs_nothing); }, deadline);
    notices_.end();
  }

  /// A barrier, after which no reliable packet is on its way to this rank. With `is_last` it also
  /// waits until this rank's own packets have left.
  void meet(bool is_last) {
    start();
    notices_.tell(shared_.head_for(PacketKind::marker));
    has_sent_marker_ = true;
    is_mute_ = is_last;
    const auto are_all_here = [&] {
      bool all = true;
      for (int peer = 0; std::cmp_less(peer, peers_.size()); ++peer) {
        if (notices_.has_flushed(peer) && !(is_last && shared_.port->is_sending(peer))) continue;
        all = false;
        check_alive(peer);
      }
      return all;
    };
    serve(are_all_here, HUGE_VAL);
  }

 private:
  struct Peer {
    Partner* partner = nullptr;
    double silent_since = -1;  ///< When the wait for it began, or -1 if it has been heard since.
  };

  Peer& of(int rank) { return peers_[static_cast<std::size_t>(rank)]; }

  void check_alive(int rank) {
    double& since = of(rank).silent_since;
    if (since < 0) since = shared_.now;
    if (shared_.now - since <= shared_.traits.timeout) return;
    const Timeout error = timed_out(rank_, Seconds{shared_.traits.timeout}, text("rank ", rank));
    notices_.tell(shared_.head_for(PacketKind::timeout), error.what());
    throw Timeout{error};
  }

  /// `deadline` may change while it runs.
  template <class IsOver>
  void serve(const IsOver& is_over, const double& deadline) {
    is_bounded_ = deadline < HUGE_VAL;
    for (bool has_looked = false;; has_looked = true) {
      double wake = now() + std::min(0.05, shared_.traits.timeout / 4);
      for (std::size_t i = 0; i < partners_.size(); ++i) {
        Partner& partner = partners_[(turn_ + i) % partners_.size()];
        wake = std::min(wake, partner.transmit());
        if (partner.is_done()) continue;
        Peer& peer = of(partner.rank());
        if (peer.silent_since < 0) peer.silent_since = shared_.now;
        if (has_looked) check_alive(partner.rank());
      }
      ++turn_;
      if (is_over()) break;
      // Packets that are already queued count, even if this rank reads them after the deadline.
      const bool is_late = shared_.now >= deadline;
      receive(std::min(wake, deadline), is_late ? shared_.traits.capacity : 256);
      if (is_late) break;
    }
    shared_.port->push();
  }

  void receive(double until, std::size_t most) {
    auto packet = receive_and_serve(*shared_.port, until);
    static_cast<void>(now());
    share_room();
    for (; packet; packet = shared_.port->receive(0)) {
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
    PacketCounts& counts = shared_.stats->packets;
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
    const std::int32_t lead = ahead(head.round, shared_.topic.round);
    // A packet of a later round does not reset the timeout of a wait without a deadline, since its
    // sender will never send what this round lacks.
    if (lead <= 0 || is_bounded_ || peer.partner == nullptr || peer.partner->is_done()) {
      peer.silent_since = -1;
    }
    if (peer.partner != nullptr) peer.partner->hear(head.round);
    if (is_notice) {
      notices_.add(packet.peer, head, body);
      return notices_.review();
    }
    if (lead == 0 && head.fingerprint != shared_.topic.fingerprint) return notices_.dispute();
    if (is_mute_) return;
    if (lead == 0) shared_.topic.limit = std::max(shared_.topic.limit, head.limit);
    // The marker answers a peer that is behind, which might never receive a reply that followed it.
    if (has_sent_marker_ && lead <= 0) head.wants_status = 0;
    if (head.kind == PacketKind::status) return peer.partner->take_status(head, body);
    if (!is_replay) peer.partner->count_arrival();
    lead > 0 ? peer.partner->hold(head, packet.bytes) : peer.partner->take_chunk(head, body);
  }

  PortState<P> shared_;
  int rank_;
  Notices<P> notices_;
  Incast incast_;
  std::vector<Peer> peers_;
  std::vector<Partner> partners_;
  std::size_t turn_ = 0;
  bool is_bounded_ = false;
  bool has_sent_marker_ = false;
  bool is_mute_ = false;
};

}  // namespace qcomm::detail
