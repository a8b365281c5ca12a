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
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qcomm::detail {

enum class Subject : std::uint16_t {
  credit,
  end,      ///< The last parcel before a `settle`.
  bye,      ///< The last packet of one.
  failure,  ///< Why the sender has given up for good.
  report,
  order,
  decision,
  flush,
  taken,
  part,
  result,
};

struct Letter {
  int peer = 0;
  Subject subject{};
  std::uint64_t number = 0;
  std::vector<std::byte> bytes;
  std::size_t sent = 0;
};

/// Messages of any length, over a port that loses nothing. Notes are small and go at once. Parcels
/// go as credits allow, so they do not pile up at a rank that is away. Each kind keeps its order.
class ReliableChannel {
 public:
  using Letters = std::list<Letter>;
  using Awaited = FunctionRef<bool(int)>;

  /// `least_window` is in packets for each peer, and the same on all ranks.
  ReliableChannel(Port& port, Stats& stats, int rank, int ranks, std::size_t least_window)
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
  [[nodiscard]] Letters& notes() { return notes_.arrived; }
  [[nodiscard]] Letters& parcels() { return parcels_.arrived; }

  /// Both return the next letter. A note may have been moved to another list.
  Letters::iterator drop_note(Letters& from, Letters::iterator note) {
    return recycle(notes_, from, note);
  }
  Letters::iterator drop_parcel(Letters::iterator parcel) {
    return recycle(parcels_, parcels_.arrived, parcel);
  }

  void tell(int peer, Subject subject, std::uint64_t number,
            std::span<const std::byte> bytes = {}) {
    if (peer == rank_) return append(open(notes_, notes(), peer, subject, number), bytes);
    do {
      bytes = bytes.subspan(send(peer, {.subject = subject, .number = number}, bytes));
    } while (!bytes.empty());
  }

  /// This rank too.
  void tell_all(Subject subject, std::uint64_t number, std::span<const std::byte> bytes = {}) {
    for (int step = 1; step <= ranks(); ++step)
      tell((rank_ + step) % ranks(), subject, number, bytes);
  }

  void post(int peer, Subject subject, std::uint64_t number,
            std::span<const std::byte> bytes = {}) {
    Peer& to = of(peer);
    if (peer == rank_) return append(open(parcels_, parcels(), peer, subject, number), bytes);
    if (to.outbox.empty() && send_parcel(peer, subject, number, bytes)) return;
    append(open(parcels_, to.outbox, peer, subject, number), bytes);
  }

  [[nodiscard]] bool is_sending(int peer) {
    return peer != rank_ && (!of(peer).outbox.empty() || port_->is_sending(peer));
  }

  /// Takes in what has come.
  void poll() {
    while (receive(0)) {
    }
  }

  /// The time to a `Timeout` counts from here, or from a later packet.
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

  /// Collective. On return all letters have arrived, and nothing is in flight.
  void settle() {
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank_) post(peer, Subject::end, 0);
    }
    wait_while([&](int peer) { return of(peer).ends == settled_ || !of(peer).outbox.empty(); });
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank_) tell(peer, Subject::bye, 0);
    }
    wait_while([&](int peer) { return of(peer).byes == settled_ || is_sending(peer); });
    ++settled_;
  }

  /// Makes every rank throw the same kind of error, unless the news came from one of them.
  void give_up(const std::exception& error) noexcept {
    if (std::exchange(has_failed_, true)) return;
    const Failure kind = dynamic_cast<const Timeout*>(&error) != nullptr           ? silence
                         : dynamic_cast<const Mismatch*>(&error) != nullptr        ? mismatch
                         : dynamic_cast<const InvalidArgument*>(&error) != nullptr ? argument
                                                                                   : other;
    try {
      tell_all(Subject::failure, kind, std::as_bytes(std::span{std::string_view{error.what()}}));
    } catch (const std::exception&) {
      return;  // The transport is what failed, and the others will time out.
    }
  }

 private:
  enum Failure : std::uint8_t { silence, mismatch, argument, other };

  struct Head {
    Subject subject{};
    std::uint8_t is_parcel = 0;
    std::uint8_t is_last = 0;
    std::uint32_t seen = 0;  ///< The packets of parcels that have come from this peer.
    std::uint64_t number = 0;
  };

  struct Pile {
    Letters arrived;
    Letters spare;
  };

  struct Peer {
    Credits credits;
    Letters outbox;
    Letters partial_note;
    Letters partial_parcel;
    std::uint32_t seen = 0;
    std::uint32_t reported = 0;
    std::uint64_t ends = 0;
    std::uint64_t byes = 0;
  };

  Peer& of(int peer) { return peers_[static_cast<std::size_t>(peer)]; }

  static Letter& open(Pile& pile, Letters& into, int peer, Subject subject, std::uint64_t number) {
    if (pile.spare.empty()) pile.spare.emplace_back();
    into.splice(into.end(), pile.spare, pile.spare.begin());
    Letter& letter = into.back();
    letter.bytes.clear();
    return letter = {peer, subject, number, std::move(letter.bytes)};
  }

  static Letters::iterator recycle(Pile& pile, Letters& from, Letters::iterator letter) {
    const auto next = std::next(letter);
    pile.spare.splice(pile.spare.begin(), from, letter);
    return next;
  }

  void append(Letter& letter, std::span<const std::byte> bytes) {
    const std::size_t before = letter.bytes.capacity();
    letter.bytes.insert(letter.bytes.end(), bytes.begin(), bytes.end());
    held_ += letter.bytes.capacity() - before;
  }

  /// Sends one packet, and returns how many of the bytes it held.
  std::size_t send(int peer, Head head, std::span<const std::byte> bytes) {
    const std::size_t size = std::min(bytes.size(), traits_.packet_bytes - sizeof head);
    head.is_last = size == bytes.size() ? 1 : 0;
    head.seen = of(peer).reported = of(peer).seen;
    port_->send_surely(peer, bytes_of(head), bytes.first(size));
    stats_->wire_bytes += sizeof head + size;
    return size;
  }

  /// Takes off `bytes` what the credits allow, and returns whether that was all.
  bool send_parcel(int peer, Subject subject, std::uint64_t number,
                   std::span<const std::byte>& bytes) {
    while (of(peer).credits.left() != 0) {
      of(peer).credits.spend();
      bytes =
          bytes.subspan(send(peer, {.subject = subject, .is_parcel = 1, .number = number}, bytes));
      if (bytes.empty()) return true;
    }
    return false;
  }

  void push(int peer) {
    for (Letters& outbox = of(peer).outbox; !outbox.empty();
         recycle(parcels_, outbox, outbox.begin())) {
      Letter& letter = outbox.front();
      auto left = std::span<const std::byte>{letter.bytes}.subspan(letter.sent);
      const bool is_out = send_parcel(peer, letter.subject, letter.number, left);
      letter.sent = letter.bytes.size() - left.size();
      if (!is_out) return;
    }
  }

  bool receive(double until) {
    auto packet = port_->receive(until);
    if (!packet) return false;
    begin_waiting();
    Peer& peer = of(packet->peer);
    Head head;
    if (!take(packet->bytes, head) || !peer.credits.renew(head.seen, window_)) {
      throw TransportError(text("rank ", packet->peer, " sent a packet that makes no sense"));
    }
    peer.seen += head.is_parcel;
    if (head.subject == Subject::end) {
      ++peer.ends;
    } else if (head.subject == Subject::bye) {
      ++peer.byes;
    } else if (head.subject != Subject::credit) {
      assemble(*packet, head);
    }
    push(packet->peer);
    if (peer.seen - peer.reported >= window_ / 2) tell(packet->peer, Subject::credit, 0);
    return true;
  }

  void assemble(const Port::Packet& packet, const Head& head) {
    Peer& peer = of(packet.peer);
    Pile& pile = head.is_parcel != 0 ? parcels_ : notes_;
    Letters& partial = head.is_parcel != 0 ? peer.partial_parcel : peer.partial_note;
    if (partial.empty()) open(pile, partial, packet.peer, head.subject, head.number);
    append(partial.front(), packet.bytes);
    if (head.is_last == 0) return;
    if (head.subject == Subject::failure) raise(partial.front());
    pile.arrived.splice(pile.arrived.end(), partial);
  }

  [[noreturn]] void raise(const Letter& letter) {
    has_failed_ = true;
    const std::string words = text(
        "rank ", letter.peer, " has given up: ",
        std::string_view{reinterpret_cast<const char*>(letter.bytes.data()), letter.bytes.size()});
    if (letter.number == silence) throw Timeout{words};
    if (letter.number == mismatch) throw Mismatch{words};
    if (letter.number == argument) throw InvalidArgument{words};
    throw Error{words};
  }

  Port* port_;
  Port::Traits traits_ = port_->traits();
  Stats* stats_;
  int rank_;
  std::vector<Peer> peers_;
  std::size_t window_ = 0;
  Pile notes_;
  Pile parcels_;
  std::size_t held_ = 0;
  std::uint64_t settled_ = 0;
  double heard_ = 0;
  bool has_failed_ = false;
};

}  // namespace qcomm::detail
