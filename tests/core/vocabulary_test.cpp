#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/core/random.hpp>
#include <qcomm/core/shape.hpp>
#include <set>
#include <stdexcept>
#include <type_traits>

#include "support/catch.hpp"

namespace qcomm::test {

static_assert(std::is_base_of_v<std::runtime_error, Error>);
static_assert(std::is_base_of_v<Error, InvalidArgument> && std::is_base_of_v<Error, Mismatch>);
static_assert(std::is_base_of_v<Error, TransportError>);
static_assert(std::is_base_of_v<TransportError, Timeout>);

TEST_CASE("A shape keeps its extents, slowest first") {
  const Shape shape{41, 128, 7};
  CHECK(shape.dimensions() == 3);
  CHECK(shape.extent(0) == 41);
  CHECK(shape.extent(2) == 7);
  CHECK(Shape{}.dimensions() == 0);
  CHECK(Shape{2, 3} != Shape{3, 2});
  CHECK(Shape{6} != Shape{6, 1});
  CHECK_THROWS_AS(shape.extent(3), InvalidArgument);
}

TEST_CASE("A shape refuses a negative extent, and names it") {
  CHECK_THROWS_AS(Shape{-1}, InvalidArgument);
  CHECK_THROWS_WITH(Shape(std::int8_t{-7}), "a shape has the extent -7; use 0 or more");
  CHECK_THROWS_WITH(Shape(std::size_t{4}, -2), "a shape has the extent -2; use 0 or more");
  CHECK_THROWS_WITH(Shape(0, 5U, std::int64_t{-3}), "a shape has the extent -3; use 0 or more");
  CHECK(Shape(0, ~std::size_t{0}).extent(1) == ~std::size_t{0});
}

TEST_CASE("A shape fits only the product of its extents") {
  constexpr std::size_t half_range = std::size_t{1} << 32;
  CHECK(detail::fits(Shape{}, 17));
  CHECK(detail::fits(Shape{2, 3, 4}, 24));
  CHECK(detail::fits(Shape{half_range, 3}, 3 * half_range));
  CHECK(detail::fits(Shape{half_range, half_range, 0}, 0));
  CHECK_FALSE(detail::fits(Shape{2, 3, 4}, 25));
  CHECK_FALSE(detail::fits(Shape{5, 0}, 5));
  CHECK_FALSE(detail::fits(Shape{half_range, half_range}, 0));  // The product wraps to 0.
}

TEST_CASE("A draw is a function of all its keys and its 64-bit index") {
  std::set<std::uint64_t> draws;
  const std::array<std::uint64_t, 4> keys{0, 1, 2, std::uint64_t{1} << 32};
  for (const std::uint64_t seed : keys) {
    for (const std::uint64_t call : keys) {
      for (const std::uint64_t rank : keys) {
        for (const std::uint64_t index : keys) {
          draws.insert(Random{seed}.fork(call).fork(rank).bits(index));
          draws.insert(Random{seed}.fork(call).fork(rank).bits(index));
        }
      }
    }
  }
  CHECK(draws.size() == 4 * 4 * 4 * 4);
}

TEST_CASE("Draws of neighbouring ranks are uniform and independent") {
  constexpr std::uint64_t samples = 64000;
  std::array<double, 64> cells{};
  const auto eighth = [](int rank, std::uint64_t index) {
    return static_cast<std::size_t>(8 * Random{7}.fork(rank).uniform(index));
  };
  for (std::uint64_t i = 0; i < samples; ++i) ++cells.at(8 * eighth(0, i) + eighth(1, i));
  double chi_squared = 0;
  for (const double cell : cells) chi_squared += (cell - 1000) * (cell - 1000) / 1000;
  // With 63 degrees of freedom, the mean is 63 and the variance 126.
  CHECK_THAT(chi_squared, WithinAbs(63, 4 * std::sqrt(126.0)));
}

}  // namespace qcomm::test
