#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/protocols/packets/wire.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/detail/util/waiting_hook.hpp>
#include <span>
#include <vector>

// Carries messages of any size between two ranks, in order, for `PointToPoint`. The classes are
// templates so that only their users compile them.

namespace qcomm::detail {

/// Gets the messages that arrive.
class MessageSink {
 public:
  /// It may swap the vector for another, whose contents do not matter.
  virtual void arrive(int peer, std::vector<std::byte>& message) = 0;

  /// Lists, once each, the other ranks for whose messages a receive is waiting.
  virtual void list_expected(PodVector<int>& peers) const = 0;

 protected:
  ~MessageSink() = default;
};

class PeerChannel {
 public:
  PeerChannel() = default;
  PeerChannel(const PeerChannel&) = delete;
  PeerChannel& operator=(const PeerChannel&) = delete;
  virtual ~PeerChannel() = default;

  /// Never waits. It may swap the vector for another.
  virtual void send(int peer, std::vector<std::byte>& message) = 0;
  [[nodiscard]] virtual bool is_sending(int peer) = 0;

  /// Passes on what has arrived, without waiting.
  virtual void poll(MessageSink& sink) = 0;

  /// Returns once a message of this peer has arrived.
  virtual void await_message(int peer, MessageSink& sink) = 0;

  /// Returns once what was sent to this peer needs no further call in order to arrive.
  virtual void await_sent(int peer, MessageSink& sink) = 0;

  /// The port that it uses, or null.
  [[nodiscard]] virtual Port* port() const { return nullptr; }
};

/// Cuts messages into a port's packets. The first packet begins with the message's size. The port
/// keeps a copy, so a send never needs its receive.
template <class PortType = Port>
class PortChannel final : public PeerChannel {
 public:
  PortChannel(std::unique_ptr<PortType> port, Stats& stats, int rank)
      : port_{std::move(port)}, stats_{&stats}, rank_{rank} {}

  void send(int peer, std::vector<std::byte>& message) override {
    const std::uint64_t size = message.size();
    std::span<const std::byte> head = bytes_of(size);
    for (std::span<const std::byte> rest = message; !rest.empty(); head = {}) {
      const std::size_t length = std::min(rest.size(), traits_.packet_bytes - head.size());
      port_->send_surely(peer, head, rest.first(length));
      rest = rest.subspan(length);
    }
    stats_->wire_bytes += sizeof size + size;
  }

  [[nodiscard]] bool is_sending(int peer) override { return port_->is_sending(peer); }

  void poll(MessageSink& sink) override {
    while (const auto packet = port_->receive(0)) append(*packet, sink);
  }

  void await_message(int peer, MessageSink& sink) override {
    for (double until = port_->now() + traits_.timeout; port_->now() < until;) {
      const auto packet = receive(until);
      if (!packet) continue;
      if (append(*packet, sink) && packet->peer == peer) return;
      if (packet->peer == peer) until = port_->now() + traits_.timeout;
    }
    throw timed_out(rank_, Seconds{traits_.timeout}, text("a message from rank ", peer));
  }

  /// Packets that stay where they are for a while must be waiting for the peer to ask for them. The
  /// peer may in turn be waiting for this rank, elsewhere. So it returns then too, and the packets
  /// leave during any later call of the transport's library.
  void await_sent(int peer, MessageSink& sink) override {
    for (double give_up = port_->now() + longest_stall;
         is_sending(peer) && port_->now() < give_up;) {
      const double until = port_->now() + 4e-4;
      if (const auto packet = receive(until)) {
        append(*packet, sink);
      } else if (port_->now() < until) {  // A port returns early if a send has completed.
        give_up = until + longest_stall;
      }
    }
  }

  [[nodiscard]] Port* port() const override { return port_.get(); }

 private:
  static constexpr double longest_stall = 0.1;

  struct Partial {
    std::vector<std::byte> bytes;
    std::uint64_t missing = 0;
  };

