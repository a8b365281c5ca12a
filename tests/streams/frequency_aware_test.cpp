#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <qcomm/streams/compress.hpp>
#include <vector>

#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

TEMPLATE_TEST_CASE("a row's bound holds for any values, width and bound", "", float, double) {
  using S = AnyStream<TestType>;
  for (std::uint64_t seed = 0; seed < 8 * field_count; ++seed) {
    const Random random{seed};
    const std::size_t width = std::array<std::size_t, 5>{1, 3, 16, 65, 9000}[random.bits(0) % 5];
    const Shape shape{1 + random.bits(1) % (20000 / width), width};
    const double bound = std::array{1e-310, 1e-42, 1e-7, 1e-3, 0.5, 1e35, 1e308, 0.0}[seed % 8];
    const FrequencyAware settings{.cold = bound,
                                  .scale = BoundScale::absolute,
                                  .effort = seed % 3 == 0 ? Effort::compact : Effort::fast};
    CAPTURE(seed, width, bound);
    const auto values = make_field<TestType>(static_cast<Field>(seed / 8), shape, seed);
    const Bytes stream = S::compress(settings, values, shape);
    CHECK(inspect(stream).bound == bound);
    CHECK(stream.size() <= S::max_bytes(settings, values.size()));
    const auto restored = S::decompress(FrequencyAware{}, stream);
    CHECK(std::ranges::equal(values, restored, [&](TestType x, TestType y) {
      if (!std::isfinite(x)) return same_bits<TestType>({x}, {y});
      return std::abs(static_cast<long double>(x) - y) <= bound && (x != 0 || y == 0);
    }));
    if (seed % 5 != 0) continue;
    CHECK(same_bits(S::compress_on_device(settings, values, shape), stream));
    CHECK(same_bits(S::decompress_on_device(settings, stream), restored));
  }
}

TEST_CASE("a row that repeats is stored once, and more precisely") {
  using S = AnyStream<float>;
  constexpr std::size_t width = 48;
  const std::vector<float> distinct = gaussian<float>(1, 20 * width)[0];
  std::vector<float> values = distinct;
  while (values.size() < 25000 * width) {  // More than one block.
    values.insert(values.end(), distinct.begin(), distinct.begin() + 2 * width);
  }
  const FrequencyAware settings{.cold = 0.16, .scale = BoundScale::absolute};
  const Bytes stream = S::compress(settings, values, {values.size() / width, width});
  const std::size_t a_byte_a_row = values.size() / width;
  CHECK(stream.size() < a_byte_a_row);
  const std::vector<float> restored = S::decompress(settings, stream);
  std::vector<float> worst(20);
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    worst[i / width] = std::max(worst[i / width], std::abs(restored[i] - values[i]));
  }
  CHECK(std::max({worst[0], worst[1], std::abs(restored.back() - values.back())}) <= 0.01);
  CHECK(worst[2] > 0.1);
  CHECK(std::ranges::max(worst) <= 0.16);
}

}  // namespace
}  // namespace qcomm::test
