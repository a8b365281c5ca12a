#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <qcomm/detail/exec/tiles/cast.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/isa_levels.hpp"
#include "support/runs.hpp"

namespace qcomm::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr int sign_bit = 0x8000;

/// A 16-bit format as IEEE 754 defines it, in arithmetic rather than in shifts of a float's bits.
template <class C, class K, int fraction_bits>
struct Reference {
  using Cast = C;
  using Compressor = K;
  static constexpr int one = 1 << fraction_bits;
  static constexpr int infinity_code = sign_bit - one;
  static constexpr int bias = infinity_code / one / 2;

  /// Goes on past the largest finite value as if exponents did.
  static double magnitude(int code) {
    const int exponent = code / one;
    const int significand = code % one + (exponent == 0 ? 0 : one);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }

  static float value(int code) {
    const int rest = code % sign_bit;
    if (rest > infinity_code) return std::numeric_limits<float>::quiet_NaN();
    const float size = rest == infinity_code ? infinity : static_cast<float>(magnitude(rest));
    return code < sign_bit ? size : -size;
  }
};

struct Half : Reference<detail::Binary16, Fp16, 10> {
  static constexpr int overflow_code = infinity_code;
};

struct Brain : Reference<detail::BrainFloat16, Bf16, 7> {
  static constexpr int overflow_code = infinity_code - 1;  // A finite float stays finite.
};

struct Conversion {
  float value = 0;
  int code = 0;
};

/// Every number of the format, every tie between two and the floats on either side of each tie.
template <class Format>
std::vector<Conversion> conversions() {
  std::vector<Conversion> all{{std::numeric_limits<float>::denorm_min(), 0}};
  for (int code = 0; code < Format::infinity_code; ++code) {
    const int next = std::min(code + 1, Format::overflow_code);
    const auto tie =
        static_cast<float>((Format::magnitude(code) + Format::magnitude(code + 1)) / 2);
    all.push_back({Format::value(code), code});
    all.push_back({std::nextafter(tie, 0.0F), code});
    all.push_back({tie, code % 2 == 0 ? code : next});
    all.push_back({std::nextafter(tie, infinity), next});
  }
  // Among large values: a tile that holds an Inf is added scaled down, which rounds subnormals.
  all.push_back({std::numeric_limits<float>::max(), Format::overflow_code});
  all.push_back({infinity, Format::infinity_code});
  for (std::size_t i = all.size(); i-- > 0;) all.push_back({-all[i].value, all[i].code + sign_bit});
  return all;
}

bool same_number(float a, float b) {
  return std::isnan(b) ? std::isnan(a) : a == b && std::signbit(a) == std::signbit(b);
}

TEMPLATE_TEST_CASE("All 65,536 codes widen to their values", "", Half, Brain) {
  std::vector<int> wrong;
  for (int code = 0; code < 65536; ++code) {
    const float value = TestType::Cast::widen(static_cast<std::uint16_t>(code));
    if (!same_number(value, TestType::value(code))) wrong.push_back(code);
  }
  CAPTURE(wrong);
  CHECK(wrong.empty());
}

TEMPLATE_TEST_CASE("Narrowing rounds to nearest, and ties to even", "", Half, Brain) {
  std::vector<int> missed;
  for (const Conversion& conversion : conversions<TestType>()) {
    if (TestType::Cast::narrow(conversion.value) != conversion.code)
      missed.push_back(conversion.code);
  }
  CAPTURE(missed);
  CHECK(missed.empty());
}

TEMPLATE_TEST_CASE("A NaN stays one wherever its payload lies", "", Half, Brain) {
  for (const std::uint32_t bits :
       {0x7f800001U, 0x7f808000U, 0x7fc00000U, 0x7fffffffU, 0xff800001U, 0xffffffffU}) {
    CAPTURE(bits);
    CHECK(std::isnan(TestType::value(TestType::Cast::narrow(detail::bit_copy<float>(bits)))));
  }
}

TEMPLATE_TEST_CASE("The kernels of every ISA round in the same way", "", Half, Brain) {
  const std::vector<Conversion> all = conversions<TestType>();
  // Adding a negative zero changes no value, and rounding twice is rounding once.
  const auto inputs = tabulate<float>(
      2, all.size(), [&](int rank, std::size_t i) { return rank == 0 ? all[i].value : -0.0F; });
  const Setup setup{{typename TestType::Compressor{}}, {.ranks = 2, .message_bytes = 0}};
  for (const detail::Isa isa : usable_isas()) {
    INFO(detail::name(isa));
    const ScopedIsa scope{isa};
    const auto result = run_step(setup, Operation::sum, inputs);
    std::vector<int> missed;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!same_number(result[i], TestType::value(all[i].code))) missed.push_back(all[i].code);
    }
    CAPTURE(missed);
    CHECK(missed.empty());
  }
}

}  // namespace
}  // namespace qcomm::test
