#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "support/catch.hpp"
#include "support/runs.hpp"
#include "support/statistics.hpp"
#include "support/theory.hpp"

namespace qcomm::test {
namespace {

// With 4 bits, the small ones lie below the last level of either dithering.
constexpr std::array pattern{1.0, -0.9, 0.75, 0.3, -0.11, 0.02, -0.003, 0.0};
constexpr std::size_t period = pattern.size();
constexpr std::size_t repeats = 16384;

/// The two levels around a magnitude.
struct Bracket {
  double below = 0;
  double above = 0;

  /// Of rounding to one of them without bias.
  [[nodiscard]] double variance(double magnitude) const {
    return std::abs((above - magnitude) * (magnitude - below));
  }
};

Bracket bracket(const GlobalQsgd& qsgd, int ranks, int depth, double norm, double magnitude) {
  const int largest_code = (1 << (qsgd.bits - 1)) - 1;
  if (qsgd.dithering == Dithering::linear) {
    const int levels = largest_code / ranks;
    const double below = std::floor(magnitude / norm * levels);
    return {below * norm / levels, (below + 1) * norm / levels};
  }
  const double last = std::ldexp(norm, depth + 1 - largest_code);
  if (magnitude < last || magnitude == 0) return {0, last};
  const double below = std::ldexp(norm, std::ilogb(magnitude / norm));
  return {below, 2 * below};
}

/// Each rank repeats the pattern from a place of its own, so that signs and sizes meet in all ways.
template <class T>
Buffers<T> staggered(int ranks) {
  return tabulate<T>(ranks, period * repeats, [](int rank, std::size_t i) {
    return pattern[(i + static_cast<std::size_t>(rank * rank)) % period];
  });
}

Setup with_large_messages(const Stack& stack, int ranks) {
  return {stack, {.ranks = ranks, .message_bytes = 0}};
}

TEMPLATE_TEST_CASE("One encoding has no bias and the variance of its two levels", "", float,
                   double) {
  const int bits = GENERATE(4, 8, 16);
  const Dithering dithering = GENERATE(Dithering::linear, Dithering::exponential);
  const GlobalQsgd qsgd{bits, dithering, GENERATE(Norm::max, Norm::l2)};
  INFO(qsgd.describe());
  // Adding the other rank's zeros changes no code.
  auto inputs = staggered<TestType>(2);
  std::fill(inputs[1].begin(), inputs[1].end(), TestType{0});
  const auto norm = static_cast<double>(global_norm(inputs, qsgd.norm));
  const auto result = run_step(with_large_messages({qsgd}, 2), Operation::sum, inputs);

  for (std::size_t place = 0; place < period; ++place) {
    const double value = inputs[0][place];
    CAPTURE(value);
    const Bracket levels = bracket(qsgd, 2, 1, norm, std::abs(value));
    const double variance = levels.variance(std::abs(value));
    const double gap = value == 0 ? 0 : levels.above - levels.below;
    const Moments moments = error_moments(result, value, place, period);
    const double rounding = 2e-7 * std::abs(value);
    CHECK_THAT(moments.mean, WithinAbs(0, mean_tolerance(variance, gap, repeats) + rounding));
    CHECK_THAT(moments.mean_square,
               WithinAbs(variance, variance_tolerance(variance, gap, repeats)));
  }
}

TEST_CASE("Linear dithering adds the ranks' variances, and nothing more") {
  const int ranks = GENERATE(3, 7);
  const int bits = GENERATE(4, 8);
  const GlobalQsgd qsgd{bits, Dithering::linear, GENERATE(Norm::max, Norm::l2)};
  const auto inputs = staggered<float>(ranks);
  const auto norm = static_cast<double>(global_norm(inputs, qsgd.norm));
  const Setup setup = with_large_messages({qsgd}, ranks);
  INFO(setup.describe());
  const auto result = run_step(setup, Operation::mean, inputs);

  const double level = bracket(qsgd, ranks, 0, norm, 0).above;
  for (std::size_t place = 0; place < period; ++place) {
    CAPTURE(place);
    double exact = 0;
    double variance = 0;
    for (const auto& input : inputs) {
      const double magnitude = std::abs(input[place]);
      exact += static_cast<double>(input[place]) / ranks;
      variance += bracket(qsgd, ranks, 0, norm, magnitude).variance(magnitude) / ranks / ranks;
    }
    const Moments moments = error_moments(result, exact, place, period);
    const double tolerance = variance_tolerance(variance, level, repeats);
    CHECK_THAT(moments.mean, WithinAbs(0, mean_tolerance(variance, level, repeats)));
    CHECK_THAT(moments.mean_square, WithinAbs(variance, tolerance));
    CHECK(moments.mean_square <= level * level / (4 * ranks) + tolerance);
  }
}

TEST_CASE("Exponential dithering has no bias and keeps to 9/8 for each addition") {
  const int ranks = GENERATE(3, 7);
  const int bits = GENERATE(4, 8);
  const GlobalQsgd qsgd{bits, Dithering::exponential, GENERATE(Norm::max, Norm::l2)};
  const Step<float> step{Operation::sum, staggered<float>(ranks)};
  for (const AnyReducer& reducer : all_reducers()) {
    const Setup setup = with_large_messages({qsgd, reducer}, ranks);
    INFO(setup.describe());
    const auto result = run_steps<float>(setup, {step}).front();
    const auto predicted = predict(setup.stack, step);
    for (std::size_t place = 0; place < period; ++place) {
      CAPTURE(place);
      const auto exact = static_cast<double>(predicted[place].exact);
      const Moments moments = error_moments(result, exact, place, period);
      CHECK_THAT(moments.mean, WithinAbs(0, 5 * std::sqrt(moments.mean_square / repeats)));
      CHECK(moments.mean_square <= static_cast<double>(predicted[place].variance));
    }
  }
}

TEST_CASE("Errors are not correlated between neighbours or calls") {
  const GlobalQsgd qsgd{8, GENERATE(Dithering::linear, Dithering::exponential)};
  INFO(qsgd.describe());
  Step<double> step{Operation::mean, constant(3, period * repeats, 0.3)};
  step.inputs[0][0] = 1;
  auto errors = run_steps<double>(with_large_messages({qsgd}, 3), {step, step});
  for (auto& call : errors) {
    for (double& value : call) value -= 0.3;
    call[0] = 0;
  }
  const auto none = WithinAbs(0, 5 / std::sqrt(static_cast<double>(period * repeats)));
  CHECK_THAT(correlation(errors[0], errors[1]), none);
  for (const std::size_t lag : {1U, 2U, 4U, 32U, 128U, 4096U}) {
    CAPTURE(lag);
    CHECK_THAT(correlation(errors[0], errors[0], lag), none);
  }
}

}  // namespace
}  // namespace qcomm::test
