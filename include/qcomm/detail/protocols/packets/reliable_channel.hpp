#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <list>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/protocols/packets/credits.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/detail/util/waiting_hook.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::detail {

enum class Tag : std::uint16_t {
  credit,
  end,      ///< The last data message before a `settle`.
  bye,      ///< The last packet of a `settle`.
  failure,  ///< Why the sender has given up for good.
  report,
  order,
  decision,
  flush,
  taken,
  part,
  result,
  slice,  ///< Of a `Gossip` message, whose last slice is a `part`.
};

/// Messages of any length, over a port that loses nothing. Control messages (`tell`) are small and
/// are sent at once. Data messages (`post`) are sent as credits allow, so they do not pile up at a
/// rank that is not polling. Each kind keeps its order.
template <class P>
class ReliableChannel {
 public:
  struct Message {
    int peer = 0;
    Tag tag{};
    std::uint64_t number = 0;
    std::vector<std::byte> bytes;
    std::size_t sent = 0;
  };
  using Messages = std::list<Message>;
  using Awaited = FunctionRef<bool(int)>;

  /// `least_window` is in packets for each peer, and the same on all ranks.
  ReliableChannel(P& port, Stats& stats, int rank, int ranks, std::size_t least_window)
      : port_{&port}, stats_{&stats}, rank_{rank}, peers_(static_cast<std::size_t>(ranks)) {
    window_ = std::max(traits_.capacity / std::max<std::size_t>(peers_.size() - 1, 1),
                       std::max<std::size_t>(least_window, 2));
    for (Peer& peer : peers_) peer.credits.renew(0, window_);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(peers_.size()); }
  [[nodiscard]] double now() const { return port_->now(); }
  [[nodiscard]] double timeout() const { return traits_.timeout; }
  [[nodiscard]] std::size_t packet_bytes() const { return traits_.packet_bytes; }
  [[nodiscard]] Stats& stats() const { return *stats_; }
  [[nodiscard]] std::size_t bytes() const { return held_; }

  /// What has arrived, oldest first.
  [[nodiscard]] Messages& control() { return control_.arrived; }
  [[nodiscard]] Messages& data() { return data_.arrived; }

  /// These free a message and return the next. `from` is the list that now holds the message.
  typename Messages::iterator drop_control(Messages& from, typename Messages::iterator message) {
    return recycle(control_, from, message);
  }
  typename Messages::iterator drop_data(typename Messages::iterator message) {
    return recycle(data_, data_.arrived, message);
  }

  void tell(int peer, Tag tag, std::uint64_t number, std::span<const std::byte> bytes = {}) {
    if (peer == rank_) return append(open(control_, control(), peer, tag, number), bytes);
    do {
      bytes = bytes.subspan(send(peer, {.tag = tag, .number = number}, bytes));
    } while (!bytes.empty());
  }

  /// Sends a control message to every rank, including this one.
  void tell_all(Tag tag, std::uint64_t number, std::span<const std::byte> bytes = {}) {
    for (int step = 1; step <= ranks(); ++step) tell((rank_ + step) % ranks(), tag, number, bytes);
  }

  void post(int peer, Tag tag, std::uint64_t number, std::span<const std::byte> bytes = {}) {
    Peer& to = of(peer);
    if (peer == rank_) return append(open(data_, data(), peer, tag, number), bytes);
    if (to.outbox.empty() && send_data(peer, tag, number, bytes)) return;
    append(open(data_, to.outbox, peer, tag, number), bytes);
  }

  [[nodiscard]] bool is_sending(int peer) {
    return peer != rank_ && (!of(peer).outbox.empty() || port_->is_sending(peer));
  }

  /// Receives every packet that has arrived, without waiting.
  void poll() {
    while (receive(0)) {
    }
  }

  /// Restarts the timeout. Each packet that arrives restarts it too.
  void begin_waiting() { heard_ = now(); }

