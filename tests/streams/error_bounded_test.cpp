#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <qcomm/streams/compress.hpp>
#include <string>
#include <vector>

#include "streams/fields.hpp"
#include "streams/verdict.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"
#include "support/isa_levels.hpp"

namespace qcomm::test {
namespace {

template <class T>
struct Trip {
  Bytes stream;
  std::vector<T> restored;
};

/// Checks every promise, at each effort, and returns what the compact one gave.
template <class T>
Trip<T> check_trip(ErrorBounded settings, const std::vector<T>& values, const Shape& shape = {}) {
  using S = AnyStream<T>;
  INFO(settings.describe() << " on " << detail::describe(shape));
  settings.effort = Effort::fast;
  const Bytes fast = S::compress(settings, values, shape);
  const std::size_t most = S::max_bytes(settings, values.size());
  CHECK(fast.size() <= most);
  settings.effort = Effort::smallest;
  const Bytes smallest = S::compress(settings, values, shape);
  CHECK(smallest.size() <= S::max_bytes(settings, values.size()));
  CHECK(Verdict{settings, values}.fault(S::decompress(settings, smallest),
                                        inspect(smallest).bound) == std::string{});
  settings.effort = Effort::compact;
  Trip<T> trip{S::compress(settings, values, shape), {}};
  trip.restored = S::decompress(settings, trip.stream);
  CHECK(Verdict{settings, values}.fault(trip.restored, inspect(trip.stream).bound) ==
        std::string{});
  CHECK(same_bits(S::decompress(settings, fast), trip.restored));
  CHECK(detail::open_envelope(trip.stream).message.size() <=
        detail::open_envelope(fast).message.size());
  return trip;
}

/// Mostly bounds that a user would give; now and then one from the whole range of double.
ErrorBounded random_settings(int kind, const Random& random) {
  const double mantissa = 1 + static_cast<double>(random.uniform(0));
  const bool extreme = random.bits(1) % 4 == 0;
  const int exponent = extreme ? static_cast<int>(random.bits(2) % 2098) - 1074
                               : 2 - static_cast<int>(random.bits(2) % 30);
  const double bound = std::ldexp(random.bits(3) % 4 == 0 ? 1 : mantissa, exponent);
  ErrorBounded settings;
  if (kind == 0) settings.absolute = bound;
  if (kind == 1) settings.relative = bound;
  if (kind == 2) settings.pointwise = bound;
  if (kind == 3)
    settings.psnr = extreme ? bound : mantissa * static_cast<double>(10 - 4 * exponent);
  const std::array fills{land, land, 0.0, 7.25};
  if (random.bits(4) % 2 == 0) settings.fill = fills[random.bits(5) % fills.size()];
  return settings;
}

Shape random_shape(const Random& random) {
  const auto extent = [&](std::uint64_t d, std::uint64_t most) {
    return random.bits(d) % 5 == 0 ? 1 : 1 + random.bits(d + 3) % most;
  };
  if (random.bits(6) % 3 == 0) return Shape{extent(0, 3000)};
  if (random.bits(6) % 3 == 1) return {extent(0, 70), extent(1, 70)};
  return {extent(0, 18), extent(1, 18), extent(2, 18)};
}

/// Each is cut into more tiles than the simulated device takes in a batch, along other axes.
std::vector<Shape> large_shapes() {
  return {Shape{100'003}, {131, 773}, {50'001, 2}, {11, 35, 263}, {25'001, 1, 4}};
}

template <class T>
void check_same_everywhere(const AnyCompressor& compressor, const std::vector<T>& values,
                           const Shape& shape) {
  using S = AnyStream<T>;
  INFO(description_of(compressor) << " on " << detail::describe(shape));
  const Bytes stream = S::compress(compressor, values, shape);
  const std::vector<T> restored = S::decompress(compressor, stream);
  for (const detail::Isa isa : usable_isas()) {
    INFO(detail::name(isa));
    const ScopedIsa scope{isa};
    CHECK(same_bits(S::compress(compressor, values, shape), stream));
    CHECK(same_bits(S::decompress(compressor, stream), restored));
  }
  CHECK(same_bits(S::compress_on_device(compressor, values, shape), stream));
  CHECK(same_bits(S::decompress_on_device(compressor, stream), restored));
}

TEST_CASE("values that lie a bound apart stay within it") {
  std::vector<double> values(5000);
  for (std::size_t k = 0; k < values.size(); ++k) {
    values[k] = 116.322549 + static_cast<double>(k) * 1e-5;
  }
  check_trip({.absolute = 1e-5}, values);
}

TEST_CASE("a bound below the precision of float gives the values back exactly") {
  std::vector<float> values(100'000);
  std::iota(values.begin(), values.end(), 1.0F);
  check_trip({.absolute = 1e-2}, values);
  CHECK(same_bits(check_trip({.absolute = 1e-12}, values).restored, values));
}

TEMPLATE_TEST_CASE("special values leave their neighbours alone", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  check_trip<TestType>({.absolute = 0.1}, {1, Limits::quiet_NaN(), 3, Limits::infinity()});
  check_trip<TestType>({.relative = 0.1}, {Limits::quiet_NaN(), -Limits::infinity()});
  check_trip<TestType>({.psnr = 40, .fill = land}, {land, land, Limits::quiet_NaN()});
}

TEMPLATE_TEST_CASE("a range of zero is kept exactly, in a few bytes", "", float, double) {
  const std::vector<TestType> values(4096, 7.25);
  for (const ErrorBounded& settings : {ErrorBounded{.relative = 1e-3}, ErrorBounded{.psnr = 60}}) {
    const Trip<TestType> trip = check_trip(settings, values);
    CHECK(same_bits(trip.restored, values));
    CHECK(detail::open_envelope(trip.stream).message.size() <= 48);
  }
}

TEMPLATE_TEST_CASE("the fill value is left out of the range", "", float, double) {
  const std::vector<TestType> values{2, land, 6, land, 4};
  const auto trip = check_trip({.relative = 0.01, .fill = land}, values);
  CHECK_THAT(inspect(trip.stream).bound.value_or(0), WithinRel(0.04, 1e-5));
}

TEMPLATE_TEST_CASE("a PSNR is met, and not by much", "", float, double) {
  const Shape shape{90, 110};
  const auto values = make_field<TestType>(Field::noisy, shape);
  for (const double target : {30.0, 60.0, 90.0}) {
    const ErrorBounded settings{.psnr = target};
    CHECK(Verdict{settings, values}.psnr(check_trip(settings, values, shape).restored) <
          target + 1);
  }
}

TEMPLATE_TEST_CASE("a PSNR is met where every error would be the largest", "", float, double) {
  // At 40 dB the RMS error may be 0.01, so the first grid tried has a step just under 0.035.
  for (int step = 1; step <= 40; ++step) {
    std::vector<TestType> values(1000, static_cast<TestType>(0.001 * step));
    values[0] = 0;
    values[1] = 1;
    check_trip({.psnr = 40}, values);
  }
}

TEMPLATE_TEST_CASE("every kind of bound holds on every kind of field", "", float, double) {
  for (int seed = 0; seed < 4 * field_count * 25; ++seed) {
    CAPTURE(seed);
    const Random random = Random{sizeof(TestType)}.fork(seed);
    const Shape shape = random_shape(random.fork(0));
    const auto field = static_cast<Field>(seed / 4 % field_count);
    check_trip(random_settings(seed % 4, random.fork(1)),
               make_field<TestType>(field, shape, random.bits(0)), shape);
  }
}

TEMPLATE_TEST_CASE("bounds hold across tiles", "", float, double) {
  const std::vector<Shape> shapes = large_shapes();
  for (std::size_t seed = 0; seed < 2 * field_count; ++seed) {
    CAPTURE(seed);
    const Shape& shape = shapes[seed % shapes.size()];
    check_trip(random_settings(static_cast<int>(seed % 4), Random{seed}.fork(sizeof(TestType))),
               make_field<TestType>(static_cast<Field>(seed / 2), shape, seed), shape);
  }
}

TEMPLATE_TEST_CASE("a shape and the compact effort each make a smooth field smaller", "", float,
                   double) {
  using S = AnyStream<TestType>;
  const Shape shape{20, 50, 60};
  const auto values = make_field<TestType>(Field::smooth, shape);
  const ErrorBounded fast{.relative = 1e-4};
  const ErrorBounded compact{.relative = 1e-4, .effort = Effort::compact};
  const std::size_t flat = S::compress(fast, values).size();
  const std::size_t shaped = S::compress(fast, values, shape).size();
  CHECK(flat < values.size() * 2);
  CHECK(shaped < flat / 2);
  CHECK(S::compress(compact, values, shape).size() < shaped * 9 / 10);
}

/// `f(x, y, z)` on a cube, with x the fastest.
template <class F>
std::vector<float> cube_of(int side, const F& f) {
  std::vector<float> values;
  for (int i = 0; i < side * side * side; ++i) {
    const int row = i / side;
    const int plane = row / side;
    values.push_back(static_cast<float>(f(i % side, row % side, plane)));
  }
  return values;
}

TEST_CASE(
    "interpolation makes a well-resolved field many times smaller, and a rough one no larger") {
  using S = AnyStream<float>;
  const ErrorBounded compact{.relative = 1e-3, .effort = Effort::compact};
  const ErrorBounded smallest{.relative = 1e-3, .effort = Effort::smallest};
  const Shape shape{48, 48, 48};
  const auto smooth = cube_of(48, [](double x, double y, double z) {
    return std::sin(x / 19 + y / 40) * std::cos(z / 23 - x * y / 9000);
  });
  CHECK(10 * S::compress(smallest, smooth, shape).size() <
        S::compress(compact, smooth, shape).size());
  const auto rough = make_field<float>(Field::noisy, shape);
  CHECK(S::compress(smallest, rough, shape).size() < S::compress(compact, rough, shape).size());
}

TEST_CASE("the constant regions of a quiet field cost next to nothing") {
  const auto values = cube_of(128, [](double x, double y, double z) {
    return 1 + std::exp(-((x - 64) * (x - 64) + (y - 64) * (y - 64) + (z - 64) * (z - 64)) / 18);
  });
  CHECK(check_trip({.absolute = 0.01}, values, {128, 128, 128}).stream.size() <= 2302);
}

TEST_CASE("no shape has more tiles than the largest size allows for") {
  const Random random{3};
  for (std::uint64_t i = 0; i < 30'000; i += 3) {
    const auto extent = [&](std::uint64_t d) {
      return 1 + (random.bits(i + d) >> 44 >> random.bits(~i - d) % 21);
    };
    const detail::Cubes::Extents extents{extent(0), extent(1), extent(2)};
    REQUIRE(detail::Cubes{extents, extents}.count() <=
            detail::Boxes::most_for(extents[0] * extents[1] * extents[2]));
  }
}

TEMPLATE_TEST_CASE("incompressible values grow by under 1% and the header", "", float, double) {
  constexpr std::size_t header = 128;
  for (const Shape& shape : {Shape{1}, Shape{4097}, Shape{65, 515}, Shape{9, 17, 257}}) {
    const auto values = make_field<TestType>(Field::random_bits, shape);
    const std::size_t raw = values.size() * sizeof(TestType);
    for (const auto& settings : {ErrorBounded{.absolute = 1e-300}, ErrorBounded{.absolute = 1},
                                 ErrorBounded{.pointwise = 1e-20}}) {
      CHECK(check_trip(settings, values, shape).stream.size() <= raw + raw / 100 + header);
      CHECK(AnyStream<TestType>::max_bytes(settings, values.size()) <= raw + raw / 100 + header);
    }
  }
}

TEMPLATE_TEST_CASE("every instruction set and the device give the same bytes", "", float, double) {
  for (int seed = 0; seed < 4 * field_count * 3; ++seed) {
    CAPTURE(seed);
    const Random random = Random{~sizeof(TestType)}.fork(seed);
    const Shape shape = random_shape(random.fork(0));
    ErrorBounded settings = random_settings(seed % 4, random.fork(1));
    settings.effort = static_cast<Effort>(seed / (4 * field_count));
    const auto field = static_cast<Field>(seed / 4 % field_count);
    check_same_everywhere(settings, make_field<TestType>(field, shape, random.bits(0)), shape);
  }
  Effort effort = Effort::compact;
  for (const Shape& shape : large_shapes()) {
    check_same_everywhere(ErrorBounded{.relative = 1e-4, .effort = effort, .fill = land},
                          make_field<TestType>(Field::masked, shape), shape);
    effort = effort == Effort::fast ? Effort::compact : Effort::fast;
  }
  for (const Shape& shape : {Shape{40'003}, {131, 373}, {35, 37, 41}}) {
    for (const Field field : {Field::smooth, Field::masked}) {
      check_same_everywhere(
          ErrorBounded{.relative = 1e-2, .effort = Effort::smallest, .fill = land},
          make_field<TestType>(field, shape), shape);
    }
  }
  for (const AnyCompressor& compressor : fixed_rate_compressors()) {
    check_same_everywhere(compressor, make_field<TestType>(Field::noisy, Shape{1001}), {});
  }
}

}  // namespace
}  // namespace qcomm::test
