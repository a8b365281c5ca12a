#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/testing/simulation.hpp>
#include <vector>

namespace qcomm::test {

using testing::Faults;
using testing::simulate;
using testing::SimulatedTransport;

/// The choices of one seeded schedule.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_{seed} {}

  int below(int limit) {
    return static_cast<int>(random_.bits(draws_++) % static_cast<unsigned>(limit));
  }
  double up_to(double limit) { return limit * random_.uniform(draws_++); }

  template <class X>
  X one_of(std::initializer_list<X> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  /// Any mix of all faults.
  Faults faults(int ranks) {
    Faults made{.seed = random_.bits(draws_++),
                .loss = one_of({0.0, 0.01, 0.05, 0.3}),
                .burst = one_of({1.0, 5.0}),
                .duplication = one_of({0.0, 0.2}),
                .delay = one_of({1e-5, 2e-3}),
                .jitter = one_of({0.0, 1e-4, 8e-3}),
                .capacity = one_of<std::size_t>({16, 256}),
                .datagrams = below(4) != 0};
    for (int left = below(3); left > 0; --left) {
      made.pauses.push_back({below(ranks), up_to(0.1), up_to(0.3)});
    }
    return made;
  }

 private:
  Random random_;
  std::uint64_t draws_ = 0;
};

/// What `body(transport)` returns on each simulated rank.
template <class Body>
auto by_simulated_rank(int ranks, const Faults& faults, const Body& body) {
  std::vector<std::invoke_result_t<Body, SimulatedTransport&>> results(
      static_cast<std::size_t>(ranks));
  simulate(ranks, faults, [&](SimulatedTransport& transport) {
    results[static_cast<std::size_t>(transport.rank())] = body(transport);
  });
  return results;
}

}  // namespace qcomm::test
