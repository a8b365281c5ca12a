#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/protocols/packets/credits.hpp>
#include <qcomm/detail/protocols/packets/lanes.hpp>
#include <qcomm/detail/protocols/packets/pacer.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// The port, the clock and the current round, which all of a rank's `Partner`s share.
template <class P>
struct PortState {
  P* port;
  Stats* stats;
  typename P::Traits traits = port->traits();
  PacketHead topic{};  ///< The current round and its fingerprint.
  double now = 0;
  std::size_t just_missed = 0;  ///< Chunks that came after an early timeout.
  std::vector<std::byte> head{};

  [[nodiscard]] PacketHead head_for(PacketKind kind) const {
    PacketHead made = topic;
    made.kind = kind;
    return made;
  }

  bool send(int peer, const PacketHead& first, std::span<const std::byte> second,
            std::span<const std::byte> body, bool surely = false) {
    head.resize(sizeof first + second.size());
    copy_bytes(second, copy_bytes(bytes_of(first), head.data()));
    if (surely) port->send_surely(peer, head, body);
    if (!surely && !port->send(peer, head, body)) return false;
    stats->wire_bytes += head.size() + body.size();
    return true;
  }
};

/// The protocol with one peer. Chunks travel in both directions. Status packets return credits,
/// mark the end of a lane (the chunks of one stage), ask for missing chunks and close the lane.
///
/// A status is sent only as a reply, or as a timed probe. On a lossless port only one probe is
/// unanswered at a time. So a peer that is not polling is sent a bounded amount.
template <class P>
class Partner {
 public:
  Partner(PortState<P>& shared, int rank, std::size_t share)
      : shared_{&shared}, rank_{rank}, share_{share} {}

