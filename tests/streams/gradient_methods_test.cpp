// AdaptiveQuantizer and NOfM.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/chosen.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;

template <class T>
std::vector<T> restored(const AnyCompressor& compressor, const std::vector<T>& values) {
  return AnyStream<T>::decompress(compressor, AnyStream<T>::compress(compressor, values));
}

/// The squared error of a stretch, over its squared norm.
template <class T>
double error_of(const std::vector<T>& found, const std::vector<T>& exact, std::size_t first = 0) {
  long double error = 0;
  long double norm = 0;
  for (std::size_t i = first; i < exact.size(); ++i) {
    error += std::pow(static_cast<long double>(found[i]) - exact[i], 2);
    norm += std::pow(static_cast<long double>(exact[i]), 2);
  }
  return static_cast<double>(error / norm);
}

TEST_CASE("An adaptive message has the bits that were asked for, and its error falls with them") {
  const Floats values = gaussian<float>(1, 70000)[0];
  double last = HUGE_VAL;
  for (double bits = 1.25; bits <= 16.25; bits += 0.375) {
    CAPTURE(bits);
    const AdaptiveQuantizer quantizer{.bits = bits};
    const double bytes = 70000 * bits / 8;
    const auto size = static_cast<double>(quantizer.codec<float>({}).max_bytes(values.size()));
    CHECK(size > bytes - 8);
    CHECK(size < bytes + 16 * bits);  // The last tile is short.
    const double error = error_of(restored(quantizer, values), values);
    CHECK(error < last);
    CHECK(error < 2.7 / std::pow(std::exp2(std::floor(bits - 0.125)) - 1, 2));
    last = error;
  }
}

TEST_CASE("Loud tiles get the spare bits, and quiet ones are no worse than under Hadamard") {
  Floats values = gaussian<float>(1, 65536)[0];
  for (std::size_t i = 0; i < 1024; ++i) values[i] *= 1000;
  const Floats adaptive = restored(AdaptiveQuantizer{}, values);
  const Floats fixed = restored(Hadamard{BlockQuantizer{.bits = 4}}, values);
  CHECK(error_of(adaptive, values) < error_of(fixed, values) / 1000);
  CHECK(error_of(adaptive, values, 1024) < 1.1 * error_of(fixed, values, 1024));
}

TEST_CASE("Tiles of zeros stay zero, and leave their bits to the others") {
  Floats values = gaussian<float>(1, 4096)[0];
  values.resize(8192);
  const Floats found = restored(AdaptiveQuantizer{}, values);
  CHECK(Floats(&found[4096], &found[8191]) == Floats(4095));
  CHECK(error_of(found, values) < 5e-5);
}

TEMPLATE_TEST_CASE("An adaptive sum has the same error at every scale", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  const std::string stack = GENERATE("adaptive(8.25)", "adaptive(8.25)/ring");
  // A double that squares out of range is compared after scaling.
  for (int exponent = Limits::min_exponent - 10; exponent < Limits::max_exponent - 3;
       exponent += Limits::max_exponent / 9) {
    CAPTURE(stack, exponent);
    const Buffers<TestType> unit = gaussian<TestType>(3, 1000);
    const auto inputs = tabulate<TestType>(3, 1000, [&](int rank, std::size_t i) {
      return std::ldexp(unit[static_cast<std::size_t>(rank)][i], exponent);
    });
    std::vector<TestType> sum = results_of<TestType>(stack, Operation::sum, {inputs})[0];
    std::vector<TestType> exact(1000);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      sum[i] = std::ldexp(sum[i], -exponent);
      exact[i] = unit[0][i] + unit[1][i] + unit[2][i];
    }
    CHECK(error_of(sum, exact) < 1.2e-4);
  }
}

TEMPLATE_TEST_CASE("An adaptive result overflows only if the exact one does", "", float, double) {
  constexpr TestType most = std::numeric_limits<TestType>::max();
  const auto result = [](Operation operation, TestType value) {
    return results_of<TestType>("adaptive(8.25)/ring", operation, {constant(3, 300, value)})[0];
  };
  for (const TestType x : result(Operation::mean, most)) REQUIRE((x > 0.9 * most && x <= most));
  for (const TestType x : result(Operation::sum, most / 3.1F))
    REQUIRE((x > 0.9 * most && x <= most));
  for (const TestType x : result(Operation::sum, most / 2.5F)) REQUIRE(std::isnan(x));
}

TEST_CASE("NOfM keeps the largest of each group, and the first of equal ones") {
  CHECK(restored(NOfM{}, Floats{1, -5, 3, 2, 7, 7, 7, 7, 0, 0, 0, -1, 4}) ==
        Floats{0, -5, 3, 0, 7, 7, 0, 0, 0, 0, 0, -1, 4});
  const int m = GENERATE(2, 3, 8, 100, 256);
  const int n = GENERATE_COPY(1, m / 2, m);
  CAPTURE(n, m);
  const Floats values = gaussian<float>(1, 9001)[0];
  Floats expected = values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto first = values.begin() + static_cast<std::ptrdiff_t>(i) / m * m;
    const auto larger =
        std::count_if(first, first + std::min<std::ptrdiff_t>(m, values.end() - first),
                      [&](float x) { return std::abs(x) > std::abs(values[i]); });
    if (larger >= n) expected[i] = 0;
  }
  CHECK(restored(NOfM{n, m}, values) == expected);
}

TEST_CASE("NOfM hides no NaN, however many a group has") {
  const Floats found = restored(NOfM{}, Floats{NAN, 1, INFINITY, NAN, 1, NAN, 3, 2});
  CHECK(std::none_of(found.data(), &found[4], [](float x) { return std::isfinite(x); }));
  CHECK((found[4] == 0 && std::isnan(found[5]) && found[6] == 3));
}

TEST_CASE("NOfM has a fixed rate, also with quantized values") {
  const auto bits = [](const auto& compressor) {
    return 8.0 * static_cast<double>(compressor.template codec<float>({}).max_bytes(4096)) / 4096;
  };
  CHECK(bits(NOfM{}) == 17);
  CHECK(bits(NOfM{}.with_quantizer(BlockQuantizer{.bits = 4})) == 3.125);
}

TEST_CASE("Their settings are checked") {
  CHECK_THROWS_WITH(AdaptiveQuantizer{.bits = 1}.validate({}), contains("bits is 1;"));
  CHECK_THROWS_WITH(AdaptiveQuantizer{.bits = NAN}.validate({}), contains("1.25 to 16.25"));
  CHECK_THROWS_WITH(AdaptiveQuantizer{.group = 1000}.validate({}), contains("group is 1000"));
  CHECK_THROWS_WITH((NOfM{5, 4}.validate({})), contains("n is 5"));
  CHECK_THROWS_WITH((NOfM{1, 257}.validate({})), contains("m is 257"));
}

}  // namespace
}  // namespace qcomm::test
