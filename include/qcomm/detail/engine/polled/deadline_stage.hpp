#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/detail/engine/polled/deadline_round.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/stage_base.hpp>
#include <span>

namespace qcomm::detail {

/// A call of a `Deadline`, or its repair, as a `StagedCompressor` sees it.
template <class T, class Space>
class DeadlineStage : public StageBase<T, Space> {
  using Base = StageBase<T, Space>;

 public:
  DeadlineStage(const Base& base, DeadlineState& state, std::span<T> values, SlotState* slot,
                bool is_repair)
      : Base{base}, state_{&state}, values_{values}, slot_{slot}, is_repair_{is_repair} {
    this->set_parts({&values_, 1}, {&values_, 1});
  }

  DeadlineStage(const DeadlineStage&) = delete;
  DeadlineStage& operator=(const DeadlineStage&) = delete;
  ~DeadlineStage() = default;

  [[nodiscard]] const Outcome& outcome() const {
    if (!outcome_) throw Error("under Deadline a stack must run an exchange");
    return *outcome_;
  }

  /// No result of a skipped call is usable, so error feedback leaves its residual as it was.
  [[nodiscard]] double limit() const { return outcome_ && outcome_->skip ? 0 : Base::limit(); }

  void track_errors() {
    if (!this->errors().empty()) throw Error("two compressors of this stack track its errors");
    errors_ = this->template scratch<T>(values_.size());
    if (!errors_.empty())
      Backend<Space>::clear(this->space(), errors_.data(), errors_.size_bytes());
    this->set_errors({&errors_, 1});
  }

  std::span<T> state(std::size_t count) {
    if (slot_ == nullptr) throw Error("a compressor with state must have keeps_state()");
    return slot_->template array<T>(arrays_++, this->space(), count);
  }

  template <class C>
  std::optional<double> run(const C& compressor) {
    if constexpr (StagedCompressor<C>) {
      run_staged(compressor, *this);
    } else if constexpr (can_play<C>()) {
      play(compressor.template codec<T>(this->call()));
    }
    return std::nullopt;
  }

  /// Each block's tiles are dealt over the whole buffer, so a lost packet or a burst takes only a
  /// small part of any block.
  template <class Before, class C, class After>
  void run_between(std::size_t block, const Before& before, const C& compressor,
                   const After& after) {
    const std::size_t tiles = block % tile_size == 0 ? block / tile_size : 1;
    const std::size_t blocks = values_.size() / block;
    const auto arrays = {values_, errors_};
    for (const std::span<T> array : arrays) {
      before(array);
      deal(array, blocks, tiles);
    }
    run(compressor);
    for (const std::span<T> array : arrays) {
      deal(array, tiles, blocks);
      after(array);
    }
    if (!state_->missing.empty()) state_->missing.assign(1, {0, values_.size()});
  }

 private:
  template <class C>
  static constexpr bool can_play() {
    static_assert(!SummarizingCompressor<C, T>,
                  "Under Deadline no rank may wait for a global norm or range: use a compressor "
                  "with local scales, such as BlockQuantizer.");
    if constexpr (!SummarizingCompressor<C, T>) {
      constexpr bool fixed = FixedRateCodec<decltype(std::declval<C>().template codec<T>(Call{}))>;
      static_assert(
          fixed,
          "Deadline needs a compressor of fixed rate, whose packets decode alone, such as "
          "BlockQuantizer.");
      return fixed;
    }
    return false;
  }

  template <class Codec>
  void play(const Codec& codec) {
    if (outcome_) throw Error("under Deadline a stack may run only one exchange in a call");
    DeadlineState& state = *state_;
    state.layout =
        ChunkLayout::of(codec, values_.size(), state.ranks, state.transfers.traits().packet_bytes);
    state.turn = this->call().number;
    CodecChunks<Codec, T, Space> coder{codec, state.layout, this->launcher()};
    DeadlineRound<T, Space> round{state,   this->launcher(),
                                  coder,   this->call().operation,
                                  values_, errors_.empty() ? nullptr : errors_.data()};
    outcome_ = is_repair_ ? round.repair() : round.reduce();
  }

  void deal(std::span<T> array, std::size_t rows, std::size_t columns) {
    if (rows < 2 || columns < 2 || array.empty()) return;
    const std::span<T> copy = this->copy_of(array.first(rows * columns * tile_size));
    launch_tiles(this->space(), DealTilesKernel<T>{array.data(), copy.data(), rows, columns},
                 rows * columns);
  }

  DeadlineState* state_;
  std::span<T> values_;
  std::span<T> errors_;
  SlotState* slot_;
  std::size_t arrays_ = 0;
  bool is_repair_;
  std::optional<Outcome> outcome_;
};

}  // namespace qcomm::detail
