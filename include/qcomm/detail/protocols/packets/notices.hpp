#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/protocols/packets/partner.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Reliable broadcasts that a rank has flushed, has seen a mismatch, or has failed. They turn a
/// mismatch that one rank sees in a packet's header into an error on all ranks.
template <class P>
class Notices {
 public:
  using Words = FunctionRef<std::string()>;

  Notices(PortState<P>& shared, int rank, int ranks)
      : shared_{&shared}, rank_{rank}, flushed_(static_cast<std::size_t>(ranks)) {
    held_.reserve(flushed_.size());
  }

  /// `words` describes the round's call, and lasts as long as the round.
  void begin(const Words& words) {
    words_ = &words;
    has_sent_notice_ = false;
    flushed_.assign(flushed_.size(), false);
  }

  [[nodiscard]] bool has_flushed(int rank) const {
    return rank == rank_ || flushed_[static_cast<std::size_t>(rank)];
  }

  void tell(const PacketHead& head, std::string_view words = {}) {
    words = words.substr(0, shared_->traits.packet_bytes - sizeof head);
    for (int peer = 0; std::cmp_less(peer, flushed_.size()); ++peer) {
      if (peer != rank_) shared_->send(peer, head, {}, std::as_bytes(std::span{words}), true);
    }
  }

  /// Sends a description of this rank's call to all, once, because a peer's call differs from it.
  void dispute() {
    if (!std::exchange(has_sent_notice_, true))
      tell(shared_->head_for(PacketKind::dispute), (*words_)());
  }

  [[noreturn]] void refuse(const std::string& fault) {
    tell(shared_->head_for(PacketKind::fault), fault);
    raise<InvalidArgument>(text("rank ", rank_, ": ", fault));
  }

  /// Ends the round. Throws if this rank saw a mismatch but has no description of the other call.
  void end() {
    if (has_sent_notice_)
      raise<Mismatch>(text(differ, rank_, " called ", (*words_)(), ", and another did not"));
  }

  void add(int peer, const PacketHead& head, std::span<const std::byte> body) {
    std::string words(reinterpret_cast<const char*>(body.data()), body.size());
    if (head.kind >= PacketKind::timeout) {
      // Another rank could otherwise find this one's transport abandoned before it hears why.
      words = text("rank ", peer, " has given up: ", words);
      tell(head, words);
      if (head.kind == PacketKind::timeout) throw Timeout{words};
      throw TransportError{words};
    }
    held_.push_back({peer, head, std::move(words)});
  }

  /// Handles the stored notices of the current and earlier rounds, and keeps those of later ones.
  void review() {
    for (std::size_t i = 0; i < held_.size();) {
      if (ahead(held_[i].head.round, shared_->topic.round) > 0) {
        ++i;
        continue;
      }
      const Notice notice = std::move(held_[i]);
      held_.erase(held_.begin() + static_cast<std::ptrdiff_t>(i));
      notice.head.round == shared_->topic.round ? answer(notice) : answer_late(notice);
    }
  }

 private:
  struct Notice {
    int peer;
    PacketHead head;
    std::string words;
  };

  static constexpr const char* differ = "ranks must make the same call, but rank ";

  template <class Kind>
  [[noreturn]] void raise(const std::string& message) {
    refused_ = shared_->topic.round;
    throw Kind{message};
  }

  void answer(const Notice& notice) {
    if (notice.head.kind == PacketKind::fault) {
      raise<InvalidArgument>(text("rank ", notice.peer, ": ", notice.words));
    }
    const bool is_same = notice.head.fingerprint == shared_->topic.fingerprint;
    if (notice.head.kind == PacketKind::marker && is_same) {
      flushed_[static_cast<std::size_t>(notice.peer)] = true;
    }
    if (is_same) return;
    dispute();
    if (notice.head.kind == PacketKind::marker) return;
    raise<Mismatch>(text(differ, rank_, " called ", (*words_)(), ", and rank ", notice.peer,
                         " called ", notice.words));
  }

  /// Handles an earlier round's notice: a strict call can return before it learns of a mismatch.
  void answer_late(const Notice& notice) {
    if (ahead(notice.head.round, refused_) <= 0) return;
    const bool is_marker = notice.head.kind == PacketKind::marker;
    if (is_marker) {
      PacketHead head = notice.head;
      head.kind = PacketKind::dispute;
      head.fingerprint = ~head.fingerprint;
      tell(head, "a sum or a mean");
    }
    raise<Mismatch>(text("an earlier call was not the same on rank ", notice.peer, ": ",
                         is_marker ? "it flushed" : notice.words));
  }

  PortState<P>* shared_;
  int rank_;
  const Words* words_ = nullptr;
  std::vector<bool> flushed_;
  std::vector<Notice> held_;
  std::uint32_t refused_ = 0;  ///< The latest round that threw.
  bool has_sent_notice_ = false;
};

}  // namespace qcomm::detail
