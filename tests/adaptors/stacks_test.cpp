// What every staged stack promises, on every backend.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/transports/thread.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/chosen.hpp"
#include "support/isa_levels.hpp"

namespace qcomm::test {
namespace {

template <class T>
std::vector<Buffers<T>> calls_with_an_inf(int ranks, std::size_t count) {
  std::vector<Buffers<T>> calls;
  calls.reserve(4);
  for (std::uint64_t call = 0; call < 4; ++call) calls.push_back(gradients<T>(ranks, count, call));
  calls[2].back()[count / 2] = std::numeric_limits<T>::infinity();
  return calls;
}

template <class T>
bool all_finite(const std::vector<T>& values) {
  return std::ranges::all_of(values, [](T x) { return std::isfinite(x); });
}

TEST_CASE("A staged stack gives the same bits on every instruction set, device and transport") {
  const std::string stack = GENERATE(from_range(staged_stacks()));
  INFO(stack);
  // Long enough for several runs of sparse values, and several patches of a matrix.
  const bool is_long = stack == "topk(0.2)+block(4)/ring" || stack == "lowrank(5)";
  const auto calls = calls_with_an_inf<float>(3, is_long ? 70001 : 2500);
  const auto expected = results_of(stack, Operation::mean, calls);
  const auto matches = [&](Where where) {
    return std::ranges::equal(results_of(stack, Operation::mean, calls, {}, where), expected,
                              same_bits<float>);
  };
  for (const detail::Isa isa : usable_isas()) {
    const ScopedIsa scope{isa};
    CHECK(matches(Where::host));
  }
  CHECK(matches(Where::device));
  if (!is_long) CHECK(matches(Where::nccl));
}

TEMPLATE_TEST_CASE("An Inf in one step shows there, and leaves the state as it was", "", float,
                   double) {
  const std::string stack = GENERATE(from_range(staged_stacks()));
  INFO(stack);
  auto calls = calls_with_an_inf<TestType>(3, 1001);
  const auto results = results_of(stack, Operation::sum, calls);
  CHECK(!std::isfinite(results[2][500]));
  CHECK(all_finite(results[3]));
  calls[2] = gaussian<TestType>(3, 1001, 1e6);
  calls[2][0][7] = std::numeric_limits<TestType>::quiet_NaN();
  CHECK(same_bits(results_of(stack, Operation::sum, calls)[3], results[3]));
}

TEMPLATE_TEST_CASE("Zeros stay zeros at any length, and extreme scales only scale", "", float,
                   double) {
  const std::string stack = GENERATE(from_range(staged_stacks()));
  INFO(stack);
  for (const std::size_t count : {0U, 1U, 2U, 7U, 1024U}) {
    const auto zeros = constant<TestType>(3, count, 0);
    CHECK(same_bits(results_of<TestType>(stack, Operation::mean, {zeros, zeros})[1], zeros[0]));
  }
  if (stack.find("bounded") != std::string::npos) return;  // Its bound does not scale.
  const auto plain = gradients<TestType>(3, 1001);
  const auto expected = results_of<TestType>(stack, Operation::sum, {plain}).front();
  for (const int exponent : {-100, 100}) {
    const auto scaled = tabulate<TestType>(3, 1001, [&](int rank, std::size_t i) {
      return std::ldexp(plain[static_cast<std::size_t>(rank)][i], exponent);
    });
    CHECK(std::ranges::equal(
        results_of<TestType>(stack, Operation::sum, {scaled}).front(), expected,
        [&](double a, double b) { return std::abs(std::ldexp(a, -exponent) - b) < 1e-3; }));
  }
}

TEST_CASE("A stack's string takes any case and spaces, and settings by key or in order") {
  const auto described = [](const std::string& stack) {
    const std::string words = choose(stack, ThreadTransport::group(2)[0])->describe();
    return words.substr(0, words.find(" | Thread"));
  };
  CHECK(described("none") == "Uncompressed | ScatterReduce");
  CHECK(described(" EF +\tHadamard(seed = 3)+ Block(4, NEAREST) / Tree(9)") ==
        "ErrorFeedback(Hadamard(BlockQuantizer(bits=4, rounding=nearest, seed=0), block=1024, "
        "seed=3)) | "
        "Tree(halving_from=9)");
  CHECK(described("ErrorBounded(effort=compact, relative=1e+1)/ring") ==
        "ErrorBounded(relative=10, effort=compact) | Ring");
  CHECK(described("topk()+fp16") == "Quantized(TopK(fraction=0.01), Fp16) | ScatterReduce");
  for (const char* wrong : {"", "blok", "ef", "none+", "block+ef", "ef+ef+none", "hadamard+ef+none",
                            "topk+qsgd", "none/rink", "none/ring/tree", "none/"}) {
    INFO(wrong);
    CHECK_THROWS_WITH(described(wrong),
                      contains("none, fp16, bf16, block") && contains("scatter, ring"));
  }
  CHECK_THROWS_WITH(described("block(bit=4)"), contains("it takes bits, rounding, seed"));
  CHECK_THROWS_WITH(described("block(bits=4,bits=2)"),
                    contains("\"bits=2\" is unknown or repeated"));
  CHECK_THROWS_WITH(described("block(4.5)"), contains("use a whole number"));
  CHECK_THROWS_WITH(described("block(4,up)"), contains("subtractive, stochastic, nearest"));
  CHECK_THROWS_WITH(described("block(4"), contains("must end with ')'"));
  CHECK_THROWS_WITH(described("ring(2)"), contains("unknown or out of place"));
  CHECK_THROWS_WITH(described("hadamard+lowrank"), contains("cannot wrap lowrank"));
  CHECK_THROWS_WITH(described("ef+hadamard+block(3)"), contains("bits is 3"));
  CHECK_THROWS_WITH(described("hadamard(100)+none"), contains("block is 100"));
  CHECK_THROWS_WITH(described("ef+bounded(1,fill=-999)"), contains("fill value"));
  CHECK_THROWS_WITH(described("hadamard+bounded(1,fill=-999)"), contains("fill value"));
  CHECK_THROWS_WITH(described("topk(0)"), contains("fraction is 0"));
  CHECK_THROWS_WITH(described("topk(nan)"), contains("fraction is nan"));
  CHECK_THROWS_WITH(described("lowrank(0)"), contains("rank is 0"));
  CHECK_THROWS_WITH(described("sparseqsgd(0)"), contains("levels is 0"));
  CHECK_THROWS_WITH(described("none/hierarchical(-1)"), contains("group_size is -1"));
}

}  // namespace
}  // namespace qcomm::test
