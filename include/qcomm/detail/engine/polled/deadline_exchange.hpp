#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <qcomm/detail/engine/padded_list.hpp>
#include <qcomm/detail/engine/polled/deadline_round.hpp>
#include <qcomm/detail/engine/stage.hpp>
#include <span>

namespace qcomm::detail {

inline InvalidArgument unfit_for_packets() {
  return InvalidArgument{
      "Deadline needs a compressor of fixed rate that waits for no global norm or range, such as "
      "BlockQuantizer, so that each packet decodes alone"};
}

/// Takes a stack through one call of a `Deadline`, or through its repair.
template <class T, class Space, class P = Port>
class DeadlineExchange final : public Exchange<T, Space> {
  using Base = Exchange<T, Space>;
  using typename Base::Map;
  using typename Base::View;

 public:
  /// A repair runs the stack again, from the state that the call began with. A strict call may have
  /// misjudged what was lost, so its repair also has the call's input, and replaces the state in
  /// the `slot` if it is given one.
  DeadlineExchange(Launcher<Space>& memory, const Call& facts, DeadlineState<P>& state,
                   SlotState* slot, bool is_repair)
      : Base{memory, facts, slot},
        state_{&state},
        is_repair_{is_repair},
        may_misjudge_{slot != nullptr && state.settings.strict} {}

  /// Replaces the values with the result. `lengths` are those of a list's tensors. A result from
  /// `most` up counts as not finite.
  Outcome reduce(const View& stack, std::span<T> values, std::span<const std::size_t> lengths,
                 double most) {
    this->set_whole(values, values);
    this->segments = segments_of(*this->launcher, lengths);
    this->limit = most;
    state_->repaired.clear();
    if (!is_repair_) state_->arrays_before = 0;
    if (may_misjudge_) keep_or_restore(state_->input_before, values);
    this->run(stack);
    if (!outcome_) throw Error("under Deadline a stack must run an exchange");
    const Outcome outcome = *outcome_;
    for (std::size_t index = 0; may_misjudge_ && index < state_->repaired.size(); ++index) {
      const std::span<std::byte> bytes = state_->repaired[index];
      const std::span<T> array = Base::state(index, bytes.size() / sizeof(T));
      this->launcher->copy(array.data(), reinterpret_cast<T*>(bytes.data()), array.size());
    }
    Backend<Space>::fence(this->launcher->space());
    return outcome;
  }

 private:
  std::optional<double> send(const View& compressor) override {
    if (outcome_) throw Error("under Deadline a stack may run only one exchange in a call");
    if (compressor.summarizes()) throw unfit_for_packets();
    compressor.with_codec(this->launcher->space(), this->call, {}, [&](const CodecView<T>& codec) {
      if (!codec.fixed_rate) throw unfit_for_packets();
      if (codec.elementwise || codec.unit == 0 || !needs_padding(this->segments, codec.unit))
        return run_round(codec, this->input, this->error.empty() ? nullptr : this->error.data());
      const PaddedList<T, Space> padded{*this->launcher, this->segments, codec.unit, this->input,
                                        !this->error.empty()};
      run_round(codec, padded.values, padded.errors);
      padded.deliver(this->output, this->error);
      PodVector<Interval>& missing = state_->missing;
      for (Interval& range : missing)
        range = {padded.without_padding(range.begin), padded.without_padding(range.end)};
    });
    // A limit of 0 marks every result as unusable, so error feedback leaves its residual as it was.
    if (outcome_ && outcome_->skip) this->limit = 0;
    return std::nullopt;
  }

  void run_round(const CodecView<T>& codec, std::span<T> values, T* lost) {
    DeadlineState<P>& state = *state_;
    state.layout =
        ChunkLayout::of(codec, values.size(), state.ranks, state.transfers.traits().packet_bytes);
    state.turn = this->call.number;
    ChunkCoder<T, Space> coder{codec, state.layout, *this->launcher};
    DeadlineRound<T, Space, P> round{state, *this->launcher, coder, this->call.operation, values,
                                     lost};
    // Before a call, the first of the two only serves to allocate while the ranks can still refuse
    // it.
    const bool keeps_errors = may_misjudge_ && lost != nullptr;
    if (keeps_errors) keep_or_restore(state.errors, {lost, values.size()});
    outcome_ = is_repair_ ? round.repair() : round.reduce();
    if (keeps_errors && !is_repair_) keep_or_restore(state.errors, {lost, values.size()});
  }

  /// Interleaves the tiles of all blocks over the whole tensor, so that a lost packet or a burst of
  /// them takes only a small part of any block.
  void run_between(std::size_t block, Map before, const View& stack, Map after) override {
    const std::size_t tiles = block % tile_size == 0 ? block / tile_size : 1;

    const auto map_and_deal = [&](std::span<T> array) {
      before(array);
      deal(array, array.size() / block, tiles);
    };
    const auto collect_and_map = [&](std::span<T> array) {
      deal(array, tiles, array.size() / block);
      after(array);
    };
    Base::run_between(block, map_and_deal, stack, collect_and_map);
    if (!state_->missing.empty()) state_->missing.assign(1, {0, this->input.size()});
  }

  /// A repair works on copies, so that it changes nothing if it throws.
  std::span<T> state(std::size_t index, std::size_t count) override {
    DeadlineState<P>& kept = *state_;
    if (kept.state_before.size() == index) kept.state_before.emplace_back();
    // An array that the call never asked for is still as it was.
    const bool is_untouched = is_repair_ && may_misjudge_ && index >= kept.arrays_before;
    const std::span<T> array = !is_repair_    ? Base::state(index, count)
                               : is_untouched ? this->copy_of(Base::state(index, count))
                                              : this->take(count);
    if (!is_untouched) keep_or_restore(kept.state_before[index], array);
    if (is_repair_) {
      kept.repaired.push_back(std::as_writable_bytes(array));
    } else {
      kept.arrays_before = index + 1;
    }
    return array;
  }

  /// A call keeps a copy of the values, and its repair gets them back.
  void keep_or_restore(StateArray& copy, std::span<T> values) const {
    const std::size_t room = std::max(copy.size(), values.size_bytes());
    if (copy.size() != room) copy = {};
    auto* const kept = reinterpret_cast<T*>(copy.on(this->launcher->space(), room));
    this->launcher->copy(is_repair_ ? values.data() : kept, is_repair_ ? kept : values.data(),
                         values.size());
  }

  void deal(std::span<T> array, std::size_t rows, std::size_t columns) {
    if (rows < 2 || columns < 2 || array.empty()) return;
    if (dealt_.empty()) dealt_ = this->take(this->input.size());
    this->launcher->copy(dealt_.data(), array.data(), rows * columns * tile_size);
    launch_tiles(this->launcher->space(),
                 DealTilesKernel<T>{array.data(), dealt_.data(), rows, columns}, rows * columns);
  }

  DeadlineState<P>* state_;
  bool is_repair_;
  bool may_misjudge_;
  std::span<T> dealt_;
  std::optional<Outcome> outcome_;
};

}  // namespace qcomm::detail
