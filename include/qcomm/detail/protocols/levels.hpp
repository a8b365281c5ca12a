#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// A grouped schedule as two plans, for two codecs. In the inner one each group's members send to
/// its leader for the shard. In the outer one the leaders send to the owner, and the result goes
/// back through them to all.
struct Levels {
  Plan inner;
  Plan outer;
  int groups = 0;
  int members = 0;  ///< Of this rank's group.
  int most_members = 0;

  template <Schedule S>
  Levels(const S& schedule, int rank, int ranks) : inner{rank}, outer{rank} {
    std::map<int, PodVector<int>> by_group;
    for (int r = 0; r < ranks; ++r) by_group[schedule.group(r)].push_back(r);
    const PodVector<int>& own = by_group[schedule.group(rank)];
    groups = static_cast<int>(by_group.size());
    members = static_cast<int>(own.size());
    PodVector<int> firsts;                                    // Of each group.
    PodVector<int> numbers(static_cast<std::size_t>(ranks));  // Of each rank's group.
    PodVector<int> places(numbers.size());                    // Of each rank in its group.
    for (const auto& [group, all] : by_group) {
      most_members = std::max(most_members, static_cast<int>(all.size()));
      for (int place = 0; const int member : all) {
        numbers[static_cast<std::size_t>(member)] = static_cast<int>(firsts.size());
        places[static_cast<std::size_t>(member)] = place++;
      }
      firsts.push_back(all.front());
    }
    const auto at = [](const PodVector<int>& list, int i) {
      return list[static_cast<std::size_t>(i)];
    };
    const ShardTree within{ScatterReduce{}, {0, members, members}};
    const ShardTree across{ScatterReduce{}, {0, groups, groups}};
    for (int index = 0; index < ranks; ++index) {
      const Shard shard{index, ranks, ranks};
      const auto leader_of = [&](int r) {
        const int parent = schedule.parent(shard, r);
        return schedule.group(parent) == schedule.group(r) ? parent : r;
      };
      const int leader = leader_of(rank);
      const int owner = schedule.parent(shard, leader);
      add_star(
          inner, within, at(places, rank), at(places, leader),
          [&](int place) { return at(own, place); }, Flow::up);
      if (leader != rank) {
        outer.routes.push_back(
            {.parent = leader, .owner = owner, .down = leader == owner ? 2U : 3U, .merges = false});
        continue;
      }
      add_star(
          outer, across, at(numbers, rank), at(numbers, owner),
          [&](int number) { return leader_of(at(firsts, number)); }, Flow::up_and_down);
      pass_on_to(own);
    }
    outer.steps = 4;
    inner.list_moves();
    outer.list_moves();
  }

  [[nodiscard]] Call inner_call(Call call) const {
    call.ranks = members;
    call.depth = inner.depth;
    return call;
  }

  [[nodiscard]] Call outer_call(Call call) const {
    call.ranks = groups;
    call.depth = depth_over(groups);
    return call;
  }

  static constexpr std::size_t grain = 128;  ///< Parts begin at its multiples.

  /// Both plans must cut at the same places, whatever their codecs' units.
  static void cut(std::size_t count, std::span<Part> parts) {
    const auto start = [&](std::size_t shard) {
      return std::min(part_begin(divide_up(count, grain), parts.size(), shard) * grain, count);
    };
    for (std::size_t s = 0; s < parts.size(); ++s) {
      parts[s] = {start(s + 1) - start(s), start(s), start(s), static_cast<int>(s)};
    }
  }

  /// The depth of the tree of additions in which one rank adds `terms` operands.
  static int depth_over(int terms) {
    int depth = 0;
    while (1 << depth < terms) ++depth;
    return depth;
  }

 private:
  /// Adds the route of `ScatterReduce` among some ranks, which `rank_at` lists. `own` and `owner`
  /// are places in that list, and `star` is the tree for its first place.
  static void add_star(Plan& plan, const ShardTree& star, int own, int owner,
                       FunctionRef<int(int)> rank_at, Flow flow) {
    const int size = star[0].contributors;
    plan.add(
        star, (own - owner + size) % size, [&](int node) { return (node + owner) % size; }, flow);
    Route& route = plan.routes.back();
    route.parent = route.owner = rank_at(owner);
    for (std::size_t s = route.first_source; s < plan.sources.size(); ++s) {
      plan.sources[s].rank = rank_at(plan.sources[s].rank);
    }
  }

  /// Has the latest outer route send its result to the other members of the group too.
  void pass_on_to(const PodVector<int>& group) {
    for (const int member : group) {
      if (member == outer.rank) continue;
      outer.sources.push_back({.rank = member});
      outer.source_steps.push_back(0);
      ++outer.routes.back().source_count;
    }
  }
};

/// Not inline, so that `qcomm::compiled` can hold it.
template <class S>
std::shared_ptr<const Levels> make_levels(const S& schedule, int rank, int ranks) {
  return std::make_shared<Levels>(schedule, rank, ranks);
}

}  // namespace qcomm::detail
