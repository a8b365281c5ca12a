// Values that the collectives move again and again, under bounds that follow their range.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <vector>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

constexpr int ranks = 3;
constexpr std::size_t part = 333;

/// Every rank repeats `trip(transport, settings, values)`, which returns the bound. The part of
/// rank 1 for itself has the largest value, which an all-to-all never encodes.
template <class T, class Trip>
void check_settles(const Trip& trip) {
  for (const ErrorBounded& settings :
       {ErrorBounded{.relative = 0.1}, ErrorBounded{.relative = 1e-4, .effort = Effort::compact},
        ErrorBounded{.relative = 0.01, .effort = Effort::smallest}, ErrorBounded{.psnr = 30}}) {
    INFO(settings.describe());
    std::vector<double> error_over_bound(ranks);
    std::vector<int> changes(ranks);
    testing::run_ranks(ranks, [&](const ThreadTransport& transport) {
      const auto rank = static_cast<std::size_t>(transport.rank());
      std::vector<T> original(ranks * part);
      for (std::size_t i = 0; i < original.size(); ++i) {
        const double scale = i / part == 1 ? 1.3 : 1;
        original[i] = static_cast<T>(scale * std::sin(static_cast<double>(i)) + (i == 400 ? 3 : 0));
      }
      std::vector<T> values = original;
      const double first_bound = trip(transport, settings, values);
      const std::vector<T> once = values;
      for (int again = 0; again < 5; ++again) {
        trip(transport, settings, values);
        if (values != once) ++changes[rank];
      }
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double error = std::abs(double{values[i]} - double{original[i]});
        error_over_bound[rank] = std::max(error_over_bound[rank], error / first_bound);
      }
    });
    CHECK(changes == std::vector<int>(ranks));
    CHECK(*std::ranges::max_element(error_over_bound) <= 1);
    CHECK(*std::ranges::min_element(error_over_bound) > 0.5);
  }
}

template <class T>
std::vector<std::span<T>> as_list(std::span<T> values) {
  return {values.first(values.size() / 2), values.subspan(values.size() / 2)};
}

TEMPLATE_TEST_CASE("A broadcast changes no value that it has delivered", "", float, double) {
  using T = TestType;
  for (const bool is_list : {false, true}) {
    CAPTURE(is_list);
    check_settles<T>([&](const ThreadTransport& transport, const ErrorBounded& settings,
                         std::vector<T>& values) {
      Broadcast collective{settings, Tree{}, transport};
      auto list = as_list<T>(values);
      const Outcome outcome =
          is_list ? collective.broadcast(list, 2) : collective.start_broadcast(values, 1).wait();
      return outcome.bound.value_or(0);
    });
  }
}

TEMPLATE_TEST_CASE("A gather changes no value that it has delivered", "", float, double) {
  using T = TestType;
  for (const bool is_list : {false, true}) {
    CAPTURE(is_list);
    check_settles<T>([&](const ThreadTransport& transport, const ErrorBounded& settings,
                         std::vector<T>& values) {
      AllGather collective{settings, Ring{}, transport};
      const auto own =
          std::span{values}.subspan(static_cast<std::size_t>(transport.rank()) * part, part);
      auto list = as_list(own);
      const Outcome outcome =
          is_list ? collective.gather(list, values) : collective.gather(own, values);
      return outcome.bound.value_or(0);
    });
  }
}

TEMPLATE_TEST_CASE("An all-to-all changes no value that it has delivered", "", float, double) {
  using T = TestType;
  check_settles<T>(
      [](const ThreadTransport& transport, const ErrorBounded& settings, std::vector<T>& values) {
        AllToAll collective{settings, transport};
        std::vector<T> away(values.size());
        const Outcome outcome = collective.exchange(values, away);
        collective.exchange(away, values);
        return outcome.bound.value_or(0);
      });
}

}  // namespace
}  // namespace qcomm::test
