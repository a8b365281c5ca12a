#include <cmath>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/exec/divisor.hpp>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

struct GpuForm {
  static constexpr int width = 4;
  static constexpr bool is_device = true;
};

TEMPLATE_TEST_CASE("A GPU's division by a constant has the bits of a true one", "", float, double) {
  using F = detail::Float<TestType>;
  const Random random{5};
  std::uint64_t draws = 0;
  // Half of the fractions end in a long run of ones or zeros, where a wrong rounding is likeliest.
  const auto number = [&](int exponent) {
    const std::uint64_t choice = random.bits(draws++);
    auto fraction = static_cast<typename F::Bits>(random.bits(draws++) >> 1) & F::fraction_mask;
    if (choice % 2 == 0) fraction >>= choice / 4 % F::fraction_bits;
    if (choice % 4 == 0) fraction ^= F::fraction_mask;
    return std::ldexp(F::from_bits(F::magnitude(1) | fraction), exponent);
  };
  int wrong = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    const int exponent = trial % 261 - 135;
    const TestType by = number(exponent);
    const detail::Array<TestType, 4> values{
        {0, number(exponent), -number(exponent - 7), number(exponent - trial % 131)}};

    detail::Divisor<TestType>{by}.template divide<GpuForm>(
        [&](int i) { return values[i]; },
        [&](int i, TestType quotient) { wrong += quotient != values[i] / by ? 1 : 0; });
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace qcomm::test