  std::optional<Port::Packet> receive(double until) {
    const Stopwatch stopwatch{stats_->wait_seconds};
    return receive_and_serve(*port_, until);
  }

  /// Returns whether the packet has completed a message.
  bool append(Port::Packet packet, MessageSink& sink) {
    Partial& partial = partials_[packet.peer];
    if (partial.missing == 0 && take(packet.bytes, partial.missing)) {
      partial.bytes.clear();
      partial.bytes.reserve(partial.missing);
    }
    if (partial.missing == 0 || packet.bytes.size() > partial.missing)
      throw TransportError(text("rank ", packet.peer, " sent a message that makes no sense"));
    partial.bytes.insert(partial.bytes.end(), packet.bytes.begin(), packet.bytes.end());
    partial.missing -= packet.bytes.size();
    if (partial.missing != 0) return false;
    sink.arrive(packet.peer, partial.bytes);
    return true;
  }

  std::unique_ptr<PortType> port_;
  Port::Traits traits_ = port_->traits();
  Stats* stats_;
  int rank_;
  std::map<int, Partial> partials_;
};

/// For a transport without ports, such as NCCL. Both sides must know a message's size there, and a
/// send may wait for its receive. So nothing is sent until the first wait, which completes all
/// calls that were started. Each of its rounds has one message to and from each peer: first their
/// sizes, and then their bytes.
template <class LinkType = Link>
class BatchChannel final : public PeerChannel {
 public:
  explicit BatchChannel(LinkType& link) : link_{&link} {}

  void send(int peer, std::vector<std::byte>& message) override {
    Message& queued = take_spare(queued_, peer);
    queued.bytes.swap(message);
    queued.size = queued.bytes.size();
  }

  [[nodiscard]] bool is_sending(int peer) override { return has(queued_, peer); }
  void poll(MessageSink& /*sink*/) override {}
  void await_message(int /*peer*/, MessageSink& sink) override { complete(sink); }
  void await_sent(int /*peer*/, MessageSink& sink) override { complete(sink); }

 private:
  struct Message {
    int peer = 0;
    std::uint64_t size = 0;
    std::vector<std::byte> bytes;
  };
  using Messages = std::list<Message>;

  static bool has(const Messages& messages, int peer) {
    return std::ranges::any_of(messages, [&](const Message& each) { return each.peer == peer; });
  }

  Message& take_spare(Messages& into, int peer) {
    if (spare_.empty()) spare_.emplace_back();
    into.splice(into.end(), spare_, spare_.begin());
    into.back().peer = peer;
    return into.back();
  }

  void complete(MessageSink& sink) {
    for (sink.list_expected(peers_); !peers_.empty() || !queued_.empty();
         sink.list_expected(peers_)) {
      for (auto next = queued_.begin(); next != queued_.end();) {
        const auto message = next++;
        if (!has(sent_, message->peer)) sent_.splice(sent_.end(), queued_, message);
      }
      for (const int peer : peers_) take_spare(received_, peer);
      exchange([](Message& each) { return std::as_writable_bytes(std::span{&each.size, 1}); });
      for (Message& message : received_) message.bytes.resize(message.size);
      exchange([](Message& each) { return std::span<std::byte>{each.bytes}; });
      for (Message& message : received_) sink.arrive(message.peer, message.bytes);
      spare_.splice(spare_.end(), sent_);
      spare_.splice(spare_.end(), received_);
    }
  }

  template <class BytesOf>
  void exchange(const BytesOf& bytes) {
    sends_.clear();
    receives_.clear();
    for (Message& message : sent_) {
      sends_.push_back(Send{message.peer, bytes(message)});
    }
    for (Message& message : received_) {
      receives_.push_back(Receive{message.peer, bytes(message)});
    }
    link_->exchange(sends_, receives_);
  }

  LinkType* link_;
  Messages queued_;
  Messages sent_;
  Messages received_;
  Messages spare_;
  PodVector<int> peers_;
  PodVector<Send> sends_;
  PodVector<Receive> receives_;
};

}  // namespace qcomm::detail
