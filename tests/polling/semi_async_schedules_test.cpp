// SemiAsync under seeded schedules of slow ranks and faults.

#include <algorithm>
#include <cmath>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

constexpr std::size_t most_calls = 12;

struct Schedule {
  explicit Schedule(std::uint64_t seed) : dice{seed} {
    faults.capacity = dice.one_of<std::size_t>({4, 64});
    faults.packet_bytes = 576;
    const int kind = dice.below(4);
    for (int rank = 0; rank < ranks; ++rank) {
      const bool is_slow = kind == 0   ? rank == 0
                           : kind == 1 ? rank != ranks / 2
                                       : dice.below(3) == 0;
      steps.push_back(is_slow ? dice.one_of({0.03, 0.2}) : 0.01);
      calls.push_back(most_calls - static_cast<std::size_t>(dice.one_of({0, 0, 0, 5, 11})));
    }
    if (kind == 2) settings.quorum = 1 + dice.below(ranks);
    if (kind == 3) settings.backups = dice.below(ranks);
  }

  /// Now and then a step is far slower than the rank's others.
  void compute(SimulatedTransport& net, double share = 1) {
    net.sleep(share * steps[static_cast<std::size_t>(net.rank())] *
              (dice.below(12) == 0 ? 8 : 0.9 + dice.up_to(0.2)));
  }

  Dice dice;
  int ranks = dice.one_of({1, 2, 3, 4, 6});
  Faults faults = dice.faults(ranks);
  SemiAsync settings{
      .staleness = dice.one_of({0, 1, 3, 8}), .decay = 0.5, .least_quorum = dice.below(2)};
  std::vector<double> steps;
  std::vector<std::size_t> calls;
  bool catches_up = dice.below(4) != 0;
};

struct Replica {
  std::vector<std::vector<float>> results;
  std::vector<std::size_t> had;  ///< How many results it had at each call.
};

/// Every call has a place of its own in the buffer, so the results show its round and its weight.
std::vector<Replica> run(Schedule& schedule, std::size_t count) {
  return by_simulated_rank(schedule.ranks, schedule.faults, [&](SimulatedTransport& net) {
    const auto rank = static_cast<std::size_t>(net.rank());
    Allreduce allreduce{Uncompressed{}, schedule.settings, net};
    Replica replica;
    std::vector<float> x;
    const auto apply = [&](const Outcome& /*outcome*/ = {}) { replica.results.push_back(x); };
    for (std::size_t call = 0; call < schedule.calls[rank]; ++call) {
      schedule.compute(net, 0.5);
      if (rank % 2 == 0) allreduce.progress(0.5);
      schedule.compute(net, 0.5);
      x.assign(count, 0);
      x[(rank * most_calls + call) * 7] = 1;
      replica.had.push_back(replica.results.size());
      apply(allreduce.sum(x));
      while (schedule.catches_up && allreduce.catch_up(x)) apply();
    }
    rank % 2 == 0 ? allreduce.flush() : allreduce.flush(x, apply);
    while (allreduce.catch_up(x)) apply();
    allreduce.close();
    return replica;
  });
}

std::string flaw_in(std::uint64_t seed, int& late, int& dropped) {
  Schedule schedule{seed};
  const std::vector<Replica> replicas = run(schedule, 600);
  const auto& results = replicas[0].results;
  for (std::size_t rank = 0; rank < replicas.size(); ++rank) {
    if (replicas[rank].results != results) return "replicas differ";
    for (std::size_t call = 0; call < schedule.calls[rank]; ++call) {
      int times = 0;
      for (std::size_t round = 0; round < results.size(); ++round) {
        const float weight = results[round][(rank * most_calls + call) * 7];
        if (weight == 0) continue;
        const int staleness = static_cast<int>(round) - static_cast<int>(replicas[rank].had[call]);
        if (staleness < 0 || staleness > schedule.settings.staleness) return "too stale";
        if (weight != std::ldexp(1.0F, -staleness)) return "the wrong weight";
        if (staleness != 0 && schedule.settings.backups != 0) return "a late backup";
        late += staleness != 0 ? 1 : 0;
        ++times;
      }
      if (times > 1) return "counted twice";
      if (times == 0 && schedule.settings.backups == 0) return "lost";
      dropped += 1 - times;
    }
  }
  return "";
}

TEST_CASE("Each contribution counts once, within the bound, and replicas end equal") {
  int late = 0;
  int dropped = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const std::string flaw = flaw_in(seed, late, dropped);
    CAPTURE(flaw);
    REQUIRE(flaw.empty());
  }
  CHECK(late > 1000);
  CHECK(dropped > 100);
}

TEST_CASE("Each micro-batch counts once, whoever computes it and however often") {
  std::size_t repeated = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Schedule schedule{seed};
    schedule.settings.quorum = schedule.settings.backups = 0;
    const auto batches = schedule.dice.one_of<std::size_t>({1, 4, 16});
    std::size_t computed = 0;
    const auto results =
        by_simulated_rank(schedule.ranks, schedule.faults, [&](SimulatedTransport& net) {
          Allreduce allreduce{Uncompressed{}, schedule.settings, net};
          std::vector<std::vector<float>> got;
          std::vector<float> x(20 * batches);
          while (got.size() < schedule.calls[static_cast<std::size_t>(net.rank())]) {
            allreduce.mean_of(x, batches, [&](std::size_t batch) {
              schedule.compute(net, 0.25);
              std::ranges::fill(x, 0.0F);
              x[20 * batch] = static_cast<float>(batches * (got.size() + 1));
              ++computed;
            });
            got.push_back(x);
          }
          allreduce.flush(x, [&](const Outcome& /*outcome*/) { got.push_back(x); });
          return got;
        });
    std::vector expected(std::ranges::max(schedule.calls), std::vector<float>(20 * batches));
    for (std::size_t i = 0; i < expected.size() * batches; ++i) {
      const std::size_t round = i / batches;
      expected[round][20 * (i % batches)] = static_cast<float>(round + 1);
    }
    REQUIRE(std::ranges::count(results, expected) == schedule.ranks);
    repeated += computed - expected.size() * batches;
  }
  CHECK(repeated > 500);
}

}  // namespace
}  // namespace qcomm::test
