#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/detail/engine/polled/deadline_state.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/exec/blend.hpp>
#include <span>

namespace qcomm::detail {

/// The arithmetic of one Transpose AllReduce. As in the other reducers, a message of a mean holds
/// the mean of its contributors.
template <class T, class Space, class P>
class DeadlineRound {
 public:
  /// `errors` is null, or a zeroed array that receives what this rank's contribution loses.
  DeadlineRound(DeadlineState<P>& state, Launcher<Space>& launcher, ChunkCoder<T, Space>& coder,
                Operation operation, std::span<T> values, T* errors)
      : state_{&state},
        layout_{&state.layout},
        launcher_{&launcher},
        coder_{&coder},
        is_mean_{operation == Operation::mean},
        values_{values},
        errors_{errors} {}

  Outcome reduce() {
    DeadlineState<P>& state = *state_;
    const std::size_t bytes = values_.size_bytes();
    PhaseTimes& times = state.times[PhaseTimes::size_class(bytes)];
    const double limit = times.limit(state.settings, bytes).value_or(HUGE_VAL);
    double deadline = state.transfers.now();
    double longest = 0;
    state.transfers.announce_limit(times.code());
    state.open_all(limit == HUGE_VAL);
    mark_own(state.outbound(0, {0, layout_->chunks}));
    std::span<const T> partial = values_;
    for (std::size_t level = 0; level < state.levels(); ++level) {
      const double start = state.transfers.now();
      send_parts(level, partial);
      deadline += limit;
      {
        const Stopwatch stopwatch{state.stats->wait_seconds};
        state.transfers.gather(state.others(level), up, {deadline, times.grace()});
      }
      longest = std::max(longest, state.transfers.now() - start);
      partial = add_parts(level, partial);
    }
    const auto all = static_cast<std::size_t>(state.ranks);
    state.stats->raw_bytes += 2 * (all - 1) * bytes / all;
    leave_room_to_deliver();
    state.spread(true, deadline, state.settings.strict ? limit : HUGE_VAL, times.grace());

    times.adapt(longest, state.transfers.take_just_missed() != 0);
    if (limit == HUGE_VAL) {
      times.sample(state.settings, bytes, longest);
    } else {
      times.adopt(state.transfers.largest_limit());
    }
    return deliver();
  }

  /// Fetches the sealed chunks that the latest call missed.
  Outcome repair() {
    state_->open_results();
    state_->spread(false, HUGE_VAL, 0, 0);
    return deliver();
  }

 private:
  [[nodiscard]] std::span<T> take(std::size_t count) const {
    return {launcher_->template take<T>(count), count};
  }

  /// Once this rank's results are sent, it can no longer make the others refuse the call.
  void leave_room_to_deliver() const {
    const std::size_t lists = 6 * layout_->chunks * sizeof(T) + 4096;
    const std::size_t messages =
        layout_->chunks * layout_->stride + 64 * static_cast<std::size_t>(state_->ranks);
    launcher_->leave_room((state_->settings.strict ? values_.size_bytes() : 0) +
                              (Backend<Space>::is_device ? lists + messages : 0),
                          lists);
    state_->missing.reserve(8);
  }

  void mark_own(const ChunkRun& run) const {
    const auto rank = static_cast<std::size_t>(state_->rank);
    for (std::size_t chunk = 0; chunk < run.chunks; ++chunk) {
      run.mask(chunk)[rank / 8] = std::byte{1} << rank % 8;
    }
  }

  [[nodiscard]] Piece piece(ChunkRange range, int sender) const {
    return {.offset = range.first * layout_->length, .sender = sender};
  }

  /// `fill(chunk, row)` writes a weight for each term, and the divisor.
  template <class Fill>
  void blend_chunks(std::span<T> to, const T* first, const T* others, int terms, const Fill& fill) {
    const std::size_t chunks = divide_up(to.size(), layout_->length);
    const auto row = static_cast<std::size_t>(terms) + 1;
    const std::span<T> weights = launcher_->template list<T>(chunks * row);
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) fill(chunk, &weights[chunk * row]);
    blend(launcher_->space(),
          BlendKernel<T>{to.data(), to.size(), first, others, round_up(to.size(), std::size_t{16}),
                         terms, launcher_->share(weights).device, layout_->length / tile_size});
  }

  /// `ranks_of(chunk)` is how many ranks' inputs a mean stands for.
  template <class RanksOf>
  void encode(std::span<const T> values, ChunkRange range, const ChunkRun& to,
              const RanksOf& ranks_of) {
    coder_->encode(values, piece(range, state_->rank), to);
    if (errors_ == nullptr) return;
    const std::span<T> excess = take(values.size());
    coder_->decode(to, piece(range, state_->rank), excess);
    add_scaled(launcher_->space(), excess.data(), values, T{-1});
    T* const errors = errors_ + layout_->offset(range.first);
    blend_chunks({errors, values.size()}, errors, excess.data(), 2, [&](std::size_t chunk, T* row) {
      row[0] = row[2] = 1;
      row[1] = -static_cast<T>(is_mean_ ? ranks_of(chunk) : 1);
    });
  }

  [[nodiscard]] std::span<const T> part_of(std::span<const T> partial, std::size_t level,
                                           ChunkRange range) const {
    const std::size_t start = layout_->offset(state_->held(state_->rank, level).first);
    return partial.subspan(layout_->offset(range.first) - start, layout_->values_in(range));
  }

  void send_parts(std::size_t level, std::span<const T> partial) {
    const Stopwatch stopwatch{state_->stats->codec_seconds};
    for (const int peer : state_->others(level)) {
      const ChunkRange range = state_->held(peer, level + 1);
      const ChunkRun run = state_->outbound(level, range);
      encode(part_of(partial, level, range), range, run,
             [&](std::size_t chunk) { return ranks_in(run.mask(chunk)); });
      state_->transfers.partner(peer).release(up, true);
    }
  }

