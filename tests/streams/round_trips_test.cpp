// Values that are compressed and restored again and again, under bounds that follow their range.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/streams/compress.hpp>
#include <string>
#include <vector>

#include "streams/fields.hpp"
#include "streams/verdict.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

template <class T>
std::vector<T> after_trip(const ErrorBounded& settings, std::vector<T> values, const Shape& shape) {
  const std::vector<T> given = values;
  const std::vector<std::byte> stream = compress(settings, values, shape);
  decompress(settings, stream, values);
  CHECK(Verdict{settings, given}.fault(values, inspect(stream).bound) == std::string{});
  return values;
}

/// A second trip that changes nothing makes every later one the same as it.
template <class T>
void check_settles(const ErrorBounded& settings, const std::vector<T>& values,
                   const Shape& shape = {}) {
  INFO(settings.describe() << " on " << detail::describe(shape));
  const std::vector<T> once = after_trip(settings, values, shape);
  const std::vector<T> twice = after_trip(settings, once, shape);
  std::size_t changed = 0;
  for (std::size_t i = 0; i < once.size(); ++i) {
    if (once[i] != twice[i] && !std::isnan(once[i])) ++changed;
  }
  CHECK(changed == 0);
}

template <class T>
std::vector<T> sines(std::size_t count, double offset = 0) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = static_cast<T>(offset + std::sin(static_cast<double>(i)));
  }
  return values;
}

TEMPLATE_TEST_CASE("a hundred round trips stay within the first bound", "", float, double) {
  const std::vector<TestType> original = sines<TestType>(1000);
  for (const ErrorBounded& settings :
       {ErrorBounded{.relative = 0.01}, ErrorBounded{.relative = 0.1}, ErrorBounded{.psnr = 25},
        ErrorBounded{.relative = 0.1, .effort = Effort::smallest},
        ErrorBounded{.psnr = 25, .effort = Effort::smallest}}) {
    INFO(settings.describe());
    std::vector<TestType> values = original;
    for (int trip = 0; trip < 100; ++trip) values = after_trip(settings, values, {});
    const auto first_bound = inspect(compress(settings, original)).bound;
    CHECK(Verdict{settings, original}.fault(values, first_bound) == std::string{});
  }
}

TEMPLATE_TEST_CASE("restored values of every kind come back unchanged", "", float, double) {
  const auto digits = static_cast<std::uint64_t>(std::numeric_limits<TestType>::digits);
  for (int seed = 0; seed < 100 * field_count; ++seed) {
    CAPTURE(seed);
    const Random random = Random{sizeof(TestType)}.fork(seed);
    const double share = std::ldexp(1 + static_cast<double>(random.uniform(0)),
                                    -static_cast<int>(random.bits(1) % (digits + 3)));
    ErrorBounded settings{.effort = random.bits(2) % 2 == 0 ? Effort::fast : Effort::compact};
    if (random.bits(3) % 2 == 0) {
      settings.relative = share;
    } else {
      settings.psnr = 20 * std::log10(2 / share);
    }
    if (random.bits(4) % 3 == 0) settings.fill = random.bits(5) % 2 == 0 ? land : 0;
    const Shape shape = random.bits(6) % 2 == 0 ? Shape{1 + random.bits(7) % 1500}
                                                : Shape{1 + random.bits(7) % 9, 11, 13};
    const auto field = static_cast<Field>(seed % field_count);
    check_settles(settings, make_field<TestType>(field, shape, random.bits(8)), shape);
  }
}

TEMPLATE_TEST_CASE("interpolated values come back unchanged", "", float, double) {
  for (const Shape& shape : {Shape{5000}, {190, 210}, {35, 37, 41}}) {
    for (const Field field :
         {Field::smooth, Field::noisy, Field::masked, Field::terraces, Field::spiky}) {
      CAPTURE(field);
      const auto values = make_field<TestType>(field, shape);
      for (ErrorBounded settings : {ErrorBounded{.absolute = 0.3}, ErrorBounded{.relative = 0.05},
                                    ErrorBounded{.relative = 1e-4}, ErrorBounded{.psnr = 45}}) {
        settings.effort = Effort::smallest;
        settings.fill = land;
        check_settles(settings, values, shape);
      }
    }
  }
}

TEST_CASE("interpolation finds its earlier splines where a pass has only zeros") {
  check_settles<double>({.relative = std::pow(10, -1.8), .effort = Effort::smallest},
                        {8, 86, 0, -22, -72, 97, 70});
}

TEST_CASE("a few values that happen to lie on a coarser grid keep their PSNR") {
  for (int seed = 0; seed < 2000; ++seed) {
    const Random random = Random{1}.fork(seed);
    std::vector<float> values(2 + random.bits(0) % 2);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(9'990'000 + random.bits(2 + i) % 2000);
    CAPTURE(seed);
    after_trip({.psnr = 40 + 30.0 * random.uniform(1), .effort = Effort::smallest}, values, {});
  }
}

TEMPLATE_TEST_CASE("restored values far from zero come back unchanged", "", float, double) {
  for (int offset = 0; offset < std::numeric_limits<TestType>::digits; offset += 3) {
    CAPTURE(offset);
    const std::vector<TestType> values = sines<TestType>(300, -std::ldexp(1.3, offset));
    for (const double share : {0.7, 0.3, 1e-2, 1e-4, 1e-6}) {
      check_settles({.relative = share}, values);
      check_settles({.psnr = -20 * std::log10(share)}, values);
    }
  }
}

TEST_CASE("restored values take no more bytes than their original") {
  const std::vector<float> values = make_field<float>(Field::noisy, Shape{20'000});
  const ErrorBounded settings{.relative = 0.03};
  CHECK(compress(settings, after_trip(settings, values, {})).size() ==
        compress(settings, values).size());
}

TEST_CASE("one new value among restored ones keeps the bound of its own call") {
  const ErrorBounded settings{.relative = 0.1};
  // The range shrinks, so the first trip's grid is too coarse for a value between its levels.
  std::vector<float> values = sines<float>(20'000, 0.02);
  for (float& x : values) x = x < 0 ? x * 0.5F : x;
  const std::vector<float> once = after_trip(settings, values, {});
  for (int place = 0; place < 40; ++place) {
    values = once;
    values[static_cast<std::size_t>(place) * 499] = 0.14F + 0.001F * static_cast<float>(place);
    after_trip(settings, values, {});
  }
}

}  // namespace
}  // namespace qcomm::test
