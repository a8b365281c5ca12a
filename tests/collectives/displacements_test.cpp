// AllToAll in place, and with displacements.

#include <complex>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

constexpr int ranks = 3;
using Ints = std::vector<int>;

}  // namespace

TEST_CASE("An exchange in place gives what one with two buffers gives") {
  for (const auto& results : by_rank(ranks, [](const ThreadTransport& transport) {
         AllToAll all_to_all{ErrorBounded{.absolute = 2}, transport};
         const std::vector<float> input = ramp(transport.rank(), 60000);
         std::vector<std::vector<float>> all(4, input);
         all_to_all.exchange(input, all[0]);
         all_to_all.exchange(all[1]);
         all_to_all.exchange(all[2], all[2]);
         all_to_all.start_exchange(all[3], {.borrow = true}).wait();
         return all;
       })) {
    CHECK(results == std::vector(4, results[0]));
  }
}

TEMPLATE_TEST_CASE("Displacements choose the parts, and what lies between them is left alone", "",
                   double, std::complex<float>) {
  using Values = std::vector<TestType>;
  const auto value = [](int rank, int index) {
    const auto number = static_cast<float>(100 * rank + index);
    if constexpr (std::is_same_v<TestType, double>) {
      return double{number};
    } else {
      return TestType{number, -number};
    }
  };
  // Rank r sends r values to each rank. The parts that it sends overlap, and arrive in reverse.
  const auto results = by_rank(ranks, [&](const ThreadTransport& transport) {
    AllToAll all_to_all{Lossless{}, transport};
    const Ints counts(ranks, transport.rank());
    Values input;
    for (int i = 0; i < 9; ++i) input.push_back(value(transport.rank(), i));
    std::vector<Values> outputs(2, Values(9, value(9, 0)));
    all_to_all.exchange(input, counts, Ints{4, 5, 6}, outputs[0], Ints{0, 1, 2}, Ints{-1, 7, 2});
    all_to_all
        .start_exchange(input, counts, {4, 5, 6}, outputs[1], {0, 1, 2}, {0, 7, 2},
                        {.borrow = true})
        .wait();
    return outputs;
  });
  for (int rank = 0; rank < ranks; ++rank) {
    Values expected(9, value(9, 0));
    expected[7] = value(1, 4 + rank);
    expected[2] = value(2, 4 + rank);
    expected[3] = value(2, 5 + rank);
    CHECK(results[static_cast<std::size_t>(rank)] == std::vector(2, expected));
  }
}

TEST_CASE("One rank's bad displacements are refused on every rank") {
  const auto check = [](const Ints& bad, const char* words) {
    for (const std::string& error : by_rank(ranks, [&](const ThreadTransport& transport) {
           AllToAll all_to_all{Uncompressed{}, transport};
           std::vector<float> output(6);
           const Ints counts(ranks, 2);
           const Ints good{0, 2, 4};
           return thrown_by([&] {
             all_to_all.exchange(ramp(0, 6), counts, good, output, counts,
                                 transport.rank() == 1 ? bad : good);
           });
         })) {
      CHECK_THAT(error, contains("InvalidArgument") && contains(words));
    }
  };
  check({0, 2, 5}, "from 5 on, but the output has 6");
  check({4, 0, 3}, "overlap");
  check({0, -2, 4}, "displacement for rank 1 is -2");
  check({0, 2}, "2 displacements");
}

}  // namespace qcomm::test
