#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/detail/engine/peer_coder.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/blend.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/protocols/stragglers/participants.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// One round of a weighted scatter-reduce among some of the ranks, whose results are sent to all.
/// Adaptors run around it, and a stack that `applies_per_message` codes each message.
template <class T, class Space, class P = Port>
class ShardExchange final : public Exchange<T, Space> {
  using Base = Exchange<T, Space>;
  using typename Base::View;

 public:
  /// Whether this rank joins the reduction, and whether it reads the result. A rank that is behind
  /// does the two in separate steps.
  struct Role {
    bool joins;
    bool reads;
    double divisor = 1;  ///< The sum is divided by this.
  };

  /// `message` is memory to reuse. `slot` is null unless the stack keeps state.
  ShardExchange(ReliableChannel<P>& channel, Workspace<Space>& work,
                std::vector<std::byte>& message, const Participants& participants,
                const Call& facts, SlotState* slot)
      : Base{work.launcher, facts, slot},
        channel_{&channel},
        work_{&work},
        message_{&message},
        participants_{&participants} {}

  /// Uses up `values`, and if this rank reads, leaves the result there. To the adaptors, a rank
  /// that does not contribute has inputs of zero, and whatever they add to those is lost.
  /// `lengths` are those of a list's tensors.
  void take_part(const View& stack, std::span<T> values, const Role& role,
                 std::span<const std::size_t> lengths = {}, double most = HUGE_VAL) {
    role_ = role;
    if (contributes() && participants_->own_weight != 1) {
      multiply(work_->space, values, static_cast<T>(participants_->own_weight));
    } else if (!contributes() && !stack.applies_per_message && !values.empty()) {
      Backend<Space>::clear(work_->space, values.data(), values.size_bytes());
    }
    this->set_whole(values, role.reads ? values : std::span<T>{});
    this->segments = segments_of(work_->launcher, lengths);
    this->limit = most;
    this->run(stack);
    if (coder_.work == nullptr) throw Error("under SemiAsync a stack must run an exchange");
    Backend<Space>::fence(work_->space);
    work_->launcher.reset();
  }

 private:
  [[nodiscard]] bool contributes() const { return role_.joins && participants_->own_weight != 0; }
  [[nodiscard]] bool tracks_errors() const { return !this->errors.empty(); }

  [[nodiscard]] bool sends_whole(const View& stack) const override {
    return stack.applies_per_message;
  }

  std::optional<double> send(const View& stack) override {
    if (coder_.work != nullptr)
      throw Error("under SemiAsync a stack may run only one exchange in a call");
    coder_ = {stack, work_};
    if (!this->segments.empty() && !is_elementwise(stack)) coder_.tensors = this->segments;
    if (role_.joins) reduce(this->input);
    if (tracks_errors())
      add_scaled(work_->space, this->error.data(), std::span<const T>{this->input}, T{1});
    if (role_.reads) read(this->output);
    return std::nullopt;
  }

  [[nodiscard]] bool is_elementwise(const View& stack) const {
    if (stack.is_staged() || stack.summarizes()) return false;
    bool answer = false;
    stack.with_codec(work_->space, this->call, {},
                     [&](const CodecView<T>& codec) { answer = codec.elementwise; });
    return answer;
  }

  /// If errors are tracked, it leaves in `values` what this rank's encodings have lost.
  void reduce(std::span<T> values) {
    const Participants& participants = *participants_;
    for (const int owner : participants.owners) {
      if (contributes() && owner != channel_->rank()) contribute(owner, shard_of(owner, values));
    }
    if (is_among(participants.owners, channel_->rank())) {
      seal(shard_of(channel_->rank(), values), static_cast<T>(role_.divisor));
    }
    // Finish sending now, since nothing makes progress once this rank returns to the program.
    channel_->wait_while([&](int rank) {
      return lacks(Tag::result, participants.owners, rank) ||
             (is_among(participants.members, rank) && channel_->is_sending(rank));
    });
  }

  void read(std::span<T> values) {
    channel_->wait_while([&](int rank) { return lacks(Tag::result, participants_->owners, rank); });
    for (const int owner : participants_->owners) {
      const auto message = find(Tag::result, owner);
      decode(message->bytes, owner, owner, shard_of(owner, values));
      channel_->drop_data(message);
    }
  }

  static bool is_among(const PodVector<int>& ranks, int rank) {
    return std::binary_search(ranks.begin(), ranks.end(), rank);
  }

