#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// Runs any plan. Time goes in ticks: at tick t, step s works on chunk `t - s * lag` of every
/// shard, and all that is sent forms one batch with the receives of what the peers send at t. A
/// batch is awaited `lag` ticks later, so transfers overlap the codec. Since a message's two ends
/// are in the same batch, no transport has to buffer, and batches may run one at a time.
class Pipeline {
 public:
  /// The most messages that a rank holds for each batch in flight.
  static std::size_t slots_for_a_batch(const Plan& plan) {
    std::size_t slots = 0;
    for (const Route& route : plan.routes) place(plan, route, 1, SIZE_MAX, slots);
    return slots;
  }

  /// How many values this rank sends if none is compressed.
  static std::size_t plain_values(const Plan& plan, std::size_t count,
                                  std::span<const Part> parts) {
    constexpr std::size_t unit = 128;  // That of `Uncompressed`.
    const Shards shards{count, unit, unit, plan.routes.size(), parts};
    std::size_t total = 0;
    for (std::size_t shard = 0; shard < plan.routes.size(); ++shard) {
      const Route& route = plan.routes[shard];
      const std::size_t messages =
          (route.merges && !plan.owns(route) ? 1 : 0) + (route.spreads ? route.source_count : 0);
      total += messages * shards.range(shard).count;
    }
    return total;
  }

  /// Allocates all that `run` needs, and returns the memory for messages.
  std::byte* reserve(const Plan& plan, const Chunks& chunks, Link& link) {
    std::size_t slots = 0;
    rings_.clear();
    for (const Route& route : plan.routes) {
      rings_.push_back(place(plan, route, chunks.lag(), chunks.per_shard(), slots));
    }
    sizes_.resize(slots);
    const std::size_t most = plan.routes.size() + plan.sources.size();  // In a batch, each way.
    merges_.reserve(plan.routes.size());
    outgoing_.reserve(most);
    incoming_.reserve(most);
    sends_.reserve(most);
    receives_.reserve(most);
    return link.reserve(slots * chunks.stride());
  }

  /// Encodes the first batch and returns its messages, for a caller that moves them by itself. The
  /// rate must be fixed, and each shard one chunk.
  std::span<const Send> prepare_first_batch(const Plan& plan, const Chunks& chunks,
                                            Payload& payload, Link& link) {
    Run run{*this, plan, chunks, payload, link, reserve(plan, chunks, link)};
    run.make_moves(0);
    run.list_messages([&](std::size_t slot) { return run.message(slot); });
    return sends_;
  }

  [[nodiscard]] std::span<const Receive> first_receives() const { return receives_; }

  /// With `after_first_batch`, the caller has moved that batch.
  void run(const Plan& plan, const Chunks& chunks, Payload& payload, Link& link,
           bool after_first_batch = false) {
    const bool varies = !payload.traits().fixed_rate;
    const bool defers = payload.traits().defers_sizes;
    const std::size_t lag = chunks.lag();
    Run run{*this, plan, chunks, payload, link, reserve(plan, chunks, link)};
    const std::size_t ticks = chunks.per_shard() + (plan.steps - 1) * lag;
    for (std::size_t tick = after_first_batch ? 1 : 0; tick < ticks; ++tick) {
      link.drain(std::min(lag, ticks - tick) - 1);
      if (varies && !defers) link.clear_stream();
      run.make_moves(tick);
      const bool sends = tick + lag < ticks;  // The last step does not.
      if (defers && (sends || tick + 1 == ticks)) run.fetch_sizes();
      if (!sends) continue;
      if (chunks.announces_sizes()) run.exchange_sizes();
      run.post(varies && !chunks.announces_sizes());
    }
  }

 private:
  /// Slots that successive chunks use in turn, `width` at a time.
  struct SlotRing {
    std::size_t first = 0;
    std::size_t turns = 0;
    std::size_t width = 1;

    [[nodiscard]] std::size_t slot(std::size_t chunk) const {
      return turns == 0 ? first : first + chunk % turns * width;
    }
  };

  struct RouteRings {
    SlotRing inbox;
    SlotRing merged;
    SlotRing sealed;
  };

  struct Transfer {
    int peer;
    std::size_t slot;
  };

  struct Merged {
    std::size_t shard;
    std::size_t slot;
  };

  /// A slot is busy from the tick that fills it to the tick after its last reader.
  static RouteRings place(const Plan& plan, const Route& route, std::size_t lag, std::size_t chunks,
                          std::size_t& slots) {
    const auto ring = [&](std::size_t steps, std::size_t width) {
      const SlotRing placed{slots, std::min(steps * lag, chunks), width};
      slots += placed.turns * width;
      return placed;
    };
    const std::size_t forwarding = route.source_count > 0 ? 1 : 0;
    return {ring(route.up - route.first_arrival, route.inputs), ring(route.merges ? 1 : 0, 1),
            ring(plan.owns(route) || !route.spreads ? 0 : 1 + forwarding, 1)};
  }

