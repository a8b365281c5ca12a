#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/detail/codecs/tiles/norms.hpp>
#include <qcomm/detail/engine/polled/message_coder.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/blend.hpp>
#include <qcomm/detail/protocols/packets/reliable_channel.hpp>
#include <qcomm/detail/protocols/stragglers/roster.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// A weighted scatter-reduce among some of the ranks, whose sealed shards are posted to all.
template <class T, class Space>
class ShardExchange {
 public:
  /// `message` is memory to reuse.
  ShardExchange(ReliableChannel& channel, Workspace<Space>& work, MessageCoder<T>& coder,
                std::vector<std::byte>& message)
      : channel_{&channel}, work_{&work}, coder_{&coder}, message_{&message} {}

  /// A member's part, which uses up `values`. A `residual` is added to them, and gets what this
  /// rank's encodings lose.
  void reduce(const Roster& roster, std::span<T> values, double divisor,
              std::span<T> residual = {}) {
    roster_ = &roster;
    tracks_errors_ = !residual.empty();
    const bool contributes = roster.own_weight != 0;
    if (!contributes) work_->launcher.copy(values.data(), residual.data(), residual.size());
    if (contributes && roster.own_weight != 1)
      multiply(work_->space, values, static_cast<T>(roster.own_weight));
    if (contributes) add_scaled(work_->space, values.data(), std::span<const T>{residual}, T{1});

    for (const int owner : roster.owners) {
      if (contributes && owner != channel_->rank()) contribute(owner, shard_of(owner, values));
    }
    if (std::ranges::binary_search(roster.owners, channel_->rank())) {
      seal(shard_of(channel_->rank(), values), static_cast<T>(divisor));
    }
    if (tracks_errors_ &&
        measure_norms(work_->space, std::span<const T>{values}, false, work_->summary_scratch())
                .largest < HUGE_VAL) {
      work_->launcher.copy(residual.data(), values.data(), values.size());
    }
    // Once this rank is back at work, nothing moves what it has yet to send.
    channel_->wait_while([&](int rank) {
      return lacks(Subject::result, roster.owners, rank) ||
             (std::ranges::binary_search(roster.members, rank) && channel_->is_sending(rank));
    });
  }

  /// Any rank's: waits for the result, and writes it.
  void read(const Roster& roster, std::span<T> values) {
    roster_ = &roster;
    channel_->wait_while([&](int rank) { return lacks(Subject::result, roster.owners, rank); });
    for (const int owner : roster.owners) {
      const auto parcel = find(Subject::result, owner);
      coder_->decode(parcel->bytes, stamp(owner, owner), shard_of(owner, values));
      channel_->drop_parcel(parcel);
    }
  }

 private:
  [[nodiscard]] std::span<T> shard_of(int owner, std::span<T> values) const {
    const std::vector<int>& owners = roster_->owners;
    const auto index =
        static_cast<std::size_t>(std::ranges::lower_bound(owners, owner) - owners.begin());
    const auto start = [&](std::size_t i) {
      return std::min(tile_count(values.size()) * i / owners.size() * tile_size, values.size());
    };
    return values.subspan(start(index), start(index + 1) - start(index));
  }

  [[nodiscard]] Stamp stamp(int sender, int owner) const {
    return {sender, hash_combine(roster_->number, static_cast<std::uint64_t>(owner))};
  }

  [[nodiscard]] ReliableChannel::Letters::iterator find(Subject subject, int peer) const {
    return std::ranges::find_if(channel_->parcels(), [&](const Letter& parcel) {
      return parcel.subject == subject && parcel.number == roster_->number && parcel.peer == peer;
    });
  }

  [[nodiscard]] bool lacks(Subject subject, const std::vector<int>& senders, int rank) const {
    return std::ranges::binary_search(senders, rank) &&
           find(subject, rank) == channel_->parcels().end();
  }

  T* scratch(std::size_t count) {
    return reinterpret_cast<T*>(work_->decoded.reserve(count * sizeof(T)));
  }

  void encode(std::span<const T> values, int owner) {
    message_->clear();
    coder_->encode(values, stamp(channel_->rank(), owner), *message_);
  }

  void post(int peer, Subject subject, std::size_t count) {
    channel_->post(peer, subject, roster_->number, *message_);
    if (peer != channel_->rank()) channel_->stats().raw_bytes += count * sizeof(T);
  }

  /// Adds `factor` times the latest message's values to `to`.
  void add_decoded(std::span<T> to, int owner, T* room, T factor) {
    coder_->decode(*message_, stamp(channel_->rank(), owner), {room, to.size()});
    add_scaled(work_->space, to.data(), std::span<const T>{room, to.size()}, factor);
    Backend<Space>::fence(work_->space);
  }

  void contribute(int owner, std::span<T> shard) {
    encode(shard, owner);
    post(owner, Subject::part, shard.size());
    if (tracks_errors_) add_decoded(shard, owner, scratch(shard.size()), -1);
  }

  void seal(std::span<T> shard, T divisor) {
    const int own = channel_->rank();
    const std::vector<int>& senders = roster_->contributors;
    const std::size_t stride = tile_count(shard.size()) * tile_size;
    T* const result = scratch((senders.size() + 1) * stride);
    T* const terms = result + stride;
    channel_->wait_while([&](int rank) { return lacks(Subject::part, senders, rank); });
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (senders[i] == own) {
        work_->launcher.copy(terms + i * stride, shard.data(), shard.size());
        continue;
      }
      const auto parcel = find(Subject::part, senders[i]);
      coder_->decode(parcel->bytes, stamp(senders[i], own), {terms + i * stride, shard.size()});
      channel_->drop_parcel(parcel);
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
        if (std::ranges::binary_search(roster_->members, rank) != to_members) continue;
        post(rank, Subject::result, shard.size());
      }
    }
    if (!tracks_errors_ || shard.empty()) return;
    add_decoded({result, shard.size()}, own, terms, -1);
    if (roster_->own_weight != 0)
      Backend<Space>::clear(work_->space, shard.data(), shard.size_bytes());
    add_scaled(work_->space, shard.data(), std::span<const T>{result, shard.size()}, divisor);
  }

  ReliableChannel* channel_;
  Workspace<Space>* work_;
  MessageCoder<T>* coder_;
  std::vector<std::byte>* message_;
  const Roster* roster_ = nullptr;
  bool tracks_errors_ = false;
};

}  // namespace qcomm::detail