  /// Waits for a packet until `until` at the latest. A `Timeout` names the ranks that are awaited.
  void wait(Awaited is_awaited, double until = HUGE_VAL) {
    const Stopwatch stopwatch{stats_->wait_seconds};
    if (receive(std::min(until, heard_ + traits_.timeout))) return;
    if (now() < heard_ + traits_.timeout) return;
    std::string names;
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank_ && is_awaited(peer))
        names += text(names.empty() ? "rank " : ", rank ", peer);
    }
    throw timed_out(rank_, Seconds{traits_.timeout}, names);
  }

  void wait_while(Awaited is_awaited) {
    begin_waiting();
    for (int peer = 0; peer < ranks(); ++peer) {
      while (peer != rank_ && is_awaited(peer)) wait(is_awaited);
    }
  }

  /// Collective. On return all messages have arrived, and nothing is in flight.
  void settle() {
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank_) post(peer, Tag::end, 0);
    }
    wait_while([&](int peer) { return of(peer).ends == settled_ || !of(peer).outbox.empty(); });
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank_) tell(peer, Tag::bye, 0);
    }
    wait_while([&](int peer) { return of(peer).byes == settled_ || is_sending(peer); });
    ++settled_;
    is_settled_ = true;
  }

  /// Whether nothing has been sent or received since `settle` returned.
  [[nodiscard]] bool is_settled() const { return is_settled_; }

  /// Makes every other rank throw the same kind of error. A rank that was told of a failure passes
  /// it on too, or a third could find this rank's transport abandoned before it hears the reason.
  void give_up(const std::exception& error) noexcept {
    if (std::exchange(has_failed_, true)) return;
    const Failure kind = dynamic_cast<const Timeout*>(&error) != nullptr           ? silence
                         : dynamic_cast<const TransportError*>(&error) != nullptr  ? transport
                         : dynamic_cast<const Mismatch*>(&error) != nullptr        ? mismatch
                         : dynamic_cast<const InvalidArgument*>(&error) != nullptr ? argument
                                                                                   : other;
    try {
      tell_all(Tag::failure, kind, std::as_bytes(std::span{std::string_view{error.what()}}));
    } catch (const std::exception&) {
      return;  // The transport is what failed, and the others will time out.
    }
  }

 private:
  enum Failure : std::uint8_t { silence, mismatch, argument, other, transport };

  struct Head {
    Tag tag{};
    std::uint8_t is_data = 0;
    std::uint8_t is_last = 0;
    std::uint32_t seen = 0;  ///< The packets of data messages that have come from this peer.
    std::uint64_t number = 0;
  };

  struct Queue {
    Messages arrived;
    Messages spare;
  };

  struct Peer {
    Credits credits;
    Messages outbox;
    Messages partial_control;
    Messages partial_data;
    std::uint32_t seen = 0;
    std::uint32_t reported = 0;
    std::uint64_t ends = 0;
    std::uint64_t byes = 0;
  };

  Peer& of(int peer) { return peers_[static_cast<std::size_t>(peer)]; }

  static Message& open(Queue& queue, Messages& into, int peer, Tag tag, std::uint64_t number) {
    if (queue.spare.empty()) queue.spare.emplace_back();
    into.splice(into.end(), queue.spare, queue.spare.begin());
    Message& message = into.back();
    message.bytes.clear();
    return message = {peer, tag, number, std::move(message.bytes)};
  }

  static typename Messages::iterator recycle(Queue& queue, Messages& from,
                                             typename Messages::iterator message) {
    const auto next = std::next(message);
    queue.spare.splice(queue.spare.begin(), from, message);
    return next;
  }

  void append(Message& message, std::span<const std::byte> bytes) {
    const std::size_t before = message.bytes.capacity();
    // A vector's own doubling could leave half of what is held for messages unused.
    if (const std::size_t needed = message.bytes.size() + bytes.size(); needed > before)
      message.bytes.reserve(std::max(needed, before + before / 4));
    message.bytes.insert(message.bytes.end(), bytes.begin(), bytes.end());
    held_ += message.bytes.capacity() - before;
  }

  /// Sends one packet, and returns how many of the bytes it held.
  std::size_t send(int peer, Head head, std::span<const std::byte> bytes) {
    const std::size_t size = std::min(bytes.size(), traits_.packet_bytes - sizeof head);
    head.is_last = size == bytes.size() ? 1 : 0;
    head.seen = of(peer).reported = of(peer).seen;
    is_settled_ = false;
    port_->send_surely(peer, bytes_of(head), bytes.first(size));
    stats_->wire_bytes += sizeof head + size;
    return size;
  }

  /// Sends and removes as much of `bytes` as the credits allow. Returns whether that was all.
  bool send_data(int peer, Tag tag, std::uint64_t number, std::span<const std::byte>& bytes) {
    while (of(peer).credits.left() != 0) {
      of(peer).credits.spend();
      bytes = bytes.subspan(send(peer, {.tag = tag, .is_data = 1, .number = number}, bytes));
      if (bytes.empty()) return true;
    }
    return false;
  }

  void push(int peer) {
    for (Messages& outbox = of(peer).outbox; !outbox.empty();
         recycle(data_, outbox, outbox.begin())) {
      Message& message = outbox.front();
      auto left = std::span<const std::byte>{message.bytes}.subspan(message.sent);
      const bool is_out = send_data(peer, message.tag, message.number, left);
      message.sent = message.bytes.size() - left.size();
      if (!is_out) return;
    }
  }

  bool receive(double until) {
    auto packet = receive_and_serve(*port_, until);
    if (!packet) return false;
    is_settled_ = false;
    begin_waiting();
    Peer& peer = of(packet->peer);
    Head head;
    if (!take(packet->bytes, head) || !peer.credits.renew(head.seen, window_)) {
      throw TransportError(text("rank ", packet->peer, " sent a packet that makes no sense"));
    }
    peer.seen += head.is_data;
    if (head.tag == Tag::end) {
      ++peer.ends;
    } else if (head.tag == Tag::bye) {
      ++peer.byes;
    } else if (head.tag != Tag::credit) {
      assemble(*packet, head);
    }
    push(packet->peer);
    if (peer.seen - peer.reported >= window_ / 2) tell(packet->peer, Tag::credit, 0);
    return true;
  }

  void assemble(const Port::Packet& packet, const Head& head) {
    Peer& peer = of(packet.peer);
    Queue& queue = head.is_data != 0 ? data_ : control_;
    Messages& partial = head.is_data != 0 ? peer.partial_data : peer.partial_control;
    if (partial.empty()) open(queue, partial, packet.peer, head.tag, head.number);
    append(partial.front(), packet.bytes);
    if (head.is_last == 0) return;
    if (head.tag == Tag::failure) raise(partial.front());
    queue.arrived.splice(queue.arrived.end(), partial);
  }

  [[noreturn]] static void raise(const Message& message) {
    const std::string words =
        text("rank ", message.peer, " has given up: ",
             std::string_view{reinterpret_cast<const char*>(message.bytes.data()),
                              message.bytes.size()});
    if (message.number == silence) throw Timeout{words};
    if (message.number == transport) throw TransportError{words};
    if (message.number == mismatch) throw Mismatch{words};
    if (message.number == argument) throw InvalidArgument{words};
    throw Error{words};
  }

  P* port_;
  Port::Traits traits_ = port_->traits();
  Stats* stats_;
  int rank_;
  std::vector<Peer> peers_;
  std::size_t window_ = 0;
  Queue control_;
  Queue data_;
  std::size_t held_ = 0;
  std::uint64_t settled_ = 0;
  double heard_ = 0;
  bool has_failed_ = false;
  bool is_settled_ = false;
};

}  // namespace qcomm::detail
