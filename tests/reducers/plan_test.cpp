// Reducers as pure schedules: no thread, no transport and no value.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/plan.hpp>
#include <qcomm/reducers/hierarchical.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <set>
#include <span>
#include <vector>

#include "reducers/binary_heaps.hpp"
#include "support/any_reducer.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using detail::Plan;
using detail::Route;

constexpr std::size_t large = std::size_t{1} << 24;
const Tree single_tree{.halving_from = SIZE_MAX};

int ceil_log2(int ranks) {
  int levels = 0;
  while ((1 << levels) < ranks) ++levels;
  return levels;
}

Plan plan_of(const AnyReducer& reducer, int rank, int ranks) {
  return {reducer, rank, ranks, reducer.shards(ranks, large)};
}

std::span<const Source> sources_of(const Plan& plan, const Route& route) {
  return std::span{plan.sources}.subspan(route.first_source, route.source_count);
}

int count_peers(const Plan& plan) {
  std::set<int> peers;
  for (const Route& route : plan.routes) peers.insert(route.parent);
  for (const Source& source : plan.sources) peers.insert(source.rank);
  peers.erase(plan.rank);
  return static_cast<int>(peers.size());
}

/// The shards that a rank sends: its own sums up, and sealed ones down.
int count_sends(const Plan& plan) {
  int sends = static_cast<int>(plan.sources.size());
  for (const Route& route : plan.routes) sends += plan.owns(route) ? 0 : 1;
  return sends;
}

/// A partial sum, as the ranks in it and the additions behind it.
struct Operand {
  std::vector<int> ranks;
  int depth = 0;
};

/// Follows all ranks' plans for one shard, and checks that both ends of each message agree.
// NOLINTNEXTLINE(misc-no-recursion)
Operand evaluate(const std::vector<Plan>& plans, std::size_t shard, int rank) {
  const Plan& plan = plans[static_cast<std::size_t>(rank)];
  const Route& route = plan.routes[shard];
  const std::span<const Source> sources = sources_of(plan, route);
  std::vector<Operand> operands;
  for (std::size_t s = 0; s < sources.size(); ++s) {
    const Route& theirs = plans.at(static_cast<std::size_t>(sources[s].rank)).routes[shard];
    const bool ends_agree = theirs.parent == rank && theirs.owner == route.owner &&
                            theirs.contributors == sources[s].contributors &&
                            theirs.up == plan.source_steps[route.first_source + s];
    const bool in_time = route.first_arrival <= theirs.up && theirs.up < route.up &&
                         theirs.down == route.down + 1 && theirs.down < plan.steps;
    if (!ends_agree || !in_time)
      FAIL("shard " << shard << ", " << sources[s].rank << " to " << rank);
    operands.push_back(evaluate(plans, shard, sources[s].rank));
  }
  Operand own{{rank}};
  for (std::size_t s = 0; s < sources.size(); ++s) {
    const int index = sources[s].into;
    Operand& into = index == Source::own ? own : operands.at(static_cast<std::size_t>(index));
    into.ranks.insert(into.ranks.end(), operands[s].ranks.begin(), operands[s].ranks.end());
    into.depth = std::max(into.depth, operands[s].depth) + 1;
  }
  if (static_cast<int>(own.ranks.size()) != route.contributors) FAIL("weight of rank " << rank);
  return own;
}

/// Checks that each shard holds each rank once, and returns the depth that all ranks declare.
int check_schedule(const AnyReducer& reducer, int ranks) {
  CAPTURE(reducer.describe());
  std::vector<Plan> plans;
  std::vector<int> everyone;
  for (int rank = 0; rank < ranks; ++rank) {
    plans.push_back(plan_of(reducer, rank, ranks));
    everyone.push_back(rank);
  }
  int depth = 0;
  for (std::size_t shard = 0; shard < plans[0].routes.size(); ++shard) {
    Operand result = evaluate(plans, shard, plans[0].routes[shard].owner);
    std::sort(result.ranks.begin(), result.ranks.end());
    REQUIRE(result.ranks == everyone);
    depth = std::max(depth, result.depth);
  }
  for (const Plan& plan : plans) {
    REQUIRE(plan.depth == depth);
    REQUIRE(plan.steps == plans[0].steps);
  }
  return depth;
}

