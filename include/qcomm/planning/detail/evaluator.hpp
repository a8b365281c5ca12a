#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <qcomm/planning/detail/costs.hpp>
#include <qcomm/planning/detail/model.hpp>
#include <qcomm/planning/detail/rank_group.hpp>
#include <qcomm/planning/objectives.hpp>
#include <span>
#include <string>
#include <vector>

namespace qcomm::detail {

/// Runs stacks on the ranks' samples, and compares each result with the uncompressed one.
template <class Value>
class Evaluator {
 public:
  /// Throws on every rank if the samples are constant, are not finite, or add up to zero.
  Evaluator(RankGroup& group, Trials<Value>& trials, const Hardware& hardware,
            std::vector<Value> sample, const PlanOptions& options)
      : group_{&group},
        trials_{&trials},
        hardware_{&hardware},
        sample_{std::move(sample)},
        operation_{options.operation},
        shape_{copies() ? options.shape : folded(options.shape)},
        count_{options.count != 0 ? options.count : sample_.size()} {
    if (sample_.empty()) throw InvalidArgument("the sample is empty; give some of the real data");
    const auto odd = std::ranges::find_if_not(sample_, [](Value x) { return std::isfinite(x); });
    group.refuse(odd == sample_.end()
                     ? ""
                     : text("the sample has ", *odd, " at index ", odd - sample_.begin(),
                            ", so no error can be measured; give a finite one"));
    const auto [lowest, highest] = std::ranges::minmax(sample_);
    if (group.largest(lowest != highest ? 1 : 0) == 0) {
      throw InvalidArgument(
          "the sample is constant, which says nothing about other data; give one that varies");
    }
    trials.reserve(sample_.size());
    run("none");
    overhead_ = group.mean(trials.run(0, 0, 1, {}).wire_bytes);
    exact_ = result_;
    for (const Value x : exact_)
      largest_ = std::isfinite(x) ? std::max<double>(largest_, std::abs(x)) : HUGE_VAL;
    if (copies()) largest_ = group.largest(largest_);
    if (largest_ == 0 || largest_ == HUGE_VAL) {
      throw InvalidArgument(text("the samples' sum is ", largest_ == 0 ? "zero" : "not finite",
                                 ", so no error can be measured against it"));
    }
  }

  [[nodiscard]] bool copies() const { return operation_ == Operation::copy; }
  [[nodiscard]] bool is_part() const { return count_ > sample_.size(); }
  [[nodiscard]] RankGroup& group() const { return *group_; }
  [[nodiscard]] std::span<const Value> exact() const { return exact_; }
  [[nodiscard]] std::span<const Value> result() const { return result_; }  ///< Of the latest trial.
  [[nodiscard]] double largest() const { return largest_; }  ///< Of the exact magnitudes.

  /// Predicts a call's time without running it. The compressor's speed must be known.
  [[nodiscard]] double seconds(const std::string& stack) const {
    const ChosenStack chosen = parse_stack(stack);
    return call_seconds(*hardware_,
                        {speed_of(*hardware_, chosen.compressor), can_attach(chosen.compressor)},
                        chosen.reducer, workload(fixed_ratio(chosen.compressor, sizeof(Value))));
  }

  /// Measures the stack's error and compression ratio on the sample, but not its time.
  Choice measure(const std::string& stack) {
    const Measurement measured = run(stack);
    Choice choice{.stack = stack, .reason = {}, .bound = measured.bound};
    double error = 0;
    double length = 0;
    for (std::size_t i = 0; i < exact_.size(); ++i) {
      const double exact = exact_[i] / largest_;
      const double difference = result_[i] / largest_ - exact;
      error += difference * difference;
      length += exact * exact;
    }
    const double relative = error == 0 ? 0 : std::sqrt(error / length);
    choice.error = group_->largest(std::isfinite(relative) ? relative : HUGE_VAL);
    const double raw = critical_path({}, group_->ranks, workload({})).sent *
                       static_cast<double>(sample_.size() * sizeof(Value));
    if (raw == 0) return choice;
    // The overhead and the padding of a call count less in the planned one than in a part of it.
    const double share = static_cast<double>(sample_.size()) / static_cast<double>(count_);
    const std::optional<double> fixed = fixed_ratio(parse_stack(stack).compressor, sizeof(Value));
    const double sent = group_->mean(measured.wire_bytes) - overhead_;
    choice.ratio = raw / ((fixed && is_part() ? raw / *fixed : sent) + overhead_ * share);
    return choice;
  }

