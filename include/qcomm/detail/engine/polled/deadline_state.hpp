#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/options.hpp>
#include <qcomm/detail/engine/polled/chunk_coder.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/protocols/packets/transfers.hpp>
#include <qcomm/detail/protocols/phase_times.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <vector>

namespace qcomm::detail {

inline int ranks_in(std::span<const std::byte> mask) {
  int count = 0;
  for (const std::byte bits : mask) count += std::popcount(static_cast<std::uint8_t>(bits));
  return count;
}

/// Host memory for chunks and their masks.
class ChunkStore {
 public:
  /// Makes room for `chunks` chunks, and marks them all as missing.
  void clear(const ChunkLayout& layout, std::size_t chunks) {
    if (bytes_.size() < chunks * layout.stride) bytes_.resize(chunks * layout.stride);
    masks_.assign(chunks * layout.mask_bytes, std::byte{});
  }

  /// Returns the storage for `range`, which begins at index `place` of this store.
  [[nodiscard]] ChunkRun run(const ChunkLayout& layout, ChunkRange range, std::size_t place) {
    return layout.run(range, bytes_.data() + place * layout.stride,
                      masks_.data() + place * layout.mask_bytes);
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_.capacity() + masks_.capacity(); }

 private:
  std::vector<std::byte> bytes_;
  std::vector<std::byte> masks_;
};

/// What a `Deadline` keeps from call to call, and the half of a call that touches no values.
template <class P>
struct DeadlineState {
  DeadlineState(const Deadline& given, P& port, Stats& all_stats, int own_rank, int all_ranks)
      : settings{given},
        stats{&all_stats},
        rank{own_rank},
        ranks{all_ranks},
        transpose{rank, ranks, given.group_size},
        transfers{port, all_stats, rank, ranks, transpose.partners()} {}

  [[nodiscard]] std::size_t levels() const { return transpose.levels().size(); }
  [[nodiscard]] const PodVector<int>& others(std::size_t level) const {
    return transpose.levels()[level].others;
  }

  [[nodiscard]] ChunkRange held(int by, std::size_t after_levels) const {
    const std::size_t each = layout.granule_chunks;
    const ChunkRange granules =
        transpose.held(by, after_levels, divide_up(layout.chunks, each), turn);
    const std::size_t first = std::min(granules.first * each, layout.chunks);
    return {first, std::min(granules.count * each, layout.chunks - first)};
  }

  [[nodiscard]] ChunkRun sealed_run(ChunkRange range) {
    return sealed.run(layout, range, range.first);
  }

  /// The send buffer for `range`, which must be among the chunks this rank holds before `level`.
  [[nodiscard]] ChunkRun outbound(std::size_t level, ChunkRange range) {
    return outboxes[level].run(layout, range, range.first - held(rank, level).first);
  }

  /// Opens all lanes of a new call. With `repairs`, lost contributions are requested again.
  void open_all(bool repairs) {
    sealed.clear(layout, layout.chunks);
    for (std::size_t level = 0; level < levels(); ++level) {
      const ChunkRange own = held(rank, level + 1);
      outboxes[level].clear(layout, held(rank, level).count);
      inboxes[level].clear(layout, (own.count + 1) * others(level).size());
      std::size_t place = 0;
      for (const int peer : others(level)) {
        auto& partner = transfers.partner(peer);
        partner.out[up].open(outbound(level, held(peer, level + 1)));
        partner.in[up].open(inboxes[level].run(layout, own, own.count * place++), repairs);
      }
    }
    open_results();
  }

  void open_results() {
    for (std::size_t level = 0; level < levels(); ++level) {
      for (const int peer : others(level)) {
        auto& partner = transfers.partner(peer);
        partner.out[down].open(sealed_run(held(rank, level + 1)));
        partner.in[down].open(sealed_run(held(peer, level + 1)), true);
      }
    }
    transfers.start();
  }

  /// Sends the encoded results to all ranks. The deadline grows by `limit` for each phase.
  void spread(bool pushes, double deadline, double limit, double grace) {
    const Stopwatch stopwatch{stats->wait_seconds};
    has_sent_results = true;
    for (std::size_t level = levels(); level-- > 0;) {
      for (const int peer : others(level)) transfers.partner(peer).release(down, pushes);
      deadline += limit;
      transfers.gather(others(level), down, {deadline, grace});
    }
    transfers.finish(deadline);
  }

  /// Works out the `Outcome`, and lists the missing ranges. It reads only the results' masks of
  /// contributors, so all ranks that received every result agree.
  Outcome judge() {
    const ChunkRun all = sealed_run({0, layout.chunks});
    Outcome outcome{.contributors = ranks};
    missing.clear();

    double lost = 0;
    for (std::size_t chunk = 0; chunk < layout.chunks; ++chunk) {
      const int count = ranks_in(all.mask(chunk));
      const std::size_t length = layout.values_in({chunk, 1});
      lost += static_cast<double>(length) * (ranks - std::max(count, 1));
      if (count != 0) {
        outcome.contributors = std::min(outcome.contributors, count);
        continue;
      }
      const std::size_t begin = layout.offset(chunk);
      if (missing.empty() || missing.back().end != begin) missing.push_back({begin, begin});
      missing.back().end += length;
    }
    if (missing.size() == 1 && missing[0].end - missing[0].begin == layout.count) {
      outcome.contributors = 1;
    }
    if (lost != 0) outcome.lost = lost / static_cast<double>(layout.count) / ranks;
    outcome.skip = outcome.lost > settings.tolerated_loss;
    return outcome;
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = sealed.bytes() + transfers.bytes() + input_before.size() + errors.size();
    for (std::size_t level = 0; level < levels(); ++level) {
      total += outboxes[level].bytes() + inboxes[level].bytes();
    }
    for (const StateArray& array : state_before) total += array.size();
    return total;
  }

  Deadline settings;
  Stats* stats;
  int rank;
  int ranks;
  Transpose transpose;
  Transfers<P> transfers;
  std::array<PhaseTimes, 65> times{};

  // The members below describe the latest call.
  ChunkLayout layout{};
  std::uint64_t turn = 0;
  std::array<ChunkStore, 2> outboxes{};
  std::array<ChunkStore, 2> inboxes{};
  ChunkStore sealed{};
  std::vector<StateArray> state_before{};  ///< These three are copies for `repair`.
  StateArray input_before{};
  StateArray errors{};
  std::size_t arrays_before = 0;               ///< How many of `state_before` the call has filled.
  PodVector<std::span<std::byte>> repaired{};  ///< The arrays of state that a repair works on.
  PodVector<Interval> missing{};
  bool has_sent_results = false;  ///< From then on, a peer may finish the call without this rank.
};

}  // namespace qcomm::detail