void check_peers_and_load(int rank, int ranks) {
  CAPTURE(rank, ranks);
  const Plan scatter = plan_of(ScatterReduce{}, rank, ranks);
  const Plan ring = plan_of(Ring{}, rank, ranks);
  const Plan halving = plan_of(Tree{}, rank, ranks);
  const Plan single = plan_of(single_tree, rank, ranks);
  const int levels = ceil_log2(ranks);

  CHECK(count_peers(scatter) == ranks - 1);
  CHECK(count_peers(ring) == std::min(2, ranks - 1));
  CHECK(count_peers(halving) <= (ranks == 1 << levels ? levels : 2 * levels));
  CHECK(count_peers(single) <= levels);
  CHECK(count_sends(single) <= levels);
  CHECK(ring.depth == ranks - 1);
  for (const Plan* plan : {&scatter, &halving, &single}) CHECK(plan->depth == levels);
  for (const Plan* plan : {&scatter, &ring, &halving}) {
    CHECK(count_sends(*plan) == 2 * (ranks - 1));  // The least that an allreduce can send.
    const auto owned = [plan](const Route& route) { return plan->owns(route); };
    CHECK(std::count_if(plan->routes.begin(), plan->routes.end(), owned) == 1);
  }
}

/// All that a plan says, as numbers.
std::vector<std::size_t> numbers_of(const Plan& plan) {
  std::vector<std::size_t> all{plan.steps, static_cast<std::size_t>(plan.depth)};
  const auto add = [&all](auto... numbers) {
    (all.push_back(static_cast<std::size_t>(numbers)), ...);
  };
  for (const Route& r : plan.routes) {
    add(r.parent, r.owner, r.contributors, r.source_count, r.first_arrival, r.up, r.down, r.merges,
        r.inputs);
  }
  for (const Source& source : plan.sources) add(source.rank, source.contributors, source.into);
  for (const std::size_t step : plan.source_steps) add(step);
  return all;
}

/// `AnyReducer` hides the symmetry, so that every tree is built.
template <class R>
void check_symmetry(const R& schedule, int ranks) {
  static_assert(detail::Symmetry<R>::is_known && !detail::Symmetry<AnyReducer>::is_known);
  CAPTURE(schedule.describe(), ranks);
  for (const detail::Flow flow : {detail::Flow::up_and_down, detail::Flow::down}) {
    for (int rank = 0; rank < ranks; ++rank) {
      REQUIRE(numbers_of({schedule, rank, ranks, ranks, flow}) ==
              numbers_of({AnyReducer{schedule}, rank, ranks, ranks, flow}));
    }
  }
}

}  // namespace

TEST_CASE("A plan that follows from a few trees is the one that all trees give") {
  const std::array hosts{7, 3, 7, 9, 3, 7, 1, 9, 7, 4, 4, 3, 8, 8, 7, 2, 4, 1, 5, 7};
  for (int ranks = 1; ranks <= std::ssize(hosts); ++ranks) {
    check_symmetry(ScatterReduce{}, ranks);
    check_symmetry(Ring{}, ranks);
    check_symmetry(Tree{}, ranks);
    check_symmetry(Hierarchical<>{.group_size = 3}.place(ranks, {}), ranks);
    const auto own_hosts = std::span{hosts}.first(static_cast<std::size_t>(ranks));
    check_symmetry(Hierarchical<>{}.place(ranks, own_hosts), ranks);
  }
}

TEST_CASE("A plan for 65,536 ranks needs only a few trees") {
  constexpr int ranks = 1 << 16;  // All of them would have four billion nodes.
  CHECK(count_sends({ScatterReduce{}, 5, ranks, ranks}) == 2 * (ranks - 1));
  CHECK(Plan{Ring{}, 5, ranks, ranks}.depth == ranks - 1);
  CHECK(count_peers({Tree{}, 5, ranks, ranks}) == 16);
  const auto grouped = Hierarchical<>{.group_size = 256}.place(ranks, {});
  CHECK(count_peers({grouped, 5, ranks, ranks}) == 2 * 255);
}

TEST_CASE("Each shard adds each rank once, at the least depth that its tree allows") {
  const int ranks = GENERATE(range(1, 34));
  CAPTURE(ranks);
  CHECK(check_schedule(ScatterReduce{}, ranks) == ceil_log2(ranks));
  CHECK(check_schedule(Tree{}, ranks) == ceil_log2(ranks));
  CHECK(check_schedule(single_tree, ranks) == ceil_log2(ranks));
  CHECK(check_schedule(Ring{}, ranks) == ranks - 1);
  CHECK(check_schedule(BinaryHeaps{}, ranks) <= 2 * ceil_log2(ranks));
}

TEST_CASE("Every rank has the promised peers and an equal load") {
  for (int ranks = 1; ranks <= 33; ++ranks) {
    for (int rank = 0; rank < ranks; ++rank) check_peers_and_load(rank, ranks);
  }
}

TEST_CASE("Plans hold at a thousand ranks") {
  check_peers_and_load(0, 1024);
  check_peers_and_load(1023, 1024);
  check_peers_and_load(613, 1000);
  CHECK(check_schedule(single_tree, 1024) == 10);
}

TEST_CASE("Tree halves and doubles from its threshold up") {
  const Tree tree{.halving_from = 100};
  CHECK(tree.shards(6, 99) == 1);
  CHECK(tree.shards(6, 100) == 6);
}

}  // namespace qcomm::test
