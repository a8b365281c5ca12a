#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/detail/exec/tiles/norms.hpp>
#include <span>
#include <vector>

#include "support/catch.hpp"
#include "support/isa_levels.hpp"
#include "support/theory.hpp"

namespace qcomm::test {
namespace {

using detail::Norms;

template <class T>
Norms measure(const std::vector<T>& values) {
  alignas(16) std::array<std::byte, max_summary_bytes> scratch{};
  scratch.fill(std::byte{0xff});
  return detail::measure_norms(Kokkos::DefaultHostExecutionSpace{}, std::span{values}, true,
                               scratch);
}

template <class T>
void check_against_long_double(const Norms& norms, const Buffers<T>& inputs) {
  CHECK(norms.largest == static_cast<double>(global_norm(inputs, Norm::max)));
  const auto exact = static_cast<double>(global_norm(inputs, Norm::l2) / norms.largest);
  // Each value is rounded to a float's precision before it is squared.
  CHECK_THAT(std::sqrt(norms.squares), WithinRel(exact, 0x1p-23));
}

TEMPLATE_TEST_CASE("Norms match long double over the whole range", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  for (const double deviation : {1.0, double{Limits::max()} / 8, double{Limits::min()} / 1024}) {
    for (const std::size_t count : {1U, 127U, 128U, 129U, 20001U}) {
      CAPTURE(deviation, count);
      const auto inputs = gaussian<TestType>(1, count, deviation);
      check_against_long_double(measure(inputs[0]), inputs);
    }
  }
}

TEMPLATE_TEST_CASE("Many small values count beside one large one", "", float, double) {
  auto inputs = constant(1, 300000, static_cast<TestType>(1e-4));
  inputs[0].back() = -1;
  check_against_long_double(measure(inputs[0]), inputs);
}

TEMPLATE_TEST_CASE("Norms depend on neither the order of the values nor the ISA", "", float,
                   double) {
  auto values = gaussian<TestType>(1, 20001)[0];
  const Norms expected = measure(values);
  std::sort(values.begin(), values.end());
  for (const detail::Isa isa : usable_isas()) {
    INFO(detail::name(isa));
    const ScopedIsa scope{isa};
    const Norms norms = measure(values);
    CHECK(norms.largest == expected.largest);
    CHECK(norms.squares == expected.squares);
  }
}

TEST_CASE("Merged norms are those of all values together") {
  const double ratio = GENERATE(1.0, 0.01, 1e-200, 0.0);
  const Buffers<double> inputs{gaussian<double>(1, 500, 1e300)[0],
                               gaussian<double>(1, 700, 1e300 * ratio, 2)[0]};
  CAPTURE(ratio);
  check_against_long_double(detail::merge_norms(measure(inputs[0]), measure(inputs[1])), inputs);
  check_against_long_double(detail::merge_norms(measure(inputs[1]), measure(inputs[0])), inputs);
}

TEMPLATE_TEST_CASE("Nothing, and zeros, have norms of zero", "", float, double) {
  for (const std::size_t count : {0U, 300U}) {
    const Norms norms = measure(std::vector<TestType>(count, -TestType{0}));
    CHECK(norms.largest == 0);
    CHECK(norms.squares == 0);
  }
}

TEMPLATE_TEST_CASE("A NaN or an Inf anywhere makes the norm NaN, also once merged", "", float,
                   double) {
  using Limits = std::numeric_limits<TestType>;
  const std::vector<TestType> clean(300, Limits::max());
  for (const TestType special : {-Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    for (const std::size_t place : {0U, 127U, 299U}) {
      CAPTURE(special, place);
      auto values = clean;
      values[place] = special;
      const Norms spoilt = measure(values);
      CHECK(std::isnan(spoilt.largest));
      CHECK(std::isnan(detail::merge_norms(spoilt, measure(clean)).largest));
      CHECK(std::isnan(detail::merge_norms(measure(clean), spoilt).largest));
    }
  }
}

}  // namespace
}  // namespace qcomm::test
