#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/engine/polled/model_pieces.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// What a rank keeps for one run of `Gossip`. push_sum.hpp explains the terms.
template <class P>
struct GossipState {
  struct Edge {
    Credits credits;      ///< In messages.
    StateArray sent;      ///< The values that the messages to this peer have added up to.
    StateArray received;  ///< The same, from this peer. A message holds only the change.
    std::uint32_t taken = 0;
    double since = 0;  ///< When it last kept up or, after its flush, was sent a keep-alive.
    bool has_flushed = false;
    std::size_t latest_bytes = 0;  ///< Of the latest message to this peer.

    /// A message that takes several calls to leave gains nothing from another queued behind it.
    [[nodiscard]] bool has_room() const {
      return !has_flushed && credits.left(latest_bytes > long_message ? 1 : window) != 0;
    }
    [[nodiscard]] bool is_idle() const { return credits.sent() == credits.seen(); }
  };

  GossipState(PodVector<int> to, int ranks, std::uint64_t first, std::size_t count,
              std::span<const std::size_t> lengths)
      : neighbours{std::move(to)},
        edges(static_cast<std::size_t>(ranks)),
        pieces{count, lengths},
        first_number{first} {
    weights.assign(pieces.all.size(), 1);
  }

  template <class T, class Space>
  std::span<T> estimate_on(const Space& space) {
    return {reinterpret_cast<T*>(estimate.on(space, pieces.count * sizeof(T))), pieces.count};
  }

  [[nodiscard]] double least_weight() const { return *std::ranges::min_element(weights); }
  [[nodiscard]] double most_weight() const { return *std::ranges::max_element(weights); }

  Edge& edge(int rank) { return edges[static_cast<std::size_t>(rank)]; }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = estimate.size() + owed.size();
    for (const StateArray& array : adaptors.arrays) total += array.size();
    for (const Edge& each : edges) total += each.sent.size() + each.received.size();
    return total;
  }

  void read_control(ReliableChannel<P>& channel) {
    auto& control = channel.control();
    for (auto message = control.begin(); message != control.end();
         message = channel.drop_control(control, message)) {
      Edge& from = edge(message->peer);
      from.since = channel.now();
      if (message->tag == Tag::flush) from.has_flushed = true;
      if (message->tag == Tag::taken)
        from.credits.renew(static_cast<std::uint32_t>(message->number), window);
    }
  }

  /// Throws `Timeout` if a peer has left a message unacknowledged for too long. Sends keep-alives
  /// to the peers that are waiting in a flush.
  void keep_in_touch(ReliableChannel<P>& channel) {
    const double now = channel.now();
    for (int peer = 0; peer < channel.ranks(); ++peer) {
      Edge& to = edge(peer);
      if (to.has_flushed && now - to.since > channel.timeout() / 4) {
        channel.tell(peer, Tag::credit, 0);
        to.since = now;
      }
      if (!to.has_flushed && !to.is_idle() && now - to.since > channel.timeout()) {
        throw timed_out(channel.rank(), Seconds{channel.timeout()}, text("rank ", peer));
      }
    }
  }

  static constexpr std::size_t window = 2;
  static constexpr std::size_t long_message = std::size_t{4} << 20;

  PodVector<int> neighbours;
  std::vector<Edge> edges;
  ModelPieces pieces;
  PodVector<double> weights;  ///< One for each piece.
  StateArray estimate;
  StateArray owed;  ///< Mass that the caller has added, and that is not yet in the estimate.
  SlotState adaptors;
  std::size_t turn = 0;
  std::uint64_t first_number;
  std::uint64_t messages = 0;
};

}  // namespace qcomm::detail
