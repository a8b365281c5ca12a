#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/detail/engine/executor.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/stage_base.hpp>
#include <qcomm/detail/protocols/levels.hpp>
#include <span>
#include <type_traits>

namespace qcomm::detail {

/// Calls `visit(part)` for each part that this rank encodes.
template <class T, class Visit>
void each_input(const Round<T>& round, const Visit& visit) {
  if (round.parts.empty()) return visit(Part{round.input.size()});
  for (std::size_t r = 0; r < round.parts.size(); ++r) {
    if (round.plan->routes[r].merges) visit(round.parts[r]);
  }
}

template <class T, class Visit>
void each_output(const Round<T>& round, const Visit& visit) {
  if (round.parts.empty()) return visit(Part{round.output.size()});
  for (std::size_t r = 0; r < round.parts.size(); ++r) {
    const Route& route = round.plan->routes[r];
    if (route.spreads || round.plan->owns(route)) visit(round.parts[r]);
  }
}

/// What all stages of one call share.
template <class T, class Space>
struct StageContext {
  Executor<Space> executor;
  Round<T> round;
  Proposal proposal;
  SlotState* slot = nullptr;
  std::size_t arrays = 0;
  std::uint64_t rounds = 0;
  std::uint64_t further_rounds = 0;  ///< Of those, the ones that are not on the buffer.
  double round_seconds = 0;
};

/// A collective's call, as a `StagedCompressor` sees it. With a `Within`, each of its runs reduces
/// groups with that compressor first.
template <class T, class Space, class Within = void>
class Stage : public StageBase<T, Space> {
  using Base = StageBase<T, Space>;

 public:
  Stage(StageContext<T, Space>& context, const Shape& shape, double limit)
      : Base{context.executor.work->launcher, context.round.call, shape, limit},
        context_{&context} {
    Round<T>& round = context.round;
    const bool in_place =
        round.input.data() == round.output.data() && round.input.size() == round.output.size();
    const std::span<T> input = in_place ? round.output : this->copy_of(round.input);
    round.input = input;
    const auto outputs = new_list();
    std::size_t count = 0;
    each_output(round, [&](const Part& part) {
      outputs[count++] = round.output.subspan(part.output, part.count);
    });
    this->set_parts(like_inputs(input), outputs.first(count));
  }

  /// The same stage, with levels.
  template <class Other>
  Stage(const Stage<T, Space>& stage, const Other& within, const Levels& levels)
      : Base{stage}, context_{stage.context_}, within_{&within}, levels_{&levels} {}

  void track_errors() {
    Round<T>& round = context_->round;
    if (!this->errors().empty()) throw Error("two compressors of this stack track its errors");
    const std::span<T> errors = this->template scratch<T>(round.input.size());
    if (!errors.empty()) Backend<Space>::clear(this->space(), errors.data(), errors.size_bytes());
    round.errors = errors.data();
    this->set_errors(like_inputs(errors));
  }

  std::span<T> state(std::size_t count) {
    if (context_->slot == nullptr) throw Error("a compressor with state must have keeps_state()");
    return context_->slot->template array<T>(context_->arrays++, this->space(), count);
  }

  template <class C>
  std::optional<double> run(const C& compressor) {
    if constexpr (StagedCompressor<C>) {
      return run_staged(compressor, *this);
    } else if constexpr (std::is_void_v<Within>) {
      return play(compressor, context_->round);
    } else {
      run_levels(compressor);
      return std::nullopt;
    }
  }

  template <class Before, class C, class After>
  void run_between(std::size_t block, const Before& before, const C& compressor,
                   const After& after) {
    // Earlier errors must be mapped too, since those to come will lie in the mapped space.
    for (const std::span<T> part : this->errors()) before(part);
    if (can_filter(compressor, block)) {
      const Filter<T> filter{block, before, after};
      context_->round.filter = &filter;
      run(compressor);
      context_->round.filter = nullptr;
    } else {
      for (const std::span<T> part : this->inputs()) before(part);
      run(compressor);
      for (const std::span<T> part : this->outputs()) after(part);
    }
    for (const std::span<T> part : this->errors()) after(part);
  }

  template <class C>
  void allreduce(const C& compressor, std::span<T> values) {
    static_assert(!StagedCompressor<C>, "A further round takes a compressor with a codec.");
    const Round<T>& whole = context_->round;
    if (!whole.parts.empty()) throw Error("a compressor with further rounds needs Allreduce");
    Round<T> round{.call = whole.call, .plan = whole.plan, .input = values, .output = values};
    round.call.shape = {};
    std::uint64_t& raw_bytes = context_->executor.link->stats().raw_bytes;
    const std::uint64_t before = raw_bytes;
    play(compressor, round);
    raw_bytes = before;  // An uncompressed call would not have this round.
    ++context_->further_rounds;
  }

 private:
  template <class, class, class>
  friend class Stage;

  [[nodiscard]] std::span<std::span<T>> new_list() const {
    return this->launcher().template list<std::span<T>>(context_->round.parts.size() + 1);
  }

  [[nodiscard]] typename Base::Parts like_inputs(std::span<T> whole) const {
    const auto list = new_list();
    std::size_t count = 0;
    each_input(context_->round,
               [&](const Part& part) { list[count++] = whole.subspan(part.input, part.count); });
    return list.first(count);
  }

  template <class C>
  [[nodiscard]] bool can_filter([[maybe_unused]] const C& compressor,
                                [[maybe_unused]] std::size_t block) const {
    if constexpr (StagedCompressor<C> || SummarizingCompressor<C, T> || !std::is_void_v<Within>) {
      return false;
    } else {
      const std::size_t unit = compressor.template codec<T>(this->call()).unit();
      return unit != 0 && (block % unit == 0 || unit % block == 0);
    }
  }

  /// Each round has draws of its own.
  template <class C>
  std::optional<double> play(const C& compressor, Round<T> round) {
    round.call.number ^= context_->rounds++ << 48;
    const Stopwatch stopwatch{context_->round_seconds};
    return context_->executor.run(compressor, round, context_->proposal);
  }

  template <class C>
  void run_levels(const C& compressor) {
    Round<T> round = context_->round;
    if (levels_->groups == 1) {
      play(*within_, round);
      return;
    }
    const auto parts = this->launcher().template list<Part>(levels_->inner.routes.size());
    Levels::cut(round.output.size(), parts);
    round.parts = parts;
    round.is_level = true;
    round.plan = &levels_->inner;
    round.call = levels_->inner_call(round.call);
    play(*within_, round);

    // A mean of the groups' means weighs each by its size. No weight passes 1, or it could
    // overflow.
    const bool is_mean = round.call.operation == Operation::mean;
    const auto scale = [&](int times, int over) {
      if (!is_mean || times == over) return;
      multiply(this->space(), round.output, static_cast<T>(times) / static_cast<T>(over));
    };
    if (is_mean) round.error_weight = static_cast<T>(levels_->most_members);
    scale(levels_->members, levels_->most_members);
    round.plan = &levels_->outer;
    round.call = levels_->outer_call(round.call);
    play(compressor, round);
    scale(levels_->groups * levels_->most_members, this->call().ranks);
  }

  StageContext<T, Space>* context_;
  const Within* within_ = nullptr;
  const Levels* levels_ = nullptr;
};

}  // namespace qcomm::detail