  /// Returns what this rank holds after the level. The last level seals that instead, a few chunks
  /// at a time, so that on a CPU they stay in the cache from one step to the next.
  std::span<const T> add_parts(std::size_t level, std::span<const T> partial) {
    DeadlineState<P>& state = *state_;
    const Stopwatch stopwatch{state.stats->codec_seconds};
    const ChunkRange all = state.held(state.rank, level + 1);
    const bool is_last = level + 1 == state.levels();
    const std::size_t at_once = Backend<Space>::is_device || !is_last
                                    ? all.count
                                    : divide_up(launcher_->teams() << 15, layout_->length);
    const std::size_t most = layout_->values_in({all.first, std::min(at_once, all.count)});
    const std::span<T> decoded = take(round_up(most, std::size_t{16}) * state.others(level).size());
    const std::span<T> sums = take(most);
    for (std::size_t done = 0; done < all.count; done += at_once) {
      const ChunkRange range{all.first + done, std::min(at_once, all.count - done)};
      const std::span<T> sum = sums.first(layout_->values_in(range));
      add_chunks(level, range, part_of(partial, level, range), decoded, sum);
      if (is_last)
        encode(sum, range, state.sealed_run(range), [&](std::size_t) { return state.ranks; });
    }
    return sums;
  }

  /// Adds the others' chunks to this rank's `own`, and writes the masks of the sum.
  void add_chunks(std::size_t level, ChunkRange range, std::span<const T> own, std::span<T> decoded,
                  std::span<T> sum) {
    DeadlineState<P>& state = *state_;
    const PodVector<int>& others = state.others(level);
    const std::size_t stride = round_up(own.size(), std::size_t{16});
    const std::size_t skipped = range.first - state.held(state.rank, level + 1).first;
    const auto inbox = [&](std::size_t s) -> const ChunkRun& {
      return state.transfers.partner(others[s]).in[up].run;
    };
    for (std::size_t s = 0; s < others.size(); ++s) {
      const ChunkRun run =
          layout_->run(range, inbox(s).chunk(skipped).data(), inbox(s).mask(skipped).data());
      coder_->decode(run, piece(range, others[s]), decoded.subspan(s * stride, own.size()));
    }
    const bool is_last = level + 1 == state.levels();
    const ChunkRun before = state.outbound(level, range);
    const ChunkRun after = is_last ? state.sealed_run(range) : state.outbound(level + 1, range);
    const auto fill = [&](std::size_t chunk, T* row) {
      int total = 0;
      for (std::size_t term = 0; term <= others.size(); ++term) {
        const std::span<const std::byte> mask =
            term == 0 ? before.mask(chunk) : inbox(term - 1).mask(skipped + chunk);
        for (std::size_t i = 0; i < mask.size(); ++i) after.mask(chunk)[i] |= mask[i];
        const int count = ranks_in(mask);
        row[term] = static_cast<T>(is_mean_ ? count : std::min(count, 1));
        total += count;
      }
      // Error feedback resends lost contributions, so scaling up now would count them twice.
      const T counted = static_cast<T>(is_last && errors_ != nullptr ? state.ranks : total);
      const T of_sum = is_last ? counted / static_cast<T>(state.ranks) : 1;
      row[others.size() + 1] = is_mean_ ? counted : of_sum;
    };
    blend_chunks(sum, own.data(), decoded.data(), static_cast<int>(others.size()) + 1, fill);
  }

  /// Decodes the result. For a chunk that never came, it estimates from this rank's own values.
  Outcome deliver() {
    DeadlineState<P>& state = *state_;
    const Stopwatch stopwatch{state.stats->codec_seconds};
    const Outcome outcome = state.judge();
    const ChunkRun all = state.sealed_run({0, layout_->chunks});
    if (errors_ != nullptr && outcome.lost != 0) keep_what_was_lost(all);
    const bool may_miss = state.settings.strict;
    const std::span<T> result = may_miss ? take(values_.size()) : values_;
    for (int owner = 0; owner < state.ranks; ++owner) {
      const ChunkRange range = state.held(owner, state.levels());
      coder_->decode(state.sealed_run(range), piece(range, owner),
                     result.subspan(layout_->offset(range.first), layout_->values_in(range)));
    }
    if (may_miss) {
      blend_chunks(values_, values_.data(), result.data(), 2, [&](std::size_t chunk, T* row) {
        row[all.has(chunk) ? 1 : 0] = static_cast<T>(all.has(chunk) || is_mean_ ? 1 : state.ranks);
        row[2] = 1;
      });
    }
    Backend<Space>::fence(launcher_->space());
    return outcome;
  }

  /// Where a chunk was reduced without this rank's input, that whole input becomes the error.
  void keep_what_was_lost(const ChunkRun& all) {
    const auto rank = static_cast<std::size_t>(state_->rank);
    blend_chunks(
        {errors_, values_.size()}, errors_, values_.data(), 2, [&](std::size_t chunk, T* row) {
          const bool is_in = (all.mask(chunk)[rank / 8] >> rank % 8 & std::byte{1}) != std::byte{};
          row[is_in || !all.has(chunk) ? 0 : 1] = row[2] = 1;
        });
  }

  DeadlineState<P>* state_;
  const ChunkLayout* layout_;
  Launcher<Space>* launcher_;
  ChunkCoder<T, Space>* coder_;
  bool is_mean_;
  std::span<T> values_;
  T* errors_;
};

}  // namespace qcomm::detail
