// The parts of SemiAsync that need no network.

#include <algorithm>
#include <cmath>
#include <qcomm/detail/protocols/stragglers/controller.hpp>
#include <qcomm/detail/protocols/stragglers/forecast.hpp>
#include <qcomm/detail/protocols/stragglers/shares.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

/// Whether the last of four ranks is named after each of its steps, while the others take 1.
std::string naming(std::initializer_list<detail::Observation> steps, double slack = 0) {
  detail::Controller controller{1.5, 2};
  std::vector<detail::Verdict> verdicts(4);
  std::string named;
  for (const detail::Observation& step : steps) {
    std::vector<detail::Observation> news(3, {1, true});
    news.push_back(step);
    controller.update(verdicts, news, slack);
    CHECK(verdicts[0].is_slow + verdicts[1].is_slow + verdicts[2].is_slow == 0);
    named += verdicts[3].is_slow != 0 ? 'S' : '.';
  }
  return named;
}

TEST_CASE("The controller names stragglers with hysteresis") {
  CHECK(naming({{1.7, true}, {1, true}, {1.7, true}, {1, true}}) == "....");
  CHECK(naming({{1.7, true}, {1.6, true}, {1.4, true}, {1.6, true}, {1.2, true}}) == ".SSS.");
  CHECK(naming({{1.6}, {2.6}, {3.6}, {4, true}, {0.5}, {}, {1, true}}) == ".SSSSS.");
  CHECK(naming({{4, true}, {4, true}}, 5) == "..");
}

TEST_CASE("The controller says by how much, and names nobody if all slow down") {
  detail::Controller controller{1.5, 2};
  std::vector<detail::Verdict> verdicts(3);
  controller.update(verdicts, std::vector<detail::Observation>{{1, true}, {2, true}, {8, true}}, 0);
  CHECK((verdicts[0].slowdown == 0.5 && verdicts[2].slowdown == 4));
  controller.update(verdicts, std::vector<detail::Observation>(3, {9, true}), 0);
  CHECK(std::ranges::count(verdicts, 0U, &detail::Verdict::is_slow) == 3);
}

TEST_CASE("Remaining time follows a rank's history, and then its progress") {
  using detail::forecast;
  CHECK(forecast({.usual = 4, .elapsed = 1}, 0).remaining == 3);
  CHECK(forecast({.usual = 1, .done = 0.25, .done_at = 2, .elapsed = 3}, 0).remaining == 5);
  CHECK(forecast({.units = 4, .usual = 1, .done = 1, .done_at = 3, .elapsed = 4}, 0).remaining ==
        8);
  const detail::Forecast stuck = forecast({.usual = 1, .elapsed = 5}, 0);
  CHECK((stuck.is_overdue && stuck.remaining == 5 && stuck.at_least == 5));
}

TEST_CASE("Micro-batches are dealt by speed, each to one rank, and at home where they can be") {
  std::vector<std::uint32_t> shares(4);
  detail::deal_by_speed(14, std::vector{1.0, 4.0, 2.0, HUGE_VAL}, shares);
  CHECK(shares == std::vector<std::uint32_t>{8, 2, 4, 0});
  std::vector<int> holders(14);
  detail::assign_batches(shares, holders);
  CHECK(holders == std::vector{0, 0, 0, 1, 1, 0, 0, 2, 2, 2, 0, 0, 0, 2});
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice{seed};
    shares.assign(1 + static_cast<std::size_t>(dice.below(9)), 0);
    holders.assign(static_cast<std::size_t>(dice.below(30)), -1);
    for (std::size_t left = holders.size(); left != 0; --left) {
      ++shares[static_cast<std::size_t>(dice.below(static_cast<int>(shares.size())))];
    }
    detail::assign_batches(shares, holders);
    for (const int holder : holders) --shares.at(static_cast<std::size_t>(holder));
    REQUIRE(std::ranges::max(shares) == 0);
  }
}

}  // namespace
}  // namespace qcomm::test
