#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <qcomm/core/stats.hpp>
#include <qcomm/core/transport.hpp>
#include <span>

namespace qcomm {

/// One collective's own line to every rank, for reducers that do not wait for everyone. It moves
/// packets of host memory, and no member but `receive` waits. A packet is given in two pieces,
/// which are copied. Its user limits what is in flight.
class Port {
 public:
  struct Traits {
    std::size_t packet_bytes = 0;  ///< The most that a packet holds; the same on all ranks.
    std::size_t capacity = 0;      ///< How many packets can wait for this rank.
    bool loses = false;            ///< Whether `send` may lose, repeat or reorder packets.
    double timeout = 0;            ///< Seconds of silence after which a peer counts as dead.
  };

  struct Packet {
    int peer = 0;
    std::span<const std::byte> bytes;  ///< Valid until the next `receive`.
  };

  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  [[nodiscard]] virtual Traits traits() const = 0;

  /// In seconds, from 0 up. Ranks need not share a clock.
  [[nodiscard]] virtual double now() = 0;

  /// The packet arrives, after earlier ones that were sent this way.
  virtual void send_surely(int peer, std::span<const std::byte> head,
                           std::span<const std::byte> body) = 0;

  /// False if there is no room now. The packet may wait for `push`, or a `receive` that waits.
  virtual bool send(int peer, std::span<const std::byte> head, std::span<const std::byte> body) {
    send_surely(peer, head, body);
    return true;
  }

  virtual void push() {}

  /// Waits for a packet until `until` at the latest. It may give up earlier.
  virtual std::optional<Packet> receive(double until) = 0;

  /// Whether packets for `peer` still need calls of `receive` on this rank in order to arrive.
  [[nodiscard]] virtual bool is_sending(int /*peer*/) { return false; }

  /// Says that all that was surely sent to this rank has been received, and that no more will come.
  virtual void close() {}
};

/// Has ports. Every rank opens its own in the same order. Unless `may_lose`, the port must not. It
/// adds its own headers, and the packets that it drops, to `stats`.
template <class T>
concept PollingTransport = Transport<T> && requires(T& transport, Stats& stats, bool may_lose) {
  { transport.open_port(stats, may_lose) } -> std::convertible_to<std::unique_ptr<Port>>;
};

}  // namespace qcomm
