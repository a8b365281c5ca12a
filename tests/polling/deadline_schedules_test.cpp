// Deadline under thousands of seeded schedules of faults.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/inputs.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

struct Result {
  std::vector<float> values;
  Outcome outcome;
};

struct Schedule {
  explicit Schedule(std::uint64_t seed) : dice{seed} {}

  Dice dice;
  int ranks = dice.one_of({2, 3, 4, 4, 6});
  Faults faults = dice.faults(ranks);
  Deadline deadline{.limit = dice.below(4) == 0
                                 ? std::nullopt
                                 : std::optional{std::chrono::duration<double>{0.02}},
                    .strict = dice.below(2) == 0,
                    .warm_up = 2,
                    .group_size = ranks % 2 == 0 ? dice.one_of({0, 2}) : 0};
  std::size_t count = dice.one_of<std::size_t>({0, 1, 700, 2100, 9000});
  bool repairs = deadline.strict && dice.below(2) == 0;
};

/// Rank r holds 2^r times a number that names the call. So a mean shows who is in it, and a value
/// of another call fits no set of ranks.
float input(int rank, int call) { return std::ldexp(static_cast<float>(1009 + 2 * call), rank); }

/// How many ranks' inputs of this call make the value; 0 if none do.
int ranks_in(float value, int ranks, int call) {
  for (unsigned set = 1; set < 1U << ranks; ++set) {
    const int members = std::popcount(set);
    const float mean = input(0, call) * static_cast<float>(set) / static_cast<float>(members);
    if (std::abs(value - mean) <= 1e-6F * mean) return members;
  }
  return 0;
}

/// Returns what is wrong, and adds up what was lost.
std::string flaw_in(std::uint64_t seed, double& lost) {
  Schedule schedule{seed};
  constexpr int calls = 4;
  std::string flaw;
  const auto results =
      by_simulated_rank(schedule.ranks, schedule.faults, [&](SimulatedTransport& net) {
        Allreduce allreduce{Uncompressed{}, schedule.deadline, net};
        std::vector<Result> seen;
        for (int call = 0; call < calls; ++call) {
          net.sleep(schedule.dice.up_to(0.01));
          std::vector<float> values(schedule.count, input(net.rank(), call));
          Outcome outcome = allreduce.mean(values);
          if (schedule.repairs) outcome = allreduce.repair(values);
          if (schedule.dice.below(schedule.ranks * 8) == 0) net.sleep(0.05);
          if (call == 1 && seed % 3 == 0) allreduce.flush();
          seen.push_back({values, outcome});
        }
        if (allreduce.stats().scratch_bytes > 40 * schedule.count + 800'000)
          flaw = "too much memory";
        const PacketCounts packets = allreduce.stats().packets;
        if (packets.truncated + packets.out_of_range != 0)
          flaw = "a sound packet was taken for bad";
        allreduce.close();
        return seen;
      });
  for (const std::vector<Result>& seen : results) {
    for (int call = 0; call < calls; ++call) {
      const auto& [values, outcome] = seen[static_cast<std::size_t>(call)];
      const Result& first = results[0][static_cast<std::size_t>(call)];
      for (std::size_t i = 0; i < values.size(); i += 128) {
        if (ranks_in(values[i], schedule.ranks, call) == 0) return "a value of no set of ranks";
      }
      lost += outcome.lost;
      if (schedule.deadline.strict && !schedule.repairs) continue;
      if (!same_bits(values, first.values)) return "ranks differ";
      if (outcome.lost != first.outcome.lost || outcome.skip != first.outcome.skip ||
          outcome.contributors != first.outcome.contributors) {
        return "outcomes differ";
      }
    }
  }
  return flaw;
}

TEST_CASE("No schedule hangs a Deadline, mixes its calls or parts its replicas") {
  double lost = 0;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    INFO("seed " << seed);
    const std::string flaw = flaw_in(seed, lost);
    CAPTURE(flaw);
    REQUIRE(flaw.empty());
  }
  CHECK(lost > 1000);  // The faults did bite.
}

TEST_CASE("A schedule is the same every time") {
  double first = 0;
  double second = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) flaw_in(seed, first);
  for (std::uint64_t seed = 0; seed < 20; ++seed) flaw_in(seed, second);
  CHECK(first > 0);
  CHECK(first == second);
}

}  // namespace
}  // namespace qcomm::test
