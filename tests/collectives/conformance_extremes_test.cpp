// Every stack on NaN, Inf, zeros and both ends of the range.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"

namespace qcomm::test {
namespace {

constexpr std::size_t count = 420;  // Three blocks and a short one.

template <class T>
bool none_is_finite(const std::vector<T>& values) {
  return std::none_of(values.begin(), values.end(), [](T value) { return std::isfinite(value); });
}

/// From 0.7 to 1 times `magnitude`, with a sign on which the ranks agree.
template <class T>
Buffers<T> just_below(int ranks, double magnitude) {
  return tabulate<T>(ranks, count, [&](int rank, std::size_t i) {
    const double share = 1 - 0.05 * ((static_cast<int>(i) + rank) % 7);
    return magnitude * (i % 3 == 0 ? -share : share);
  });
}

/// Within the predicted error, or else, where the wire's format is too narrow, plainly not finite.
template <class T>
void check_extreme(const Stack& stack, const Step<T>& step, const std::vector<T>& result) {
  const auto magnitude = static_cast<double>(global_norm(step.inputs, Norm::max));
  CAPTURE(magnitude, step.operation == Operation::mean);
  if (overflows_wire(stack.compressor, magnitude)) {
    REQUIRE(none_is_finite(result));
  } else {
    REQUIRE(judge_worst_case(stack, step, result) == as_predicted);
  }
}

template <class T>
void check_extremes(const std::vector<Step<T>>& steps) {
  const auto ranks = static_cast<int>(steps.front().inputs.size());
  for (const Setup& setup : setups(all_compressors(), {ranks})) {
    INFO(setup.describe());
    const auto results = run_steps(setup, steps);
    for (std::size_t s = 0; s < steps.size(); ++s) check_extreme(setup.stack, steps[s], results[s]);
  }
}

TEMPLATE_TEST_CASE("NaN and Inf on any rank reach all, and the next call is clean", "", float,
                   double) {
  using Limits = std::numeric_limits<TestType>;
  constexpr std::array<std::size_t, 4> places{0, 200, 383, count - 1};  // One in each block.
  const auto clean = gradients<TestType>(3, count);
  std::vector<Step<TestType>> steps;
  for (const TestType special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    for (std::size_t rank = 0; rank < 3; ++rank) {
      steps.push_back({steps.size() % 2 == 0 ? Operation::sum : Operation::mean, clean});
      for (const std::size_t place : places) steps.back().inputs[rank][place] = special;
    }
    steps.push_back({Operation::mean, clean});
  }
  for (const Setup& setup : setups(all_compressors(), {3})) {
    INFO(setup.describe());
    const auto results = run_steps(setup, steps);
    for (std::size_t call = 0; call < steps.size(); ++call) {
      CAPTURE(call);
      if (call % 4 == 3) {
        REQUIRE(judge(setup.stack, steps[call], results[call]) == as_predicted);
      } else {
        for (const std::size_t place : places) REQUIRE(!std::isfinite(results[call][place]));
      }
    }
  }
}

TEMPLATE_TEST_CASE("Inf and -Inf do not cancel, and spoil no more than they must", "", float,
                   double) {
  Step<TestType> step{Operation::mean, gradients<TestType>(3, count)};
  const Step<TestType> clean = step;
  step.inputs[0][130] = std::numeric_limits<TestType>::infinity();
  step.inputs[2][130] = -std::numeric_limits<TestType>::infinity();
  for (const Setup& setup : setups(all_compressors(), {3})) {
    INFO(setup.describe());
    const auto result = run_steps<TestType>(setup, {step}).front();
    const bool global = std::holds_alternative<GlobalQsgd>(setup.stack.compressor);
    const bool blocks = std::holds_alternative<BlockQuantizer>(setup.stack.compressor);
    const auto predicted = predict(setup.stack, clean);
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const bool spoilt = global || (blocks ? i / 128 == 1 : i == 130);
      const bool close = std::abs(result[i] - predicted[i].exact) <= predicted[i].worst;
      if (!(spoilt ? std::isnan(result[i]) : close)) ++wrong;
    }
    REQUIRE(wrong == 0);
  }
}

TEMPLATE_TEST_CASE("Zeros on every rank give positive zeros", "", float, double) {
  const auto zeros = constant<TestType>(3, 1024, 0);
  for (const Setup& setup : setups(all_compressors(), {3})) {
    INFO(setup.describe());
    const auto results =
        run_steps<TestType>(setup, {{Operation::sum, zeros}, {Operation::mean, zeros}});
    REQUIRE(same_bits(results[0], zeros[0]));
    REQUIRE(same_bits(results[1], zeros[0]));
  }
}

TEMPLATE_TEST_CASE("Tiny, subnormal and huge values stay within the error", "", float, double) {
  const auto magnitudes = std::is_same_v<TestType, float> ? std::array{1e-31, 1e-40, 1e30}
                                                          : std::array{1e-200, 1e-310, 1e300};
  std::vector<Step<TestType>> steps;
  for (const double magnitude : magnitudes) {
    for (const Operation operation : {Operation::sum, Operation::mean}) {
      steps.push_back({operation, just_below<TestType>(3, magnitude)});
    }
  }
  check_extremes(steps);
}

TEMPLATE_TEST_CASE("A mean of values near the largest does not overflow", "", float, double) {
  const int ranks = GENERATE(2, 5);
  const TestType largest = std::numeric_limits<TestType>::max();
  check_extremes<TestType>({{Operation::mean, just_below<TestType>(ranks, largest)},
                            {Operation::mean, constant(ranks, count, -largest)}});
}

TEMPLATE_TEST_CASE("A block's error does not depend on other blocks", "", float, double) {
  constexpr std::array magnitudes{1e30, 1e-31, 0.0, 1e-40};
  auto inputs = just_below<double>(3, 1);
  const Step<TestType> step{
      Operation::sum, tabulate<TestType>(3, count, [&](int rank, std::size_t i) {
        return inputs[static_cast<std::size_t>(rank)][i] * magnitudes[i / 128];
      })};
  for (const Setup& setup : setups({BlockQuantizer{}, BlockQuantizer{.bits = 4}, Bf16{}}, {3})) {
    INFO(setup.describe());
    check_extreme(setup.stack, step, run_steps<TestType>(setup, {step}).front());
  }
}

TEST_CASE("A sum that depends on its order is the same on every rank") {
  constexpr std::array held{1e8F, 1.0F, -1e8F, 1.0F};
  const auto inputs = tabulate<float>(
      4, 600, [&](int rank, std::size_t) { return held[static_cast<std::size_t>(rank)]; });
  check_extremes<float>({{Operation::sum, inputs}, {Operation::mean, inputs}});
}

}  // namespace
}  // namespace qcomm::test
