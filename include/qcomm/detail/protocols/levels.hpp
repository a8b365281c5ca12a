#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <span>
#include <utility>
#include <vector>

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
    std::map<int, std::vector<int>> by_group;
    for (int r = 0; r < ranks; ++r) by_group[schedule.group(r)].push_back(r);
    const std::vector<int>& own = by_group[schedule.group(rank)];
    groups = static_cast<int>(by_group.size());
    members = static_cast<int>(own.size());
    for (const auto& [group, all] : by_group) {
      most_members = std::max(most_members, static_cast<int>(all.size()));
    }
    for (int index = 0; index < ranks; ++index) {
      const Shard shard{index, ranks, ranks};
      const auto leader_of = [&](int r) {
        const int parent = schedule.parent(shard, r);
        return schedule.group(parent) == schedule.group(r) ? parent : r;
      };
      std::vector<int> leaders;
      leaders.reserve(by_group.size());
      for (const auto& [group, all] : by_group) leaders.push_back(leader_of(all.front()));
      const int leader = leader_of(rank);
      add_star(inner, own, leader, Flow::up);
      add_outer(leaders, schedule.parent(shard, leader), own, leader);
    }
    outer.stages = 4;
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

  /// Both plans must cut at the same places, whatever their codecs' units.
  static void cut(std::size_t count, std::span<Part> parts) {
    constexpr std::size_t grain = 128;
    const auto start = [&](std::size_t shard) {
      return std::min(part_begin(divide_up(count, grain), parts.size(), shard) * grain, count);
    };
    for (std::size_t s = 0; s < parts.size(); ++s) {
      parts[s] = {start(s + 1) - start(s), start(s), start(s), static_cast<int>(s)};
    }
  }

  /// Of the additions at one owner.
  static int depth_over(int terms) {
    int depth = 0;
    while (1 << depth < terms) ++depth;
    return depth;
  }

 private:
  /// Adds the route of `ScatterReduce` among some ranks.
  static void add_star(Plan& plan, const std::vector<int>& ranks, int owner, Flow flow) {
    const auto place = [&](int rank) {
      return static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
    };
    const auto named = [&](int index) { return ranks[static_cast<std::size_t>(index)]; };
    const auto size = static_cast<int>(ranks.size());
    const int own = std::exchange(plan.rank, place(plan.rank));
    plan.add(ShardTree{ScatterReduce{}, {place(owner), size, size}}, flow);
    plan.rank = own;
    Route& route = plan.routes.back();
    route.parent = route.owner = owner;
    for (std::size_t s = route.first_source; s < plan.sources.size(); ++s) {
      plan.sources[s].rank = named(plan.sources[s].rank);
    }
  }

  void add_outer(const std::vector<int>& leaders, int owner, const std::vector<int>& group,
                 int leader) {
    if (leader != outer.rank) {
      outer.routes.push_back(
          {.parent = leader, .owner = owner, .down = leader == owner ? 2U : 3U, .merges = false});
      return;
    }
    add_star(outer, leaders, owner, Flow::up_and_down);
    for (const int member : group) {
      if (member == leader) continue;
      outer.sources.push_back({.rank = member});
      outer.source_stages.push_back(0);
      ++outer.routes.back().source_count;
    }
  }
};

}  // namespace qcomm::detail
