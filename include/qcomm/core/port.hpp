#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <qcomm/core/stats.hpp>
#include <qcomm/core/transport.hpp>
#include <span>

namespace qcomm {

/// One collective's private connection to every rank, for the reducers that do not wait for
/// everyone: `Deadline`, `SemiAsync` and `Gossip`. It moves packets of host memory, and only
/// `receive` waits. A packet is sent as a head and a body, which the port copies and joins. The
/// caller limits how many packets are in flight. A port throws `TransportError` if it fails.
class Port {
 public:
  /// The fixed properties of a port.
  struct Traits {
    std::size_t packet_bytes = 0;  ///< The most that a packet holds; the same on all ranks.
    std::size_t capacity = 0;      ///< How many packets can wait for this rank.
    bool loses = false;            ///< Whether `send` may lose, repeat or reorder packets.
    double timeout = 0;            ///< Seconds of silence after which a peer counts as dead.
  };

  /// A packet that has arrived.
  struct Packet {
    int peer = 0;                      ///< The rank that sent it.
    std::span<const std::byte> bytes;  ///< Its contents, valid until the next `receive`.
  };

  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  [[nodiscard]] virtual Traits traits() const = 0;  ///< Returns the port's properties.

  /// Returns the time in seconds, which is never negative. Ranks need not share a clock.
  [[nodiscard]] virtual double now() = 0;

  /// Sends a packet reliably. Such packets arrive in the order in which they were sent.
  virtual void send_surely(int peer, std::span<const std::byte> head,
                           std::span<const std::byte> body) = 0;

  /// Sends a packet that may be lost if `Traits::loses`, or returns false if there is no room for
  /// it now. The port may hold it back until `push`, or until a `receive` that waits.
  virtual bool send(int peer, std::span<const std::byte> head, std::span<const std::byte> body) {
    send_surely(peer, head, body);
    return true;
  }

  virtual void push() {}  ///< Sends the packets that `send` has held back.

  /// Returns the next packet, or nothing. It waits at most until `now()` reaches `until`.
  virtual std::optional<Packet> receive(double until) = 0;

  /// Whether packets for `peer` still need calls of `receive` on this rank in order to arrive.
  [[nodiscard]] virtual bool is_sending(int /*peer*/) { return false; }

  /// Tells the port that all reliable packets for this rank have been received, and no more will
  /// come.
  virtual void close() {}
};

/// A transport whose `open_port` makes a `Port`. All ranks open their ports in the same order. The
/// port may lose packets only if `may_lose` is true. It adds the bytes of its own headers, and the
/// packets that it drops, to `stats`.
template <class T>
concept PollingTransport = Transport<T> && requires(T& transport, Stats& stats, bool may_lose) {
  { transport.open_port(stats, may_lose) } -> std::convertible_to<std::unique_ptr<Port>>;
};

}  // namespace qcomm
