// Sums that would pass the range of a code, were there no room left for them.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"

namespace qcomm::test {
namespace {

void construct(const Target& target, const Stack& stack, int ranks) {
  target.run(stack, {.ranks = ranks}, [](int /*rank*/, AnyAllreduce& /*allreduce*/) {});
}

TEMPLATE_TEST_CASE("Linear codes of ones add up to exactly the ranks", "", float, double) {
  const std::vector<AnyCompressor> linear{GlobalQsgd{.bits = 4}, GlobalQsgd{.bits = 8},
                                          GlobalQsgd{.bits = 16}};
  for (const Setup& setup : setups(linear, {2, 3, 4, 7})) {
    INFO(setup.describe());
    const int ranks = setup.group.ranks;
    // Both signs, side by side, so that a carry into a neighbour's code would show.
    const auto sign = [](int /*rank*/, std::size_t i) { return i % 5 < 3 ? 1 : -1; };
    const auto inputs = tabulate<TestType>(ranks, 1001, sign);
    const auto sums =
        tabulate<TestType>(1, 1001, [&](int, std::size_t i) { return ranks * sign(0, i); });
    const auto results =
        run_steps<TestType>(setup, {{Operation::sum, inputs}, {Operation::mean, inputs}});
    REQUIRE(same_bits(results[0], sums[0]));
    REQUIRE(same_bits(results[1], inputs[0]));
  }
}

TEST_CASE("Linear codes of 8 bits serve 127 ranks, and 16 bits serve more") {
  const int bits = GENERATE(8, 16);
  const int ranks = bits == 8 ? 127 : 130;
  for (const Target& target : targets()) {
    const Setup setup{{GlobalQsgd{.bits = bits}, Tree{}}, {.ranks = ranks}, &target};
    INFO(setup.describe());
    const auto result = run_step(setup, Operation::sum, constant(ranks, 130, 1.0F));
    REQUIRE(same_bits(result, std::vector<float>(130, static_cast<float>(ranks))));
  }
}

TEST_CASE("Codes that are too short are refused, naming the bits needed") {
  const GlobalQsgd exponential{.bits = 4, .dithering = Dithering::exponential};
  for (const Target& target : targets()) {
    INFO(target.name);
    CHECK_THROWS_AS(construct(target, {GlobalQsgd{}, Tree{}}, 128), InvalidArgument);
    CHECK_THROWS_WITH(construct(target, {GlobalQsgd{}, Tree{}}, 130), contains("needs 9 bits"));
    CHECK_THROWS_WITH(construct(target, {GlobalQsgd{.bits = 4}, Ring{}}, 8),
                      contains("needs 5 bits"));
    CHECK_THROWS_WITH(construct(target, {exponential, Ring{}}, 8), contains("needs 5 bits"));
    CHECK_THROWS_WITH(construct(target, {exponential, Tree{}}, 65), contains("needs 5 bits"));
    CHECK_NOTHROW(construct(target, {exponential, Ring{}}, 7));
    CHECK_NOTHROW(construct(target, {exponential, Tree{}}, 64));
  }
}

TEMPLATE_TEST_CASE("Exponents of ones never wrap to zero, and average the ranks", "", float,
                   double) {
  std::vector<AnyCompressor> exponential;
  for (const int bits : {4, 8, 16}) {
    exponential.emplace_back(GlobalQsgd{.bits = bits, .dithering = Dithering::exponential});
  }
  for (const Setup& setup : setups(exponential, {3, 5, 7, 8})) {
    INFO(setup.describe());
    const Step<TestType> step{Operation::sum, constant<TestType>(setup.group.ranks, 4096, 1)};
    const auto result = run_steps<TestType>(setup, {step}).front();
    REQUIRE(*std::min_element(result.begin(), result.end()) >= 2);
    REQUIRE(judge(setup.stack, step, result) == as_predicted);
  }
}

TEMPLATE_TEST_CASE("A mean in half precision neither overflows nor underflows", "", float, double) {
  for (const Setup& setup : setups({Fp16{}}, {3, 4, 8})) {
    for (const double value : {30000.0, 65504.0, 0x1p-24}) {
      INFO(setup.describe() << ", all " << value);
      const auto inputs = constant(setup.group.ranks, 1100, static_cast<TestType>(value));
      REQUIRE(same_bits(run_step(setup, Operation::mean, inputs), inputs[0]));
    }
  }
}

TEMPLATE_TEST_CASE("A sum that half precision cannot hold is Inf", "", float, double) {
  for (const Setup& setup : setups({Fp16{}}, {4})) {
    INFO(setup.describe());
    const auto result = run_step(setup, Operation::sum, constant<TestType>(4, 600, 30000));
    REQUIRE(std::all_of(result.begin(), result.end(),
                        [](TestType x) { return std::isinf(x) && x > 0; }));
  }
}

}  // namespace
}  // namespace qcomm::test
