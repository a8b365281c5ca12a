// Every stack on ordinary values. `run_steps` also checks that all ranks get the same bits and that
// nothing beside a buffer is written.

#include <cstddef>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"

namespace qcomm::test {
namespace {

template <class T>
void check_steps(const std::vector<AnyCompressor>& compressors, const std::vector<Step<T>>& steps) {
  for (const Setup& setup : setups(compressors, {static_cast<int>(steps.front().inputs.size())})) {
    INFO(setup.describe());
    const auto results = run_steps(setup, steps);
    for (std::size_t call = 0; call < steps.size(); ++call) {
      CAPTURE(call);
      REQUIRE(judge(setup.stack, steps[call], results[call]) == as_predicted);
    }
  }
}

TEMPLATE_TEST_CASE("Sums and means stay within the predicted error", "", float, double) {
  const int ranks = GENERATE(2, 3, 5, 8);
  const auto inputs = gradients<TestType>(ranks, 4001);
  check_steps<TestType>(all_compressors(), {{Operation::sum, inputs}, {Operation::mean, inputs}});
}

TEST_CASE("64 ranks stay within the predicted error") {
  // Some shards get two blocks, and the last block is short.
  check_steps<float>({Bf16{}, BlockQuantizer{}, GlobalQsgd{.dithering = Dithering::exponential}},
                     {{Operation::mean, gradients<float>(64, 8500)}});
}

TEMPLATE_TEST_CASE("Awkward lengths are right to the last element", "", float, double) {
  std::vector<Step<TestType>> steps;
  for (const std::size_t count : {0U, 1U, 2U, 7U, 1001U, 127U, 128U, 129U, 0U, 384U, 385U, 3U}) {
    const Operation operation = steps.size() % 2 == 0 ? Operation::sum : Operation::mean;
    steps.push_back({operation, gradients<TestType>(3, count, count)});
  }
  check_steps(all_compressors(), steps);
}

TEMPLATE_TEST_CASE("Ranks that hold 1, 2, 3 and 4 get 10 and 2.5", "", float, double) {
  const auto inputs = tabulate<TestType>(4, 600, [](int rank, std::size_t) { return rank + 1; });
  const std::vector<Step<TestType>> steps{{Operation::sum, inputs}, {Operation::mean, inputs}};
  check_steps(all_compressors(), steps);

  const std::vector<AnyCompressor> exact{Uncompressed{}, Fp16{}, Bf16{}, Truncated{}, Sparse{}};
  for (const Setup& setup : setups(exact, {4})) {
    INFO(setup.describe());
    REQUIRE(same_bits(run_step(setup, Operation::sum, inputs), std::vector<TestType>(600, 10)));
  }
  // Other formats may round a partial mean, such as 8/3.
  for (const Setup& setup : setups({Uncompressed{}}, {4})) {
    INFO(setup.describe());
    REQUIRE(same_bits(run_step(setup, Operation::mean, inputs), std::vector<TestType>(600, 2.5)));
  }
}

TEMPLATE_TEST_CASE("One rank keeps its values", "", float, double) {
  const auto inputs = gradients<TestType>(1, 300);
  for (const Setup& setup : setups(all_compressors(), {1})) {
    INFO(setup.describe());
    const auto results =
        run_steps<TestType>(setup, {{Operation::sum, inputs}, {Operation::mean, inputs}});
    REQUIRE(same_bits(results[0], inputs[0]));
    REQUIRE(same_bits(results[1], inputs[0]));
  }
}

TEMPLATE_TEST_CASE("Messages whose sizes vary, down to none, are reduced", "", float, double) {
  const int ranks = GENERATE(2, 3, 5, 8);
  // Each rank has its own long runs of zeros, and every fourth run is zero on all.
  const auto inputs = tabulate<TestType>(ranks, 2000, [](int rank, std::size_t i) {
    const int run = static_cast<int>(i / 70);
    const bool zero = run % 4 == 0 || (run + rank) % 3 == 0 || i % 7 == 0;
    return zero ? 0 : static_cast<int>(i) + rank;
  });
  check_steps<TestType>({Sparse{}}, {{Operation::sum, inputs}, {Operation::mean, inputs}});
}

}  // namespace
}  // namespace qcomm::test
