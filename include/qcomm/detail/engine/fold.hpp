#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/detail/protocols/attachments.hpp>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Merges one small record from each rank, in rank order and grouped alike on all of them, so that
/// all get the same bits. Up to 16 ranks it takes one all-to-all exchange, so a timeout names the
/// rank that failed to send. Each further factor of 16 takes another exchange.
///
/// A rank may attach bytes to its record, and every rank then gets all attachments. A message is
/// their length, the record and the attachments. It is padded to a least size, so that a transport
/// which must know each size in advance can still carry short ones.
class Fold {
 public:
  /// The most bytes that a rank may attach. `up_to` says that every rank's transport can receive a
  /// message of unknown size.
  static std::size_t room(int ranks, bool up_to) {
    return up_to ? attachment_room(ranks) : ranks <= radix ? least_room : 0;
  }

  /// The size of a message with no more than a short attachment.
  template <class Record>
  static constexpr std::size_t least_bytes() {
    return sizeof(Length) + sizeof(Record) + least_room;
  }

  /// Returns the memory for what this rank attaches to its next `Record`. The size must be a
  /// multiple of 8.
  template <class Record>
  std::span<std::byte> attach(const Link& link, std::size_t bytes) {
    prepare(link, sizeof(Record));
    attached_ = bytes;
    return {own_.data() + head_, bytes};
  }

  /// In place of that, appends to what one peer alone gets. It needs a transport that can receive a
  /// message of unknown size, and no more than `direct_ranks`.
  template <class Record>
  std::span<std::byte> attach_for(const Link& link, int peer, std::size_t bytes) {
    prepare(link, sizeof(Record));
    is_personal_ = true;
    const std::size_t before = personal_[static_cast<std::size_t>(peer)];
    personal_[static_cast<std::size_t>(peer)] += bytes;
    return {outbox_of(peer) + head_ + before, bytes};
  }

  void detach() {
    attached_ = 0;
    if (std::exchange(is_personal_, false)) personal_ = {};
  }

  /// `merge(into, from)` adds a later rank's record to an earlier one's.
  template <class Record, class Merge>
  Record run(Link& link, Record own, const Merge& merge) {
    static_assert(sizeof own % sizeof(Length) == 0);
    prepare(link, sizeof own);
    std::memcpy(record_in(own_.data()), &own, sizeof own);
    fold(link, 0, link.size(), [&](std::byte* into, const std::byte* from) {
      merge(*reinterpret_cast<Record*>(into), *reinterpret_cast<const Record*>(from));
    });
    std::memcpy(static_cast<void*>(&own), record_in(own_.data()), sizeof own);
    detach();
    return own;
  }

  /// What a peer attached for this rank, with room to spare.
  [[nodiscard]] std::span<const std::byte> attached_by(int peer) const {
    return messages_[static_cast<std::size_t>(peer)].subspan(head_);
  }

  /// What all ranks attached to the latest record, in rank order.
  [[nodiscard]] std::byte* attachments() { return own_.data() + head_; }

 private:
  using Length = std::uint64_t;
  using MergeBytes = FunctionRef<void(std::byte*, const std::byte*)>;

  static constexpr int radix = direct_ranks;
  static constexpr std::size_t least_room = 32;

  static std::byte* record_in(std::byte* message) { return message + sizeof(Length); }

  void prepare(const Link& link, std::size_t record_bytes) {
    if (sizeof(Length) + record_bytes == head_) return;
    up_to_ = link.exchanges_up_to();
    room_ = up_to_ ? attachment_room(link.size()) : least_room;
    const std::size_t all = room_ * static_cast<std::size_t>(link.size());
    const std::size_t head = sizeof(Length) + record_bytes;
    if (own_.size() < head + all) own_.resize(head + all);
    if (inbox_.size() < radix * head + all) inbox_.resize(radix * head + all);
    if (up_to_ && link.size() <= radix && outbox_.size() < inbox_.size())
      outbox_.resize(inbox_.size());
    head_ = head;
  }