  /// Like `measure`, and also predicts the time. A compressor of unknown speed is timed first.
  Choice assess(const std::string& stack) {
    Choice choice = measure(stack);
    const auto [compressor, reducer] = parse_stack(stack);
    const bool is_known = hardware_->codec_bandwidth > 0 || listed_speed(*hardware_, compressor);
    const CodecSpeed speed = is_known ? speed_of(*hardware_, compressor) : time(reducer);
    const double ratio = fixed_ratio(compressor, sizeof(Value)).value_or(choice.ratio);
    choice.prediction = prediction(*hardware_, {speed, can_attach(compressor)},
                                   speed_of(*hardware_, {}), reducer, workload(ratio));
    return choice;
  }

  /// Times real calls, of the planned length as far as that is quick. The stacks take turns, and
  /// each returned time is scaled to the planned length.
  std::vector<double> race(std::span<const Choice> choices) {
    constexpr std::size_t most_values = std::size_t{1} << 23;
    constexpr double turn_seconds = 5e-3;
    if (is_long(*hardware_)) {  // Quick calls would measure the latency alone.
      std::vector<double> predicted;
      for (const Choice& choice : choices) predicted.push_back(choice.prediction.seconds);
      return predicted;
    }
    const double quickest = std::ranges::min(choices, {}, [](const Choice& c) {
                              return c.prediction.seconds;
                            }).prediction.seconds;
    const double wanted =
        std::min(static_cast<double>(count_) * std::min(2 * turn_seconds / quickest, 1.0),
                 double{most_values});
    const std::size_t repeats =
        std::max<std::size_t>(static_cast<std::size_t>(wanted) / sample_.size(), 1);
    const std::size_t length =
        std::min(repeats * sample_.size(), shape_.dimensions() == 0 ? count_ : SIZE_MAX);
    const double scale = static_cast<double>(count_) / static_cast<double>(length);
    const auto calls = static_cast<std::size_t>(
        std::max(std::min(turn_seconds * scale / quickest,
                          double{most_values} / 8 / static_cast<double>(length)),
                 1.0));
    trials_->reserve(std::max(calls * length, sample_.size()));
    std::vector<std::array<double, 5>> times(choices.size());
    for (std::size_t turn = 0; turn < 5 * choices.size(); ++turn) {
      trials_->use(choices[turn % choices.size()].stack);
      // The first batch warms the stack up, and uses up a rate-limited link's burst allowance.
      for (int batch = 0; batch < 2; ++batch) {
        const std::span<const Value> piece =
            std::span{sample_}.first(std::min(length, sample_.size()));
        for (std::size_t at = 0; at < calls * length; at += piece.size()) trials_->write(at, piece);
        times[turn % choices.size()][turn / choices.size()] =
            trials_->run(0, length, calls, stacked(shape_, repeats)).seconds;
      }
    }
    std::vector<double> medians;
    for (auto& own : times) {
      std::ranges::sort(own);
      medians.push_back(scale * group_->mean(own[2]));
    }
    return medians;
  }

 private:
  [[nodiscard]] Workload workload(std::optional<double> ratio) const {
    return {count_, sizeof(Value), ratio, operation_};
  }

  static Shape stacked(const Shape& shape, std::size_t repeats) {
    if (shape.dimensions() < 2) return {};
    if (shape.dimensions() == 2) return {repeats * shape.extent(0), shape.extent(1)};
    return {repeats * shape.extent(0), shape.extent(1), shape.extent(2)};
  }

  Measurement run(const std::string& stack) {
    trials_->use(stack);
    const Measurement measured = again();
    result_.resize(sample_.size());
    trials_->read(result_);
    return measured;
  }

  Measurement again() {
    trials_->write(0, sample_);
    return trials_->run(0, sample_.size(), 1, shape_);
  }

  /// Measures the codec's speed for the stack that ran last, which is already warmed up.
  CodecSpeed time(const ChosenReducer& reducer) {
    double least = HUGE_VAL;
    for (int repeat = 0; repeat < 3; ++repeat) {
      const Measurement measured = again();
      const double unexplained =
          measured.seconds - measured.wire_bytes / hardware_->bandwidth - 3 * hardware_->latency;
      least = std::min(least, hardware_->copy_bandwidth < HUGE_VAL
                                  ? measured.codec_seconds
                                  : std::max(measured.codec_seconds, unexplained));
    }
    const double passes =
        critical_path(reducer, group_->ranks, {.count = sample_.size(), .operation = operation_})
            .passes;
    return {"", passes * static_cast<double>(sample_.size() * sizeof(Value)) /
                    std::max(group_->mean(least), 1e-9)};
  }

  RankGroup* group_;
  Trials<Value>* trials_;
  const Hardware* hardware_;
  std::vector<Value> sample_;
  Operation operation_;
  Shape shape_;
  std::size_t count_;
  std::vector<Value> exact_;
  std::vector<Value> result_;
  double largest_ = 0;
  double overhead_ = 0;  ///< The bytes of a call without values.
};

}  // namespace qcomm::detail