  std::array<OutLane, 2> out;
  std::array<InLane, 2> in;
  std::size_t grant = 0;  ///< How many chunks in flight the next status will allow the peer.
  /// The chunks that the peer has sent, and those that arrived, since `Transfers` last read these.
  std::size_t expected = 0;
  std::size_t received = 0;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] bool is_ahead() const { return ahead(round_, shared_->topic.round) > 0; }
  [[nodiscard]] bool needs_nothing() const { return out[up].is_closed && out[down].is_closed; }
  [[nodiscard]] bool gives_nothing() const { return in[up].is_closed && in[down].is_closed; }
  [[nodiscard]] bool is_done() const { return needs_nothing() && gives_nothing(); }

  void release(Leg leg, bool pushes) {
    out[leg].release(pushes, credits_.sent());
    if (out[leg].has_ended()) probe_soon();
  }

  /// Starts the round, whose lanes must be open. Calls `replay` for each packet that came early.
  template <class Replay>
  void start(const Replay& replay) {
    pacer_.stop_timing();
    is_present_ = false;
    rest();
    if (is_ahead()) return note_gone();
    if (early_sizes_.empty()) return;
    std::swap(early_, replayed_);
    std::swap(early_sizes_, replayed_sizes_);
    early_sizes_.clear();
    early_.clear();
    std::span<const std::byte> left = replayed_;
    for (const std::size_t size : replayed_sizes_) {
      replay(left.first(size));
      left = left.subspan(size);
    }
    send_status();
  }

  void close(Leg leg) {
    if (std::exchange(in[leg].is_closed, true)) return;
    // A peer that has sent nothing in this round will probe for the status. Any other must be told
    // now that the lane is closed, since this rank may never call again.
    if (!is_present_) return;
    send_status(false, 2);
    if (gives_nothing() && shared_->traits.loses) send_status(false, 1, true);
  }

  /// Sends up to a batch of chunks, or a probe that is due. Returns when to call again.
  double transmit() {
    for (const Leg leg : {up, down}) {
      if (out[leg].has_work()) {
        if (const double again = send_chunks(leg); again < HUGE_VAL) return again;
        break;
      }
    }
    if (is_done() || is_ahead() || (is_unanswered_ && !shared_->traits.loses)) return HUGE_VAL;
    if (shared_->now >= probe_at_) {
      send_status(true, is_urgent_ ? 2 : 1);
      is_unanswered_ = true;
      is_urgent_ = false;
      probe_at_ = shared_->now + probe_every_;
      probe_every_ = std::min(2 * probe_every_, std::min(0.05, shared_->traits.timeout / 4));
    }
    return probe_at_;
  }

  /// Records that a packet of any kind has come from the peer, which sent it in `round`.
  void hear(std::uint32_t round) {
    is_unanswered_ = false;
    if (ahead(round, round_) <= 0) return;
    round_ = round;
    early_.clear();
    early_sizes_.clear();
    if (is_ahead()) note_gone();
  }

  void count_arrival() {
    ++received_;
    ++received;
  }

  /// Stores a chunk of a later round. Its credit is not returned until that round uses it.
  void hold(const PacketHead& head, std::span<const std::byte> packet) {
    if (head.round != round_ || early_sizes_.size() >= 2 * share_) {
      ++shared_->stats->packets.late;
      return;
    }
    early_.reserve(share_ * shared_->traits.packet_bytes);
    early_sizes_.reserve(share_);
    early_.insert(early_.end(), packet.begin(), packet.end());
    early_sizes_.push_back(packet.size());
  }

  /// Handles a chunk of the current round or an earlier one.
  void take_chunk(const PacketHead& head, std::span<const std::byte> body) {
    PacketCounts& counts = shared_->stats->packets;
    const Leg leg = head.kind == PacketKind::up ? up : down;
    InLane& lane = in[leg];
    const bool is_current = head.round == shared_->topic.round;
    if (is_current && head.chunk >= lane.run.chunks) {
      ++counts.out_of_range;
      return;
    }
    if (is_current && body.size() != lane.run.mask_bytes + lane.run.chunk(head.chunk).size()) {
      ++counts.truncated;
      return;
    }
    see(head.sent);
    is_present_ |= is_current;
    if (is_current && lane.has(head.chunk)) {
      ++counts.duplicate;
    } else if (!is_current || lane.is_closed) {
      ++counts.late;
      shared_->just_missed += is_current && lane.was_cut_short ? 1 : 0;
    } else {
      lane.store(head.chunk, body);
      if (lane.is_full()) return close(leg);
    }
    if (head.wants_status != 0) send_status();
  }

  void take_status(const PacketHead& head, std::span<const std::byte> body) {
    PacketCounts& counts = shared_->stats->packets;
    PeerStatus status;
    if (!take(body, status) || body.size() % sizeof(Gap) != 0) {
      ++counts.truncated;
      return;
    }
    if (!credits_.renew(status.seen, status.grant)) {
      ++counts.out_of_range;
      return;
    }
    pacer_.hear(status, shared_->now);
    if (early_sizes_.empty()) see(head.sent);
    if (head.round == shared_->topic.round) {
      is_present_ = true;
      follow(status, body);
    }
    if (head.wants_status != 0) send_status();
  }

  [[nodiscard]] std::size_t bytes() const { return early_.capacity() + replayed_.capacity(); }

 private:
  void see(std::uint32_t sent) {
    if (ahead(sent, seen_) <= 0) return;
    expected += sent - seen_;
    seen_ = sent;
  }

  void note_gone() {
    for (const Leg leg : {up, down}) out[leg].is_closed = in[leg].has_ended = true;
  }

  void follow(const PeerStatus& status, std::span<const std::byte> gaps) {
    const std::array takes{out[up].takes_gaps(status.seen), out[down].takes_gaps(status.seen)};
    for (Gap gap; take(gaps, gap);) {
      if (gap.leg > down || (takes[gap.leg] && !out[gap.leg].repeat(gap))) {
        ++shared_->stats->packets.out_of_range;
      }
    }
    for (const Leg leg : {up, down}) {
      out[leg].is_closed |= (status.closed >> leg & 1) != 0;
      in[leg].has_ended |= (status.ended >> leg & 1) != 0;
      if (in[leg].has_ended && in[leg].is_full()) close(leg);
    }
  }

  /// Returns the time at which more can be sent, or infinity if a status must arrive first.
  double send_chunks(Leg leg) {
    OutLane& lane = out[leg];
    const bool is_paced = shared_->traits.loses;
    const std::size_t window = std::min(is_paced ? pacer_.window() : SIZE_MAX, credits_.grant());
    const std::size_t allowed = is_paced ? pacer_.allowance(shared_->now) : SIZE_MAX;
    if (credits_.left(window) == 0) return HUGE_VAL;
    if (allowed == 0) return pacer_.next_allowance();
    const std::size_t batch = std::clamp<std::size_t>(window / 2, 1, 60);
    for (auto left = std::min({credits_.left(window), allowed, batch}); left != 0; --left) {
      PacketHead head = shared_->head_for(leg == up ? PacketKind::up : PacketKind::down);
      head.chunk = lane.next();
      head.sent = credits_.sent() + 1;
      const bool asks = 4 * (unreported_ + 1) >= window || credits_.left(window) == 1;
      head.wants_status = asks ? 1 : 0;
      if (!shared_->send(rank_, head, lane.run.mask(head.chunk), lane.run.chunk(head.chunk))) {
        return shared_->now + 1e-3;
      }
      unreported_ = asks ? 0 : unreported_ + 1;
      credits_.spend();
      if (is_paced) pacer_.spend();
      if (asks && is_present_) pacer_.time(head.sent, shared_->now);
      shared_->stats->packets.resent += lane.is_repeating() ? 1 : 0;
      lane.advance(head.sent);
      rest();
      if (lane.has_ended()) {
        if (is_paced) probe_soon();
        break;
      }
    }
    return shared_->now;
  }

  void rest() {
    probe_every_ = std::clamp(2 * pacer_.round_trip(), 1e-3, 0.05);
    if (!is_urgent_) probe_at_ = shared_->now + probe_every_;
  }

  void probe_soon() {
    is_urgent_ = true;
    probe_at_ = 0;
  }

  /// A lossy port gets `copies` copies, so that losing one does not mean waiting for a timer.
  void send_status(bool is_probe = false, int copies = 1, bool surely = false) {
    PacketHead head = shared_->head_for(PacketKind::status);
    head.sent = credits_.sent();
    head.wants_status = is_probe ? 1 : 0;
    PeerStatus status{seen_, received_, static_cast<std::uint16_t>(grant)};
    std::array<Gap, OutLane::most_gaps> gaps;
    const std::size_t room =
        (shared_->traits.packet_bytes - sizeof head - sizeof status) / sizeof(Gap);
    std::size_t used = 0;
    for (const Leg leg : {up, down}) {
      if (in[leg].is_closed) status.closed |= static_cast<std::uint8_t>(1 << leg);
      if (out[leg].has_ended()) status.ended |= static_cast<std::uint8_t>(1 << leg);
      used = in[leg].list_gaps(leg, std::span{gaps}.first(std::min(room, gaps.size())), used);
    }
    for (int copy = 0; copy < (shared_->traits.loses ? copies : 1); ++copy) {
      shared_->send(rank_, head, bytes_of(status), std::as_bytes(std::span{gaps}.first(used)),
                    surely);
    }
  }

  PortState<P>* shared_;
  int rank_;
  std::size_t share_;
  Credits credits_;
  Pacer pacer_;
  std::uint32_t round_ = 0;  ///< The latest that the peer is known to have reached.
  std::uint32_t seen_ = 0;
  std::uint32_t received_ = 0;
  std::size_t unreported_ = 0;
  double probe_at_ = 0;
  double probe_every_ = 0;
  bool is_present_ = false;  ///< It has been heard in this round.
  bool is_unanswered_ = false;
  bool is_urgent_ = false;
  std::vector<std::byte> early_;
  PodVector<std::size_t> early_sizes_;
  std::vector<std::byte> replayed_;
  PodVector<std::size_t> replayed_sizes_;
};

}  // namespace qcomm::detail
