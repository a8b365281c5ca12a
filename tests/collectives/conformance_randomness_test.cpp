// What may change the bits of a result, and what must.

#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/isa_levels.hpp"
#include "support/statistics.hpp"

namespace qcomm::test {
namespace {

/// Ordinary values, blocks from subnormal to nearly the largest, and a call with NaN and Inf.
template <class T>
std::vector<Step<T>> varied_steps(int ranks) {
  using Limits = std::numeric_limits<T>;
  const auto plain = gradients<T>(ranks, 1100);
  const auto ranging = tabulate<T>(ranks, 1100, [&](int rank, std::size_t i) {
    const int lowest = Limits::min_exponent - 8;
    const int exponent =
        lowest + (Limits::max_exponent - 3 - lowest) * static_cast<int>(i / 128) / 8;
    return std::ldexp(plain[static_cast<std::size_t>(rank)][i], exponent);
  });
  auto special = gradients<T>(ranks, 300);
  special.front()[5] = -Limits::quiet_NaN();
  special.front()[140] = Limits::infinity();
  special.back()[140] = -Limits::infinity();
  return {{Operation::mean, plain},
          {Operation::sum, plain},
          {Operation::mean, ranging},
          {Operation::sum, special}};
}

template <class T>
void check_same_bits(const Buffers<T>& results, const Buffers<T>& expected) {
  for (std::size_t call = 0; call < expected.size(); ++call) {
    CAPTURE(call);
    REQUIRE(same_bits(results[call], expected[call]));
  }
}

std::vector<AnyCompressor> unbiased_compressors() {
  return {BlockQuantizer{.bits = 4}, BlockQuantizer{.bits = 4, .rounding = Rounding::stochastic},
          GlobalQsgd{}, GlobalQsgd{.dithering = Dithering::exponential}};
}

/// 0.3 on every rank. Each block begins with 1 or -1: a scale that cancels in the sum.
Buffers<float> three_tenths(int ranks, std::size_t count) {
  return tabulate<float>(ranks, count, [](int rank, std::size_t i) {
    return i % 128 == 0 ? 1 - 2 * (rank % 2) : 0.3;
  });
}

TEMPLATE_TEST_CASE("A seed gives the same bits on any target, ISA and size of message", "", float,
                   double) {
  const auto steps = varied_steps<TestType>(3);
  for (Setup setup : setups(all_compressors(), {3})) {
    INFO(setup.describe());
    const auto expected = run_steps({setup.stack, {.ranks = 3, .message_bytes = 0}}, steps);
    setup.group.message_bytes = 100;  // Less than most blocks take. It grows with each ISA.
    for (const detail::Isa isa : usable_isas()) {
      INFO(detail::name(isa) << ", messages of " << setup.group.message_bytes << " bytes");
      const ScopedIsa scope{isa};
      check_same_bits(run_steps(setup, steps), expected);
      setup.group.message_bytes *= 3;
      if (setup.target->name != host_target().name) break;  // A device has one form of each kernel.
    }
  }
}

TEST_CASE("Another seed or another call gives other bits, if the stack is random") {
  const Step<float> step{Operation::mean, gradients<float>(3, 1001)};
  for (Setup setup : setups(all_compressors(), {3})) {
    INFO(setup.describe());
    const bool repeats = !is_random(setup.stack.compressor);
    const auto first = run_steps<float>(setup, {step, step});
    setup.stack = with_seed(setup.stack, 1);
    const auto reseeded = run_steps<float>(setup, {step}).front();
    REQUIRE(same_bits(first[0], first[1]) == repeats);
    REQUIRE(same_bits(first[0], reseeded) == repeats);
    REQUIRE(same_bits(first[1], reseeded) == repeats);
  }
}

TEST_CASE("The mean of 10,000 calls on 0.3 tends to 0.3") {
  const std::vector<Step<float>> steps(10000, {Operation::mean, three_tenths(2, 4)});
  // On the host alone: the other targets are shown above to give its bits.
  for (const AnyCompressor& compressor : unbiased_compressors()) {
    const Setup setup{{compressor}, {.ranks = 2}};
    INFO(setup.describe());
    std::vector<float> all;
    for (const auto& result : run_steps(setup, steps))
      all.insert(all.end(), result.begin(), result.end());
    for (std::size_t place = 1; place < 4; ++place) {
      const Moments moments = error_moments(all, 0.3, place, 4);
      // A draw that repeated would leave an error as large as that of one call.
      REQUIRE(std::abs(moments.mean) < 5 * std::sqrt(moments.mean_square / 10000));
    }
  }
}

TEST_CASE("Eight ranks that hold the same value err as independent draws do") {
  constexpr std::size_t count = 8192;
  const auto squared_error = [](const Setup& setup) {
    std::vector<float> result = run_step(setup, Operation::sum, three_tenths(8, count));
    for (std::size_t i = count; i > 0; i -= 128)
      result.erase(result.begin() + static_cast<std::ptrdiff_t>(i - 128));
    return error_moments(result, 8 * 0.3).mean_square;
  };
  for (const Setup& setup : setups({GlobalQsgd{}}, {8})) {
    INFO(setup.describe());
    // 15 levels put 0.3 half way between two. Shared draws would give 8 times this.
    CHECK_THAT(squared_error(setup), WithinRel(8 * 0.25 / (15 * 15), 0.1));
  }
  for (const Target& target : targets()) {
    // Seven ranks encode with a scale of 1, and the owner with one of 2.4. Shared draws would
    // turn 7 + 2.4^2 into (7 - 2.4)^2 or more.
    const Setup setup{{BlockQuantizer{}, ScatterReduce{}}, {.ranks = 8}, &target};
    INFO(setup.describe());
    CHECK_THAT(squared_error(setup), WithinRel((7 + 2.4 * 2.4) * std::pow(2.0 / 255, 2) / 12, 0.1));
  }
}

}  // namespace
}  // namespace qcomm::test
