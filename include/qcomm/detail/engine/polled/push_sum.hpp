#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/tiles/norms.hpp>
#include <qcomm/detail/engine/polled/message_coder.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <span>
#include <vector>

// Push-sum. A rank's mass is its weight times its estimate, plus what it owes, and a message's is
// its weight times what it decodes to. A sender gives up just that mass, so no compressor can
// change the total.

namespace qcomm::detail {

struct GossipState {
  struct Edge {
    Credits credits;      ///< In messages.
    StateArray sent;      ///< What the latest message to this rank stood for,
    StateArray received;  ///< and the latest from it. The next holds only the difference.
    std::uint32_t taken = 0;
    double since = 0;  ///< When it was last known to keep up or, once it has flushed, last greeted.
    bool has_flushed = false;

    [[nodiscard]] bool is_idle() const { return credits.sent() == credits.seen(); }
  };

  GossipState(std::vector<int> to, int ranks, std::uint64_t first)
      : neighbours{std::move(to)}, edges(static_cast<std::size_t>(ranks)), first_number{first} {}

  Edge& edge(int rank) { return edges[static_cast<std::size_t>(rank)]; }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = estimate.size() + owed.size();
    for (const Edge& each : edges) total += each.sent.size() + each.received.size();
    return total;
  }

  void read_notes(ReliableChannel& channel) {
    ReliableChannel::Letters& notes = channel.notes();
    for (auto note = notes.begin(); note != notes.end(); note = channel.drop_note(notes, note)) {
      Edge& from = edge(note->peer);
      from.since = channel.now();
      if (note->subject == Subject::flush) from.has_flushed = true;
      if (note->subject == Subject::taken)
        from.credits.renew(static_cast<std::uint32_t>(note->number), window);
    }
  }

  /// Throws for a rank that has left a message for too long, and shows those that wait in a flush
  /// that this one is alive.
  void keep_in_touch(ReliableChannel& channel) {
    const double now = channel.now();
    for (int peer = 0; peer < channel.ranks(); ++peer) {
      Edge& to = edge(peer);
      if (to.has_flushed && now - to.since > channel.timeout() / 4) {
        channel.tell(peer, Subject::credit, 0);
        to.since = now;
      }
      if (!to.has_flushed && !to.is_idle() && now - to.since > channel.timeout()) {
        throw timed_out(channel.rank(), Seconds{channel.timeout()}, text("rank ", peer));
      }
    }
  }

  static constexpr std::size_t window = 2;

  std::vector<int> neighbours;
  std::vector<Edge> edges;
  StateArray estimate;
  StateArray owed;  ///< Mass that the caller has added, and that is not yet in the estimate.
  double weight = 1;
  std::size_t turn = 0;
  std::uint64_t first_number;
  std::uint64_t messages = 0;
};

/// One call's work.
template <class T, class Space>
class PushSum {
  using B = Backend<Space>;

 public:
  PushSum(GossipState& state, ReliableChannel& channel, Workspace<Space>& work,
          MessageCoder<T>& coder, std::vector<std::byte>& message, std::span<T> values,
          bool is_lossless)
      : state_{&state},
        channel_{&channel},
        work_{&work},
        coder_{&coder},
        message_{&message},
        values_{values},
        estimate_{array(state.estimate)},
        is_lossless_{is_lossless} {}

  /// Takes in what has arrived, and adds to the mass what the caller has changed since the last
  /// call. Returns the number of messages.
  int absorb(bool is_first, bool is_last) {
    if (is_first) copy(estimate_, values_);
    add(values_, estimate_, -1);
    int count = 0;
    ReliableChannel::Letters& parcels = channel_->parcels();
    for (auto parcel = parcels.begin(); parcel != parcels.end();
         parcel = channel_->drop_parcel(parcel), ++count) {
      take_in(*parcel);
      if (!is_last)
        channel_->tell(parcel->peer, Subject::taken, ++state_->edge(parcel->peer).taken);
    }
    if (is_first) return count;
    // A light rank would take too long a step, so it keeps the rest for later, like momentum.
    const double paid = is_last ? 1 : std::min(state_->weight, 1.0);
    const std::span<T> owed = array(state_->owed);
    add(owed, values_, 1);
    add(estimate_, owed, paid / state_->weight);
    multiply(work_->space, owed, static_cast<T>(1 - paid));
    return count;
  }

