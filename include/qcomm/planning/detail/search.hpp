#pragma once

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <optional>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/read_number.hpp>
#include <qcomm/planning/detail/evaluator.hpp>
#include <qcomm/planning/detail/probe.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace qcomm::detail {

inline std::string describe(const Fastest& objective) {
  if (!objective.error && !objective.absolute)
    throw InvalidArgument("Fastest has no limit; give error or absolute");
  std::string words = "the fastest with";
  for (const auto& [name, limit] :
       {std::pair{"error", objective.error}, std::pair{"absolute", objective.absolute}}) {
    if (!limit) continue;
    if (!(*limit >= 0 && *limit < HUGE_VAL))
      throw InvalidArgument(
          text("Fastest: ", name, " is ", *limit, "; use a finite number, 0 or more"));
    words += text(" ", name, " <= ", *limit);
  }
  return words;
}

inline std::string describe(const LeastError& objective) {
  if (!(objective.ratio >= 1 && objective.ratio < HUGE_VAL)) {
    throw InvalidArgument(
        text("LeastError: ratio is ", objective.ratio, "; use a finite number, 1 or more"));
  }
  return text("the least error at a ratio of ", objective.ratio);
}

template <class Passes>
std::string describe(const Loosest<Passes>& /*objective*/) {
  return "the loosest bound that passes";
}

/// Finds the stack for an objective. Every decision rests on numbers that all ranks share.
template <class Value>
class Search {
 public:
  /// If it `races`, real calls decide between stacks that the model cannot tell apart.
  Search(Evaluator<Value>& evaluator, bool races) : evaluator_{&evaluator}, races_{races} {}

  Choice find(const Fastest& objective) {
    std::vector<Choice> finalists;
    double least = HUGE_VAL;
    const double margin = races_ ? 1.7 : worthwhile;
    const auto enter = [&](const Choice& choice) {
      if (choice.error > objective.error.value_or(HUGE_VAL) || choice.error == HUGE_VAL) return;
      finalists.push_back(choice);
      least = std::min(least, cost(choice));
    };
    const bool is_exact = objective.error == 0 || objective.absolute == 0;
    for (const std::string compressor : Probe::compressors) {
      if (compressor != "none" && (is_exact || objective.absolute)) continue;
      for (const std::string& stack : by_speed(compressor.c_str())) {
        if (evaluator_->seconds(stack) <= margin * least) enter(evaluator_->assess(stack));
      }
    }
    if (evaluator_->copies()) enter(evaluator_->assess("lossless"));
    for (const std::string_view effort : efforts()) {
      if (!is_exact) enter(bounded_within(objective, effort));
    }
    std::erase_if(finalists, [&](const Choice& each) { return cost(each) > margin * least; });
    std::ranges::sort(finalists, {}, [](const Choice& each) {
      return std::tie(each.error, each.prediction.seconds, each.stack);
    });
    Choice best = races_ && finalists.size() > 1 ? winner_of(finalists) : finalists.front();
    if (best.stack.starts_with("none")) best.reason += "; no compression that qualifies would pay";
    return best;
  }

  Choice find(const LeastError& objective) {
    if (objective.ratio == 1) return evaluator_->assess(quickest("none"));
    std::vector<Choice> tried;
    if (evaluator_->copies()) tried.push_back(evaluator_->measure("lossless"));
    for (const char* const compressor : Probe::compressors) {
      if (fixed_ratio(parse_stack(compressor).compressor, sizeof(Value)) < 0.98 * objective.ratio)
        continue;
      tried.push_back(evaluator_->measure(text(compressor, reducers().front())));
    }
    // A relative bound keeps its ratio when the data's scale drifts. But a sample that is only part
    // of the buffer has a different range, so it needs an absolute bound.
    const bool is_absolute = evaluator_->is_part() || shares_range();
    for (const std::string_view effort : efforts()) {
      bisect(is_absolute ? evaluator_->largest() : loosest, [&](double bound) {
        tried.push_back(
            evaluator_->measure(stack_for(is_absolute ? "absolute" : "relative", bound, effort)));
        return tried.back().ratio < objective.ratio;
      });
    }
    const auto misses = [&](const Choice& each) {
      return each.ratio < 0.98 * objective.ratio || each.error == HUGE_VAL;
    };
    if (std::ranges::all_of(tried, misses)) {
      const Choice nearest = std::ranges::max(tried, {}, &Choice::ratio);
      throw InvalidArgument(text("no stack reaches a ratio of ", objective.ratio,
                                 " on this sample; the nearest is ", brief(nearest.ratio),
                                 ", with \"", nearest.stack, "\" and an error of ",
                                 brief(nearest.error)));
    }
    std::erase_if(tried, misses);
    return evaluator_->assess(std::ranges::min(tried, {}, &Choice::error).stack);
  }

  template <class Passes>
  Choice find(const Loosest<Passes>& objective) {
    const auto passes = [&](const std::string& stack) {
      evaluator_->measure(stack);
      return all_pass(
          [&]() -> bool { return objective.passes(evaluator_->exact(), evaluator_->result()); });
    };
    if (!passes("none")) {
      throw InvalidArgument(
          "no stack passes the callback: it refuses even the nearest that can be had, \"none\", "
          "whose result is the exact one");
    }
    std::optional<Choice> best;
    if (evaluator_->copies()) best = evaluator_->assess("lossless");
    double bound = 0;
    for (const std::string_view effort : efforts()) {
      if (effort != compact) {  // That restores the values that the effort before it does.
        bound = bisect(evaluator_->largest(),
                       [&](double each) { return passes(stack_for("absolute", each, effort)); });
      }
      if (bound == 0) continue;
      const Choice choice = evaluator_->assess(stack_for("absolute", bound, effort));
      if (!best || cost(choice) * worthwhile < cost(*best)) best = choice;
    }
    return best ? *best : evaluator_->assess(quickest("none"));
  }

