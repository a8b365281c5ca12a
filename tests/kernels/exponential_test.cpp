#include <algorithm>
#include <cmath>
#include <cstdint>
#include <qcomm/detail/codecs/block/qsgd_rules.hpp>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using detail::add_exponential;

constexpr std::uint32_t last_draw = 0xffffffffU;

/// A code is 2 e + sign for a magnitude of 2^-e, and 0 for zero.
double value_of(int code) {
  return code == 0 ? 0 : std::ldexp(code % 2 == 0 ? 1.0 : -1.0, -(code / 2));
}

/// A sum has two outcomes at most: one for the draws below `threshold` and one for the rest.
struct Outcomes {
  int low = 0;
  int high = 0;
  std::uint32_t threshold = 0;

  [[nodiscard]] double moment(int power) const {
    const double share = threshold * 0x1p-32;
    return share * std::pow(value_of(low), power) + (1 - share) * std::pow(value_of(high), power);
  }
};

Outcomes outcomes_of(int a, int b) {
  Outcomes outcomes{add_exponential(a, b, 0), add_exponential(a, b, last_draw)};
  for (std::uint32_t end = last_draw; outcomes.threshold < end;) {
    const std::uint32_t middle = outcomes.threshold + (end - outcomes.threshold) / 2;
    if (add_exponential(a, b, middle) == outcomes.high) {
      end = middle;
    } else {
      outcomes.threshold = middle + 1;
    }
  }
  return outcomes;
}

/// Tries draws of every size, since the search above assumes that there is a threshold.
bool describes_all_draws(const Outcomes& outcomes, int a, int b) {
  std::uint32_t pattern = 0x9e3779b9U * static_cast<std::uint32_t>(256 * a + b + 1);
  for (int shift = 0; shift < 32; ++shift, pattern = pattern * 1664525U + 1013904223U) {
    const std::uint32_t draw = (pattern | 0x80000000U) >> shift;
    const int expected = draw < outcomes.threshold ? outcomes.low : outcomes.high;
    if (add_exponential(a, b, draw) != expected || add_exponential(b, a, draw) != expected)
      return false;
  }
  return true;
}

/// Exponent 1 is the headroom: two terms of one sign reach it only in the last addition.
bool can_meet(int a, int b) {
  if (a == 1 || b == 1) return false;
  return a == 0 || b == 0 || a % 2 != b % 2 || std::min(a, b) / 2 > 1;
}

bool is_code(int code, int bits) { return code == 0 || (code >= 2 && code < 1 << bits); }

TEST_CASE("Any two exponential codes add without bias, within 9/8 of the second moment") {
  const int bits = GENERATE(4, 8);
  double worst_growth = 0;
  for (int a = 0; a < 1 << bits; ++a) {
    for (int b = a; b < 1 << bits; ++b) {
      if (!can_meet(a, b)) continue;
      CAPTURE(a, b);
      const Outcomes outcomes = outcomes_of(a, b);
      const double exact = value_of(a) + value_of(b);
      // A draw of 32 bits cannot give a rarer event, so a term this small may be lost.
      const double lost = a != 0 && b / 2 - a / 2 > 31 ? 0x1p-32 * std::abs(value_of(a)) : 0;
      REQUIRE(describes_all_draws(outcomes, a, b));
      REQUIRE((is_code(outcomes.low, bits) && is_code(outcomes.high, bits)));
      REQUIRE(std::abs(outcomes.moment(1) - exact) <= lost);
      REQUIRE(outcomes.moment(2) <= 9.0 / 8 * exact * exact);
      if (exact != 0) worst_growth = std::max(worst_growth, outcomes.moment(2) / (exact * exact));
    }
  }
  // 1 + 1/4 comes closest: (3/4 + 4/4) / (5/4)^2.
  CHECK_THAT(worst_growth, WithinRel(1.12, 1e-12));
}

TEST_CASE("Exponential codes of 16 bits add across any gap") {
  for (const int small : {2 * 40, 2 * 300 + 1, 2 * 32767, 2 * 32767 + 1}) {
    for (const std::uint32_t draw : {0U, 1U, last_draw}) {
      CAPTURE(small, draw);
      CHECK(add_exponential(2 * 3, small, draw) == 2 * 3);
      CHECK(add_exponential(small, 0, draw) == small);
      CHECK(add_exponential(small, small, draw) == small - 2);
      CHECK(add_exponential(small, small ^ 1, draw) == 0);
    }
  }
}

}  // namespace
}  // namespace qcomm::test