  /// Where the owner's shard begins, or with `after` 1, where it ends.
  [[nodiscard]] std::size_t start_of(int owner, std::size_t after = 0) const {
    const PodVector<int>& owners = participants_->owners;
    const auto index = static_cast<std::size_t>(
        std::lower_bound(owners.begin(), owners.end(), owner) - owners.begin());
    const std::size_t count = this->input.size();
    return std::min(tile_count(count) * (index + after) / owners.size() * tile_size, count);
  }

  [[nodiscard]] std::span<T> shard_of(int owner, std::span<T> values) const {
    return values.subspan(start_of(owner), start_of(owner, 1) - start_of(owner));
  }

  [[nodiscard]] MessageKey key_of(int sender, int owner) const {
    return {sender, hash_combine(participants_->number, static_cast<std::uint64_t>(owner))};
  }

  [[nodiscard]] auto find(Tag tag, int peer) const {
    return std::ranges::find_if(channel_->data(), [&](const auto& message) {
      return message.tag == tag && message.number == participants_->number && message.peer == peer;
    });
  }

  [[nodiscard]] bool lacks(Tag tag, const PodVector<int>& senders, int rank) const {
    return is_among(senders, rank) && find(tag, rank) == channel_->data().end();
  }

  T* scratch(std::size_t count) {
    return reinterpret_cast<T*>(work_->decoded.reserve(count * sizeof(T)));
  }

  void encode(std::span<const T> values, int owner) {
    message_->clear();
    coder_.encode(values, start_of(owner), key_of(channel_->rank(), owner), *message_);
  }

  void decode(std::span<const std::byte> message, int sender, int owner, std::span<T> to) const {
    coder_.decode(message, key_of(sender, owner), to, start_of(owner));
  }

  void post(int peer, Tag tag, std::size_t count) {
    channel_->post(peer, tag, participants_->number, *message_);
    if (peer != channel_->rank()) channel_->stats().raw_bytes += count * sizeof(T);
  }

  /// Adds `factor` times the latest message's values to `to`.
  void add_decoded(std::span<T> to, int owner, T* room, T factor) {
    decode(*message_, channel_->rank(), owner, {room, to.size()});
    add_scaled(work_->space, to.data(), std::span<const T>{room, to.size()}, factor);
    Backend<Space>::fence(work_->space);
  }

  void contribute(int owner, std::span<T> shard) {
    encode(shard, owner);
    post(owner, Tag::part, shard.size());
    if (tracks_errors()) add_decoded(shard, owner, scratch(shard.size()), -1);
  }

  void seal(std::span<T> shard, T divisor) {
    const int own = channel_->rank();
    const PodVector<int>& senders = participants_->contributors;
    const std::size_t stride = tile_count(shard.size()) * tile_size;
    T* const result = scratch((senders.size() + 1) * stride);
    T* const terms = result + stride;
    channel_->wait_while([&](int rank) { return lacks(Tag::part, senders, rank); });
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (senders[i] == own) {
        work_->launcher.copy(terms + i * stride, shard.data(), shard.size());
        continue;
      }
      const auto message = find(Tag::part, senders[i]);
      decode(message->bytes, senders[i], own, {terms + i * stride, shard.size()});
      channel_->drop_data(message);
    }
    const std::span<T> weights = work_->launcher.template list<T>(senders.size() + 1);
    std::ranges::fill(weights, T{1});
    weights.back() = divisor;
    blend(work_->space, BlendKernel<T>{result, shard.size(), terms, terms + stride, stride,
                                       static_cast<int>(senders.size()),
                                       work_->launcher.share(weights).device, SIZE_MAX});
    encode({result, shard.size()}, own);
    for (const bool to_members : {true, false}) {
      for (int rank = 0; rank < channel_->ranks(); ++rank) {
        if (is_among(participants_->members, rank) != to_members) continue;
        post(rank, Tag::result, shard.size());
      }
    }
    if (!tracks_errors() || shard.empty()) return;
    add_decoded({result, shard.size()}, own, terms, -1);
    if (contributes()) Backend<Space>::clear(work_->space, shard.data(), shard.size_bytes());
    add_scaled(work_->space, shard.data(), std::span<const T>{result, shard.size()}, divisor);
  }

  ReliableChannel<P>* channel_;
  Workspace<Space>* work_;
  std::vector<std::byte>* message_;
  const Participants* participants_;
  Role role_{};
  PeerCoder<T, Space> coder_{};
};

}  // namespace qcomm::detail