  struct Run {
    Pipeline& lists;
    const Plan& plan;
    const Chunks& chunks;
    Payload& payload;
    Link& link;
    std::byte* memory;
    const Move* begin = plan.moves.begin();  // These two enclose the moves that have a chunk.
    const Move* end = begin;

    /// Later steps go first, as they free the slots that earlier ones fill. Both ends of a message
    /// know it by the same step and shard, so two ranks list their messages in the same order.
    void make_moves(std::size_t tick) {
      lists.merges_.clear();
      lists.outgoing_.clear();
      lists.incoming_.clear();
      while (end != plan.moves.end() && end->step * chunks.lag() <= tick) ++end;
      while (begin != end && begin->step * chunks.lag() + chunks.per_shard() <= tick) ++begin;
      for (const Move* move = end; move != begin;) {
        --move;
        make(*move, tick - move->step * chunks.lag());
      }
    }

    [[nodiscard]] std::span<std::byte> message(std::size_t slot) const {
      return {memory + slot * chunks.stride(), static_cast<std::size_t>(lists.sizes_[slot])};
    }

    void send(int peer, std::size_t slot) const { lists.outgoing_.push_back({peer, slot}); }

    void send_down(const Route& route, std::size_t slot) const {
      for (std::size_t s = 0; route.spreads && s < route.source_count; ++s) {
        send(plan.sources[route.first_source + s].rank, slot);
      }
    }

    void expect(int peer, std::size_t slot, Range range) const {
      lists.incoming_.push_back({peer, slot});
      lists.sizes_[slot] = payload.max_bytes(range.count);
    }

    void merge(std::size_t shard, std::size_t chunk, Range range) const {
      const Route& route = plan.routes[shard];
      const RouteRings& rings = lists.rings_[shard];
      const std::size_t first = rings.inbox.slot(chunk);
      const Inbox inbox{memory + first * chunks.stride(), chunks.stride(), &lists.sizes_[first]};
      const std::size_t slot = rings.merged.slot(chunk);
      lists.sizes_[slot] = payload.max_bytes(range.count);
      lists.sizes_[slot] = payload.merge(range, route, inbox, message(slot));
      lists.merges_.push_back({shard, slot});
      if (plan.owns(route)) {
        send_down(route, slot);
      } else {
        send(route.parent, slot);
      }
    }

    void make(const Move& move, std::size_t chunk) const {
      const Range range = chunks.range(move.shard, chunk);
      if (range.count == 0) return;
      const Route& route = plan.routes[move.shard];
      const RouteRings& rings = lists.rings_[move.shard];
      switch (move.kind) {
        case Move::Kind::merge: return merge(move.shard, chunk, range);
        case Move::Kind::expect_source:
          return expect(plan.sources[route.first_source + move.source].rank,
                        rings.inbox.slot(chunk) + move.source, range);
        case Move::Kind::expect_result:
          return expect(route.parent, rings.sealed.slot(chunk), range);
        case Move::Kind::store:
          payload.store(range, route.owner, message(rings.sealed.slot(chunk)));
          return send_down(route, rings.sealed.slot(chunk));
      }
    }

    template <class BytesOf>
    void list_messages(const BytesOf& bytes_of) const {
      lists.sends_.clear();
      lists.receives_.clear();
      for (const Transfer& t : lists.outgoing_) lists.sends_.push_back({t.peer, bytes_of(t.slot)});
      for (const Transfer& t : lists.incoming_) {
        lists.receives_.push_back({t.peer, bytes_of(t.slot)});
      }
    }

    void fetch_sizes() const {
      const std::span<const MessageStatus> statuses = payload.fetch_statuses();
      for (const auto [shard, slot] : lists.merges_) {
        const std::uint64_t size = statuses[shard].size;
        if (size > chunks.stride())
          throw Error(text("a codec wrote ", size, " bytes, which is more than its max_bytes"));
        lists.sizes_[slot] = size;
      }
    }

    void exchange_sizes() const {
      list_messages([&](std::size_t slot) {
        return std::as_writable_bytes(std::span{&lists.sizes_[slot], 1});
      });
      link.exchange(lists.sends_, lists.receives_);
      for (const Transfer& t : lists.incoming_) {
        if (lists.sizes_[t.slot] > chunks.stride()) {
          throw TransportError(text("rank ", t.peer, " announced ", lists.sizes_[t.slot],
                                    " bytes, where a message holds ", chunks.stride(), " at most"));
        }
      }
    }

    void post(bool up_to) const {
      list_messages([&](std::size_t slot) { return message(slot); });
      for (std::size_t i = 0; up_to && i < lists.incoming_.size(); ++i) {
        lists.receives_[i].size = &lists.sizes_[lists.incoming_[i].slot];
      }
      link.post(lists.sends_, lists.receives_);
    }
  };

  // Kept between calls, so that a warm call allocates nothing.
  PodVector<RouteRings> rings_;
  PodVector<std::uint64_t> sizes_;
  PodVector<Merged> merges_;  // Of the latest tick.
  PodVector<Transfer> outgoing_;
  PodVector<Transfer> incoming_;
  PodVector<Send> sends_;
  PodVector<Receive> receives_;
};

}  // namespace qcomm::detail