  /// To the next neighbour that has room, and to more while this rank has over its share of the
  /// weight. It keeps a quarter at least, or it would owe ever more.
  void push() {
    double needed = 0.5;
    for (std::size_t left = state_->neighbours.size(); left != 0 && state_->weight >= needed;
         --left) {
      const int peer = state_->neighbours[state_->turn++ % state_->neighbours.size()];
      const GossipState::Edge& edge = state_->edge(peer);
      if (edge.has_flushed || edge.credits.left(GossipState::window) == 0) continue;
      send(peer);
      needed = 1;
    }
  }

  void write_estimate() { copy(values_, estimate_); }

 private:
  struct Head {
    double weight = 0;
    double scale = 1;  ///< Of the decoded difference.
  };

  std::span<T> array(StateArray& held) const {
    return {reinterpret_cast<T*>(held.on(work_->space, values_.size_bytes())), values_.size()};
  }

  std::span<T> scratch() const {
    return {reinterpret_cast<T*>(work_->decoded.reserve(values_.size_bytes())), values_.size()};
  }

  void copy(std::span<T> to, std::span<const T> from) const {
    work_->launcher.copy(to.data(), from.data(), to.size());
  }

  void add(std::span<T> to, std::span<const T> from, double factor) const {
    add_scaled(work_->space, to.data(), from, static_cast<T>(factor));
  }

  /// Moves the estimate by a share of the way to `other`. The two factors add up to exactly 1, or
  /// the model would shrink or grow with each message.
  void move_toward(std::span<const T> other, double share) const {
    const double rest = 1 - static_cast<double>(static_cast<T>(share));
    const auto kept = static_cast<T>(rest);
    multiply(work_->space, estimate_, kept);
    add(estimate_, other, 1 - static_cast<double>(kept));
  }

  void take_in(const Letter& parcel) {
    std::span<const std::byte> bytes = parcel.bytes;
    Head head;
    take(bytes, head);
    std::span<T> model = scratch();
    coder_->decode(bytes, {parcel.peer, parcel.number}, model);
    if (!is_lossless_) {
      const std::span<T> reference = array(state_->edge(parcel.peer).received);
      add(reference, model, head.scale);
      model = reference;
    }
    state_->weight += head.weight;
    move_toward(model, head.weight / state_->weight);
  }

  void send(int peer) {
    GossipState::Edge& edge = state_->edge(peer);
    const Stamp stamp{channel_->rank(), hash_combine(state_->first_number, state_->messages++)};
    Head head{.weight = state_->weight / 2};
    message_->resize(sizeof head);
    if (is_lossless_) {
      coder_->encode(estimate_, stamp, *message_);
    } else {
      encode_difference(array(edge.sent), stamp, head);
    }
    std::ranges::copy(bytes_of(head), message_->begin());
    channel_->post(peer, Subject::part, stamp.number, *message_);
    channel_->stats().raw_bytes += values_.size_bytes();
    state_->weight -= head.weight;
    if (edge.is_idle()) edge.since = channel_->now();
    edge.credits.spend();
  }

  /// A coarse compressor would push the estimates apart. So the message is scaled to fit best, and
  /// carries the less weight the more it misses.
  void encode_difference(std::span<T> reference, Stamp stamp, Head& head) {
    const std::span<T> difference = values_;
    const std::span<T> decoded = scratch();
    copy(difference, estimate_);
    add(difference, reference, -1);
    coder_->encode(difference, stamp, *message_);
    coder_->decode(std::span{*message_}.subspan(sizeof head), stamp, decoded);
    const double wanted = length(difference);
    const double got = length(decoded) / wanted;
    add(difference, decoded, -1);
    const double missed = length(difference) / wanted;
    if (missed > 0.25 && got < HUGE_VAL) {
      const double overlap = std::max(1 + got * got - missed * missed, 0.0) / 2;
      const double cosine = got > 0 ? overlap / got : 0;
      head.scale = got > 0 ? cosine / got : 1;
      head.weight *= std::max(cosine * cosine * cosine * cosine, 1.0 / 64);
    }
    add(reference, decoded, head.scale);
    move_toward(reference, -head.weight / (state_->weight - head.weight));
  }

  [[nodiscard]] double length(std::span<const T> values) const {
    const Norms norms = measure_norms(work_->space, values, true, work_->summary_scratch());
    return norms.largest * std::sqrt(norms.squares);
  }

  GossipState* state_;
  ReliableChannel* channel_;
  Workspace<Space>* work_;
  MessageCoder<T>* coder_;
  std::vector<std::byte>* message_;
  std::span<T> values_;
  std::span<T> estimate_;
  bool is_lossless_;
};

}  // namespace qcomm::detail
