// ErrorBounded in Allreduce and ReduceScatter. Results are judged against exact sums.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/rounds.hpp"

namespace qcomm::test {
namespace {

constexpr std::array operations{Operation::sum, Operation::mean};

/// Rank 1 gets nothing, and no other part ends with a row or a unit.
std::vector<int> odd_split(int ranks, std::size_t count) {
  std::vector<int> counts(static_cast<std::size_t>(ranks), static_cast<int>(count) / ranks);
  counts.front() += static_cast<int>(count) % ranks;
  if (ranks > 2) counts.back() += std::exchange(counts[1], 0);
  return counts;
}

/// Runs both collectives with every reducer, and takes the efforts, the shapes and the orders of
/// the ranks in turn. None may change a bit of the result, which it returns.
template <class T>
std::vector<T> reduce_every_way(ErrorBounded bounded, Step<T> step,
                                const std::vector<Shape>& shapes = {Shape{}},
                                const Target& target = host_target()) {
  using R = Rounds<T>;
  const auto ranks = static_cast<int>(step.inputs.size());
  const Wide allowed = allowed_error(bounded, step.inputs);
  std::vector<T> result;
  std::size_t turn = 0;
  for (const AnyReducer& reducer : all_reducers()) {
    std::vector rounds{R::allreduce(step),
                       R::reduce_scatter(step, odd_split(ranks, step.inputs[0].size()),
                                         turn % 2 == 0 ? Placing::apart : Placing::in_place)};
    for (Round<T>& round : rounds) {
      for (WorkItem<T>& own : round) own.request.options.shape = shapes[turn % shapes.size()];
    }
    const Setup setup{{bounded, reducer}, {.ranks = ranks}, &target};
    CAPTURE(setup.describe(), step.operation == Operation::mean);
    const auto played = R::play(setup, rounds);
    if (turn == 0) result = played[0][0].output;
    REQUIRE(same_bits(R::joined(played[1]), result));
    for (const Played<T>& own : played[0]) REQUIRE(same_bits(own.output, result));
    const double bound = played[0][0].outcome.bound.value_or(-1);
    REQUIRE(bound <= allowed);
    REQUIRE(bound >= 0.999L * allowed);
    for (const auto& round : played) {
      REQUIRE(
          std::ranges::all_of(round, [&](const auto& own) { return own.outcome.bound == bound; }));
    }
    bounded.effort = static_cast<Effort>(++turn % 3);
    std::rotate(step.inputs.begin(), step.inputs.end() - 1, step.inputs.end());
    if (turn == 2) std::ranges::reverse(step.inputs);
  }
  return result;
}

template <class T>
std::vector<T> check_bound(const ErrorBounded& bounded, const Step<T>& step,
                           const std::vector<Shape>& shapes = {Shape{}}) {
  std::vector<T> result = reduce_every_way(bounded, step, shapes);
  CAPTURE(bounded.describe(), step.inputs.size(), step.operation == Operation::mean);
  REQUIRE(judge_worst_case({bounded}, step, result) == as_predicted);
  return result;
}

/// Waves, with some noise, that lie higher on each rank: no rank's range is that of all.
template <class T>
Buffers<T> fields(int ranks, std::size_t count) {
  const std::vector<double> noise = gaussian_values(1009, 5);
  return tabulate<T>(ranks, count, [&](int rank, std::size_t i) {
    return rank + std::sin(0.01 * static_cast<double>(i) + rank) + 0.02 * noise[i * 7 % 1009];
  });
}

TEMPLATE_TEST_CASE("The bound holds for the final sum and mean", "", float, double) {
  const int ranks = GENERATE(1, 2, 3, 5, 8);
  const auto inputs = fields<TestType>(ranks, 7 * 19 * 23);
  const std::vector<Shape> shapes{{}, {7, 19, 23}, {7 * 19, 23}, {7, 1, 19 * 23}};
  for (const Operation operation : operations) {
    check_bound<TestType>({.absolute = 1e-3}, {operation, inputs}, shapes);
    check_bound<TestType>({.relative = 1e-4}, {operation, inputs}, shapes);
  }
}

TEST_CASE("The bound holds on 64 ranks") {
  check_bound<float>({.relative = 1e-4}, {Operation::sum, fields<float>(64, 9000)});
  auto inputs = fields<double>(64, 500);
  inputs[40][77] = 1e30;
  check_bound<double>({.absolute = 1e-3}, {Operation::mean, inputs});
}

TEMPLATE_TEST_CASE("The bound holds where each rank has several units", "", float, double) {
  auto inputs = fields<TestType>(2, 41 * 50 * 67);
  const std::vector<Shape> shapes{{}, {41, 50, 67}, {41 * 50, 67}, {1, 41, 50 * 67}};
  check_bound<TestType>({.relative = 1e-3}, {Operation::mean, inputs}, shapes);
  inputs[1][100000] = static_cast<TestType>(1e30);
  check_bound<TestType>({.absolute = 1e-3}, {Operation::sum, inputs}, shapes);
}

TEMPLATE_TEST_CASE("Errors that all lean one way nearly reach the bound", "", float, double) {
  const auto inputs =
      tabulate<TestType>(8, 3000, [](int, std::size_t i) { return 1e-4 * static_cast<double>(i); });
  for (const Operation operation : operations) {
    const auto result = check_bound<TestType>({.absolute = 0.01}, {operation, inputs});
    const TestType terms = operation == Operation::sum ? 8 : 1;
    double largest = 0;
    for (std::size_t i = 0; i < result.size(); ++i) {
      largest = std::max<double>(largest, std::abs(result[i] - terms * inputs[0][i]));
    }
    CHECK(largest > 0.009);
  }
}

TEMPLATE_TEST_CASE("NaN, Inf, the fill value and zeros spoil nothing else", "", float, double) {
  using T = TestType;
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const ErrorBounded bounded{.relative = 1e-3, .fill = -999};
  auto clean = fields<T>(5, 700);
  for (std::vector<T>& input : clean) std::fill_n(input.begin(), 100, 0);
  auto inputs = clean;
  inputs[1][0] = std::numeric_limits<T>::quiet_NaN();
  inputs[4][1] = inputs[0][2] = infinity;
  inputs[3][2] = inputs[2][3] = -infinity;
  inputs[2][4] = -999;
  for (std::vector<T>& input : inputs) input[5] = -999;
  for (const Operation operation : operations) {
    const auto expected = check_bound<T>(bounded, {operation, clean});
    CHECK(same_bits<T>({expected.begin(), expected.begin() + 100}, std::vector<T>(100)));
    std::vector<T> result = reduce_every_way<T>(bounded, {operation, inputs});
    if constexpr (std::is_same_v<T, float>) {
      CHECK(same_bits(
          result, reduce_every_way<T>(bounded, {operation, inputs}, {Shape{}}, targets().back())));
    }
    CHECK(std::isnan(result[0]));
    CHECK(result[1] == infinity);
    CHECK(std::isnan(result[2]));
    CHECK(result[3] == -infinity);
    CHECK(result[4] == -999);
    CHECK(result[5] == -999);
    std::fill_n(result.begin(), 6, 0);
    CHECK(same_bits(result, expected));
  }
}

TEMPLATE_TEST_CASE("Values off the grid are added exactly", "", float, double) {
  constexpr std::array held{1e30, 1.0, -1e30};
  const auto inputs = tabulate<TestType>(3, 300, [&](int rank, std::size_t i) {
    return held[(static_cast<std::size_t>(rank) + i) % 3];
  });
  const auto sums = check_bound<TestType>({.absolute = 1e-20}, {Operation::sum, inputs});
  CHECK(sums == std::vector<TestType>(300, 1));
  for (const Operation operation : operations) {
    check_bound<TestType>({.absolute = 1e-3}, {operation, inputs});
    for (const double tiny : {1e-12, 1e-320}) {
      check_bound<TestType>({.absolute = tiny}, {operation, gaussian<TestType>(5, 500, 30)});
    }
  }
}

TEMPLATE_TEST_CASE("The bound holds for random bit patterns", "", float, double) {
  using T = TestType;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const int ranks = GENERATE(2, 5);
  std::mt19937_64 engine{static_cast<std::uint64_t>(ranks)};
  const auto inputs = tabulate<T>(ranks, 1500, [&](int, std::size_t) {
    const T value = std::bit_cast<T>(static_cast<Bits>(engine()));
    return std::abs(value) < std::numeric_limits<T>::max() / 8 ? value : 0;  // So that sums fit.
  });
  for (const Operation operation : operations) {
    for (const double bound : {1e-40, 1.0, 1e25})
      check_bound<T>({.absolute = bound}, {operation, inputs});
    for (const double share : {1e-3, 1e-9})
      check_bound<T>({.relative = share}, {operation, inputs});
  }
}

TEMPLATE_TEST_CASE("A mean near the largest value is finite, and its sum Inf", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  const auto inputs = tabulate<TestType>(5, 400, [](int rank, std::size_t i) {
    const double share = 1 - 5e-6 * rank * static_cast<double>(i - i % 2);
    return (i % 2 == 0 ? share : -share) * Limits::max();
  });
  for (const ErrorBounded& bounded :
       {ErrorBounded{.absolute = 1}, ErrorBounded{.relative = 1e-3}}) {
    check_bound<TestType>(bounded, {Operation::mean, inputs});
    const auto sums = reduce_every_way<TestType>(bounded, {Operation::sum, inputs});
    CHECK(sums == tabulate<TestType>(1, 400, [](int, std::size_t i) {
            return i % 2 == 0 ? Limits::infinity() : -Limits::infinity();
          })[0]);
  }
}

TEMPLATE_TEST_CASE("A sum that just fits is not rounded up to Inf", "", float, double) {
  const Buffers<TestType> inputs{{std::numeric_limits<TestType>::max(), 0}, {0, 0}};
  for (const double relative : {1e-3, 3e-3}) {
    const Setup setup{{ErrorBounded{.relative = relative}}};
    REQUIRE(same_bits(run_step(setup, Operation::sum, inputs), inputs[0]));
  }
}

TEMPLATE_TEST_CASE("A relative bound on a constant is a bound of zero", "", float, double) {
  const auto value = static_cast<TestType>(GENERATE(0.0, 0.1, -7e20));
  const auto inputs = constant(3, 300, value);
  const ErrorBounded bounded{.relative = 0.1};
  CHECK(same_bits(check_bound<TestType>(bounded, {Operation::mean, inputs}), inputs[0]));
  CHECK(check_bound<TestType>(bounded, {Operation::sum, inputs}) == std::vector(300, 3 * value));
}

}  // namespace
}  // namespace qcomm::test