 private:
  static constexpr std::string_view compact = ", effort=compact";
  static constexpr double worthwhile = 1.03;  ///< The least speed-up for which to take more error.
  static constexpr double loosest = 0.5;      ///< The largest relative bound that is tried.

  /// A single rank can only be planning to store its values, and then bytes count instead of time.
  [[nodiscard]] double cost(const Choice& choice) const {
    return evaluator_->group().ranks == 1 ? 1 / choice.ratio : choice.prediction.seconds;
  }

  /// Whether a relative bound would refer to the range of all ranks in the planned call, but to
  /// each rank's own in the trials.
  [[nodiscard]] bool shares_range() const {
    return evaluator_->copies() && evaluator_->group().ranks > 1;
  }

  /// As a stack's string has them. In a sum, `smallest` is the same as `compact`.
  [[nodiscard]] std::vector<std::string_view> efforts() const {
    if (evaluator_->copies()) return {"", compact, ", effort=smallest"};
    return {"", compact};
  }

  /// As a stack's string has them. On two ranks a ring is a scatter.
  [[nodiscard]] std::vector<std::string_view> reducers() const {
    if (evaluator_->copies()) return {""};
    if (evaluator_->group().ranks == 2) return {"/scatter", "/tree"};
    return {"/scatter", "/tree", "/ring"};
  }

  /// Times the finalists, and returns the first whose time is within `worthwhile` of the best.
  Choice winner_of(const std::vector<Choice>& finalists) {
    const std::vector<double> times = evaluator_->race(finalists);
    std::size_t first = 0;
    while (times[first] > worthwhile * std::ranges::min(times)) ++first;
    Choice winner = finalists[first];
    winner.reason = text("; timed beside ", times.size() - 1,
                         " others that came close, it won with ", brief(1e3 * times[first]), " ms");
    return winner;
  }

  /// The error follows the bound, nearly in proportion. A relative bound aims lower than the limit,
  /// since more data has a wider range than the sample.
  Choice bounded_within(const Fastest& objective, std::string_view effort) {
    const double limit = objective.error.value_or(HUGE_VAL);
    const char* const kind = objective.absolute || shares_range() ? "absolute" : "relative";
    double top = loosest;
    double bound = std::min(limit, top);
    if (objective.absolute) {
      top = bound = *objective.absolute;
    } else if (shares_range()) {
      top = rounded(evaluator_->largest());
      bound = std::min(rounded(limit * top), top);
    }
    const auto stack = [&] { return stack_for(kind, bound, effort); };
    for (int step = 0; step < 6; ++step) {
      const double error = evaluator_->measure(stack()).error;
      if (error == 0 || (error <= limit && (objective.absolute || step > 0))) break;
      bound = std::min(bound * 0.75 * limit / error, top);
      bound = rounded(std::max(bound, 1e-300));
    }
    return evaluator_->assess(stack());
  }

  /// Rounds a bound to the digits that a stack's string shows.
  static double rounded(double bound) { return read_number<double>(brief(bound)).value_or(bound); }

  [[nodiscard]] std::string stack_for(const char* kind, double bound,
                                      std::string_view effort) const {
    const std::string reducer = quickest("none").substr(std::string_view{"none"}.size());
    return text("bounded(", kind, "=", bound, effort, ")", reducer);
  }

  /// The compressor on each reducer. Of equals, the one with the least error comes first.
  [[nodiscard]] std::vector<std::string> by_speed(const char* compressor) const {
    std::vector<std::string> stacks;
    for (const std::string_view reducer : reducers()) stacks.push_back(text(compressor, reducer));
    std::ranges::sort(stacks, {}, [&](const std::string& stack) {
      return std::pair{evaluator_->seconds(stack), !stack.ends_with("scatter")};
    });
    return stacks;
  }

  [[nodiscard]] std::string quickest(const char* compressor) const {
    return by_speed(compressor).front();
  }

  /// The largest bound that was found to hold, to 1%, or 0. It looks from `top` down to the
  /// element type's precision.
  static double bisect(double top, FunctionRef<bool(double)> holds) {
    double high = rounded(top);
    if (holds(high)) return high;
    double low = std::max(top * std::numeric_limits<Value>::epsilon() / 2,
                          std::numeric_limits<double>::min());
    double found = 0;
    while (high > 1.012 * low) {
      const double middle = rounded(std::sqrt(low) * std::sqrt(high));
      if (middle <= low || middle >= high) break;
      if (holds(middle)) {
        low = found = middle;
      } else {
        high = middle;
      }
    }
    return found;
  }

  /// What the callback throws on one rank is thrown on all.
  bool all_pass(FunctionRef<bool()> passes) {
    std::string fault;
    bool has_passed = false;
    try {
      has_passed = passes();
    } catch (const std::exception& error) {
      fault = text("the callback threw: ", error.what());
    } catch (...) {
      fault = "the callback threw";
    }
    evaluator_->group().template refuse<Error>(fault);
    return evaluator_->group().largest(has_passed ? 0 : 1) == 0;
  }

  Evaluator<Value>* evaluator_;
  bool races_;
};

}  // namespace qcomm::detail