  std::byte* outbox_of(int peer) {
    return outbox_.data() + static_cast<std::size_t>(peer) * (head_ + room_);
  }

  /// Completes the message for a peer.
  std::span<const std::byte> message_for(int peer) {
    if (!is_personal_) return {own_.data(), head_ + std::max(attached_, least_room)};
    std::byte* const message = outbox_of(peer);
    const Length length = personal_[static_cast<std::size_t>(peer)];
    std::memcpy(message, own_.data(), head_);
    std::memcpy(message, &length, sizeof length);
    return {message, head_ + std::max<std::size_t>(length, least_room)};
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  void fold(Link& link, int begin, int size, MergeBytes merge) {
    if (size == 1) return;
    const int parts = size <= radix ? size : std::min(radix, divide_up(size, radix));
    const auto start = [&](int part) {
      return size == parts ? part : part_begin(size, parts, part);
    };
    int mine = 0;
    while (begin + start(mine + 1) <= link.rank()) ++mine;
    const int my_size = start(mine + 1) - start(mine);
    const int my_index = link.rank() - begin - start(mine);
    fold(link, begin + start(mine), my_size, merge);

    const Length length = attached_;
    std::memcpy(own_.data(), &length, sizeof length);
    std::size_t sent = 0;
    std::size_t received = 0;
    std::byte* next = inbox_.data();
    for (int part = 0; part < parts; ++part) {
      const int first = begin + start(part);
      const int part_size = start(part + 1) - start(part);
      const std::span message{
          next, head_ + (up_to_ ? room_ * static_cast<std::size_t>(part_size) : least_room)};
      next += message.size();
      messages_[static_cast<std::size_t>(part)] = message;
      if (part == mine) continue;
      receives_[received] = {first + my_index % part_size, message,
                             up_to_ ? &sizes_[received] : nullptr};
      ++received;
      for (int member = my_index; member < part_size; member += my_size) {
        sends_[sent++] = {first + member, message_for(first + member)};
      }
    }
    link.exchange({sends_.data(), sent}, {receives_.data(), received});
    join(static_cast<std::size_t>(parts), static_cast<std::size_t>(mine), merge);
  }

  /// Replaces this rank's message with one for all parts.
  void join(std::size_t parts, std::size_t mine, MergeBytes merge) {
    std::memcpy(messages_[mine].data(), own_.data(), head_ + attached_);
    std::memcpy(own_.data(), messages_[0].data(), head_);
    attached_ = 0;
    for (std::size_t part = 0; part < parts; ++part) {
      const std::span<std::byte> message = messages_[part];
      if (part != 0) merge(record_in(own_.data()), record_in(message.data()));
      Length length = 0;
      std::memcpy(&length, message.data(), sizeof length);
      if (length > message.size() - head_)
        throw TransportError("a message arrived where a rank's description of its call was due");
      if (is_personal_) continue;
      std::memcpy(attachments() + attached_, message.data() + head_, length);
      attached_ += length;
    }
  }

  std::vector<std::byte> own_;                        // The message that this rank sends.
  std::vector<std::byte> outbox_;                     // The message for each peer, if they differ.
  std::vector<std::byte> inbox_;                      // Holds the `messages_`.
  std::array<std::span<std::byte>, radix> messages_;  // One from each part.
  // Parts differ in size by at most one, so a rank sends to at most two ranks of each other part.
  std::array<Send, std::size_t{2} * radix> sends_;
  std::array<Receive, radix> receives_;
  std::array<std::uint64_t, radix> sizes_{};
  std::size_t head_ = 0;  // The bytes before the attachments.
  std::size_t room_ = 0;  // For one rank's attachment.
  std::size_t attached_ = 0;
  std::array<std::size_t, radix> personal_{};  // What is attached for each peer.
  bool is_personal_ = false;
  bool up_to_ = false;
};

}  // namespace qcomm::detail
