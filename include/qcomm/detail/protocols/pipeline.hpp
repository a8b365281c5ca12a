#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/chunks.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// Runs any plan. Time goes in ticks: at tick t, stage s works on chunk `t - s * lag` of every
/// shard, and all that is sent forms one batch with the receives of what the peers send at t. A
/// batch is awaited `lag` ticks later, so transfers overlap the codec. Since a message's two ends
/// are in the same batch, no transport has to buffer, and batches may run one at a time.
class Pipeline {
 public:
  /// The most messages that a rank holds at once.
  static std::size_t most_slots(const Plan& plan) {
    std::size_t slots = 0;
    for (const Route& route : plan.routes) place(plan, route, pipeline_lag, SIZE_MAX, slots);
    return slots;
  }

  /// With `up_to`, every rank's link can receive a message without knowing its size.
  void run(const Plan& plan, const Chunks& chunks, Payload& payload, Link& link,
           bool up_to = false) {
    const bool varies = !payload.traits().fixed_rate;
    Run run{*this, plan, chunks, payload, link, std::min(pipeline_lag, chunks.per_shard())};
    std::size_t slots = 0;
    rings_.clear();
    for (const Route& route : plan.routes) {
      rings_.push_back(place(plan, route, run.lag, chunks.per_shard(), slots));
    }
    sizes_.resize(slots);
    run.memory = link.reserve(slots * chunks.stride());
    const std::size_t ticks = chunks.per_shard() + (plan.stages - 1) * run.lag;
    for (; run.tick < ticks; ++run.tick) {
      link.drain(run.lag - 1);
      if (varies) link.clear_stream();
      outgoing_.clear();
      incoming_.clear();
      for (std::size_t shard = 0; shard < plan.routes.size(); ++shard) run.advance(shard);
      if (varies && !up_to) run.exchange_sizes();
      run.post(varies && up_to);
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

  /// A slot is busy from the tick that fills it to the tick after its last reader.
  static RouteRings place(const Plan& plan, const Route& route, std::size_t lag, std::size_t chunks,
                          std::size_t& slots) {
    const auto ring = [&](std::size_t stages, std::size_t width) {
      const SlotRing placed{slots, std::min(stages * lag, chunks), width};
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
    std::size_t lag;
    std::byte* memory = nullptr;
    std::size_t tick = 0;

    /// Calls `work(chunk, range)` if the stage has a chunk of the shard at this tick.
    template <class Work>
    void at_stage(std::size_t shard, std::size_t stage, const Work& work) const {
      if (tick < stage * lag || tick - stage * lag >= chunks.per_shard()) return;
      const std::size_t chunk = tick - stage * lag;
      const Range range = chunks.range(shard, chunk);
      if (range.count != 0) work(chunk, range);
    }

    [[nodiscard]] std::span<std::byte> message(std::size_t slot) const {
      return {memory + slot * chunks.stride(), static_cast<std::size_t>(lists.sizes_[slot])};
    }

    void send(int peer, std::size_t slot, Range range) const {
      lists.outgoing_.push_back({peer, slot});
      link.stats().raw_bytes += range.count * payload.traits().value_bytes;
    }

    void send_down(const Route& route, std::size_t slot, Range range) const {
      for (std::size_t s = 0; route.spreads && s < route.source_count; ++s) {
        send(plan.sources[route.first_source + s].rank, slot, range);
      }
    }

    void expect(int peer, std::size_t slot, Range range) const {
      lists.incoming_.push_back({peer, slot});
      lists.sizes_[slot] = payload.max_bytes(range.count);
    }

    void merge(const Route& route, const RouteRings& rings, std::size_t chunk, Range range) const {
      const std::size_t first = rings.inbox.slot(chunk);
      const Inbox inbox{memory + first * chunks.stride(), chunks.stride(), &lists.sizes_[first]};
      const std::size_t slot = rings.merged.slot(chunk);
      lists.sizes_[slot] = payload.max_bytes(range.count);
      lists.sizes_[slot] = payload.merge(range, route, inbox, message(slot));
      if (plan.owns(route)) {
        send_down(route, slot, range);
      } else {
        send(route.parent, slot, range);
      }
    }

    // Two ranks list their common messages in the same order: by shard, one at most for each
    // direction.
    void advance(std::size_t shard) const {
      const Route& route = plan.routes[shard];
      const RouteRings& rings = lists.rings_[shard];
      if (route.merges) {
        at_stage(shard, route.up,
                 [&](std::size_t chunk, Range range) { merge(route, rings, chunk, range); });
      }
      for (std::size_t s = 0; s < route.inputs; ++s) {
        const std::size_t source = route.first_source + s;
        at_stage(shard, plan.source_stages[source], [&](std::size_t chunk, Range range) {
          expect(plan.sources[source].rank, rings.inbox.slot(chunk) + s, range);
        });
      }
      if (plan.owns(route) || !route.spreads) return;
      at_stage(shard, route.down, [&](std::size_t chunk, Range range) {
        payload.store(range, route.owner, message(rings.sealed.slot(chunk)));
        send_down(route, rings.sealed.slot(chunk), range);
      });
      at_stage(shard, route.down - 1, [&](std::size_t chunk, Range range) {
        expect(route.parent, rings.sealed.slot(chunk), range);
      });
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
  std::vector<RouteRings> rings_;
  std::vector<std::uint64_t> sizes_;
  std::vector<Transfer> outgoing_;
  std::vector<Transfer> incoming_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
};

}  // namespace qcomm::detail
