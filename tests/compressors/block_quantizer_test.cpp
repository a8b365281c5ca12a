#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <vector>

#include "support/block_codec.hpp"
#include "support/catch.hpp"
#include "support/runs.hpp"
#include "support/statistics.hpp"

namespace qcomm::test {
namespace {

constexpr std::size_t block = 128;
constexpr std::size_t blocks = 8192;
constexpr double scale = 3;
constexpr double slack = scale * 1e-6;  // For arithmetic in float and in fixed point.

/// Levels span [-scale, scale]. Unless the dither is subtracted, zero must be one of them.
double step_of(const BlockQuantizer& quantizer) {
  const int levels = (1 << quantizer.bits) - (quantizer.rounding == Rounding::subtractive ? 0 : 1);
  return 2 * scale / (levels - 1);
}

/// Every block climbs from -scale to scale, in steps that have nothing to do with the levels.
template <class T>
std::vector<T> ramps() {
  return tabulate<T>(1, blocks * block, [](int, std::size_t i) {
    return scale * (2 * std::pow(static_cast<double>(i % block) / (block - 1), 1.1) - 1);
  })[0];
}

template <class T>
double largest_error(const std::vector<T>& values, const std::vector<T>& decoded) {
  double largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    largest = std::max(largest, std::abs(static_cast<double>(decoded[i] - values[i])));
  }
  return largest;
}

std::vector<double> errors_of(const BlockQuantizer& quantizer, const Call& call) {
  // The scale, and then a value half way between two levels, where the error shows the draw best.
  const auto values = tabulate<double>(1, blocks * block / 4, [&](int, std::size_t i) {
    return i % block == 0 ? scale : step_of(quantizer) / 2;
  })[0];
  std::vector<double> errors = round_trip(quantizer, call, values);
  for (std::size_t i = 0; i < errors.size(); ++i) errors[i] -= values[i];
  return errors;
}

TEMPLATE_TEST_CASE("Random rounding has no bias and the variance of theory", "", float, double) {
  const int bits = GENERATE(2, 4, 8);
  const bool subtractive = GENERATE(true, false);
  const BlockQuantizer quantizer{bits, subtractive ? Rounding::subtractive : Rounding::stochastic};
  INFO(quantizer.describe());
  static const auto values = ramps<TestType>();
  const auto decoded = round_trip(quantizer, {}, values);
  const double step = step_of(quantizer);
  const double range = subtractive ? step / 2 : step;
  REQUIRE(largest_error(values, decoded) <= range + slack);

  for (std::size_t place = 0; place < block; ++place) {
    CAPTURE(place);
    const double value = values[place];
    const double above = value - step * std::floor(value / step);
    const double variance = subtractive ? step * step / 12 : std::abs(above * (step - above));
    const Moments moments = error_moments(decoded, value, place, block);
    REQUIRE_THAT(moments.mean, WithinAbs(0, mean_tolerance(variance, range, blocks) + slack));
    REQUIRE_THAT(moments.mean_square,
                 WithinAbs(variance, variance_tolerance(variance, range, blocks)));
  }
}

TEMPLATE_TEST_CASE("Nearest rounding gives the nearest level", "", float, double) {
  const BlockQuantizer quantizer{GENERATE(2, 4, 8), Rounding::nearest};
  INFO(quantizer.describe());
  auto values = ramps<TestType>();
  values.resize(2 * block);
  std::vector<TestType> levels = values;
  const double step = step_of(quantizer);
  for (TestType& level : levels) level = static_cast<TestType>(step * std::round(level / step));
  REQUIRE(largest_error(levels, round_trip(quantizer, {}, values)) <= slack);
}

TEST_CASE("Stochastic rounding sees a thousandth of a step") {
  const BlockQuantizer quantizer{8, Rounding::stochastic};
  const double small = GENERATE(1e-3, -1e-3) * step_of(quantizer);
  const auto values = tabulate<float>(
      1, blocks * block, [&](int, std::size_t i) { return i % block == 0 ? scale : small; })[0];
  const auto decoded = round_trip(quantizer, {}, values);
  double mean = 0;
  for (std::size_t place = 1; place < block; ++place)
    mean += error_moments(decoded, 0, place, block).mean;
  // About 1,000 values round away from zero, so a fifth is five standard deviations.
  CHECK_THAT(mean / (block - 1), WithinRel(small, 0.2));
}

TEMPLATE_TEST_CASE("Zeros stay zeros unless a dither is subtracted", "", float, double) {
  const int bits = GENERATE(2, 4, 8);
  const BlockQuantizer quantizer{bits, GENERATE(Rounding::stochastic, Rounding::nearest)};
  INFO(quantizer.describe());
  const auto values = tabulate<TestType>(
      1, blocks * block / 4, [](int, std::size_t i) { return i % block == 5 ? -scale : 0; })[0];
  const auto decoded = round_trip(quantizer, {}, values);
  CHECK(std::count(decoded.begin(), decoded.end(), 0) ==
        std::count(values.begin(), values.end(), 0));
}

TEST_CASE("Draws are not correlated between neighbours, ranks, calls or seeds") {
  const BlockQuantizer quantizer{4, GENERATE(Rounding::subtractive, Rounding::stochastic)};
  INFO(quantizer.describe());
  const std::vector<std::vector<double>> streams{
      errors_of(quantizer, {}), errors_of(quantizer, {.rank = 1}),
      errors_of(quantizer, {.number = 1}), errors_of(quantizer, {.rank = 1, .number = 1}),
      errors_of({quantizer.bits, quantizer.rounding, 1}, {})};
  const auto none = WithinAbs(0, 5 / std::sqrt(static_cast<double>(streams[0].size())));
  for (const std::size_t lag : {1U, 2U, 3U, 4U, 8U, 32U, 64U, 127U, 128U, 256U, 4096U}) {
    CAPTURE(lag);
    CHECK_THAT(correlation(streams[0], streams[0], lag), none);
  }
  for (std::size_t a = 0; a < streams.size(); ++a) {
    for (std::size_t b = 0; b < streams.size(); ++b) {
      if (a == b) continue;
      CAPTURE(a, b);
      CHECK_THAT(correlation(streams[a], streams[b]), none);
      CHECK_THAT(correlation(streams[a], streams[b], block), none);
    }
  }
}

TEST_CASE("A block is its scale and then its codes, padded to whole words") {
  // With 2 bits, the levels -1, 0 and 1 have the codes 0, 1 and 2.
  const auto bytes =
      encode_blocks<float>({2, Rounding::nearest}, {}, {4, -4, 0.5F, 3, -3, 0, 0, 4});
  REQUIRE(bytes.size() == 8);
  float stored = 0;
  std::memcpy(&stored, bytes.data(), sizeof stored);
  CHECK(stored == 4);
  CHECK(static_cast<int>(bytes[4]) == 0b10'01'00'10);
  CHECK(static_cast<int>(bytes[5]) == 0b10'01'01'00);
  CHECK(encode_blocks({4}, {}, std::vector<float>(2 * block + 9)).size() == 2 * (4 + 64) + 4 + 8);
}

TEST_CASE("The default stack errs by 1e-4 at 8 bits and 0.03 at 4, on 2 ranks and on 64") {
  const int ranks = GENERATE(2, 64);
  const auto inputs = gaussian<float>(ranks, 16384);
  for (const int bits : {8, 4}) {
    const Setup setup{{BlockQuantizer{.bits = bits}}, {.ranks = ranks, .message_bytes = 0}};
    INFO(setup.describe());
    const auto result = run_step(setup, Operation::mean, inputs);
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < result.size(); ++i) {
      double exact = 0;
      for (const auto& input : inputs) exact += static_cast<double>(input[i]) / ranks;
      error += std::pow(result[i] - exact, 2);
      norm += exact * exact;
    }
    CHECK(error / norm <= (bits == 8 ? 1e-4 : 0.03));
  }
}

}  // namespace
}  // namespace qcomm::test
