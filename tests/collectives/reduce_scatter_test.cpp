// ReduceScatter with every compressor. `play` also checks that nothing but the output is written.

#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/rounds.hpp"

namespace qcomm::test {
namespace {

/// Blocks begin anew with each part, so each is judged alone. A norm or a range is of the whole.
template <class T>
void check_parts(const Stack& stack, const Step<T>& step, const std::vector<Played<T>>& played) {
  if (!std::holds_alternative<BlockQuantizer>(stack.compressor)) {
    REQUIRE(judge(stack, step, Rounds<T>::joined(played)) == as_predicted);
    return;
  }
  std::size_t start = 0;
  for (const Played<T>& own : played) {
    const auto part = tabulate<T>(static_cast<int>(played.size()), own.output.size(),
                                  [&](int rank, std::size_t i) {
                                    return step.inputs[static_cast<std::size_t>(rank)][start + i];
                                  });
    REQUIRE(judge(stack, {step.operation, part}, own.output) == as_predicted);
    start += own.output.size();
  }
}

template <class T>
void check_scatters(const std::vector<AnyCompressor>& compressors, int ranks) {
  std::vector<Step<T>> steps;
  std::vector<Round<T>> rounds;
  const auto add = [&](Operation operation, const std::vector<int>& counts, Placing placing) {
    const int total =
        counts.empty() ? 257 * ranks : std::accumulate(counts.begin(), counts.end(), 0);
    steps.push_back({operation, gradients<T>(ranks, static_cast<std::size_t>(total))});
    rounds.push_back(Rounds<T>::reduce_scatter(steps.back(), counts, placing));
  };
  add(Operation::sum, {}, Placing::apart);
  add(Operation::mean, uneven_counts(ranks, 300), Placing::apart);
  add(Operation::sum, std::vector<int>(static_cast<std::size_t>(ranks)), Placing::apart);
  add(Operation::mean, {}, Placing::in_place);
  add(Operation::sum, uneven_counts(ranks, 3, 1), Placing::in_place);
  for (const Stack& stack : with_all_reducers(compressors)) {
    const Setup setup{stack, {.ranks = ranks}};
    const auto played = Rounds<T>::play(setup, rounds);
    for (std::size_t call = 0; call < steps.size(); ++call) {
      CAPTURE(setup.describe(), call);
      check_parts(stack, steps[call], played[call]);
      const Outcome& outcome = played[call].back().outcome;
      REQUIRE(outcome.contributors == ranks);
      REQUIRE(outcome.bound.has_value() == std::holds_alternative<ErrorBounded>(stack.compressor));
    }
  }
}

TEST_CASE("Each rank's part is within the error predicted for an allreduce") {
  check_scatters<float>(all_compressors(), 5);
  for (const int ranks : {1, 2, 3, 8}) check_scatters<double>(typical_compressors(), ranks);
}

TEST_CASE("NaN on any rank reaches the owner of its part") {
  Step<float> step{Operation::sum, gradients<float>(3, 900)};
  for (std::size_t rank = 0; rank < 3; ++rank) {
    step.inputs[rank][300 + 130 * rank] = std::numeric_limits<float>::quiet_NaN();
  }
  for (const Stack& stack : with_all_reducers(typical_compressors())) {
    INFO(stack.describe());
    const auto played =
        Rounds<float>::play({stack, {.ranks = 3}}, {Rounds<float>::reduce_scatter(step)});
    for (std::size_t rank = 0; rank < 3; ++rank) CHECK(std::isnan(played[0][1].output[130 * rank]));
  }
}

}  // namespace
}  // namespace qcomm::test
