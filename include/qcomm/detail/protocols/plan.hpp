#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/detail/protocols/shard_tree.hpp>
#include <vector>

namespace qcomm::detail {

/// One rank's part in one shard. A message that is sent at one stage can be used at the next.
struct Route {
  int parent = 0;
  int owner = 0;
  int contributors = 1;
  std::size_t first_source = 0;  ///< In `Plan::sources`. They also get the sealed message.
  std::size_t source_count = 0;
  std::size_t first_arrival = 0;  ///< The stage at which the earliest source sends.
  std::size_t up = 0;             ///< The stage at which this rank merges and sends.
  std::size_t down = 0;           ///< The stage at which it has the sealed message.
  bool merges = true;             ///< Whether it encodes.
  std::size_t inputs = 0;         ///< How many of its sources, from the first, send to it.
  bool spreads = true;            ///< Whether the sealed message comes back down.
};

/// Which halves of a reducer's trees a collective uses.
enum class Flow { up_and_down, up, down };

/// One rank's part in a reducer's schedule. It depends on nothing but the trees.
struct Plan {
  int rank = 0;
  std::vector<Route> routes;  ///< By shard.
  std::vector<Source> sources;
  std::vector<std::size_t> source_stages;
  std::size_t stages = 1;  ///< Over all ranks.
  int depth = 0;           ///< Of additions, over all ranks.

  explicit Plan(int own_rank) : rank{own_rank} {}

  template <Schedule R>
  Plan(const R& reducer, int own_rank, int ranks, int shards, Flow flow = Flow::up_and_down)
      : rank{own_rank} {
    if (shards < 1) {
      throw InvalidArgument(text(reducer.describe(), ": shards is ", shards, "; use 1 or more"));
    }
    for (int index = 0; index < shards; ++index)
      add(ShardTree{reducer, {index, shards, ranks}}, flow);
  }

  [[nodiscard]] bool owns(const Route& route) const { return route.owner == rank; }

  void add(const ShardTree& tree, Flow flow) {
    const ShardTree::Node& node = tree[rank];
    const bool up = flow != Flow::down;
    const auto height = static_cast<std::size_t>(tree[tree.owner()].height);
    const std::size_t merged_at = up ? static_cast<std::size_t>(node.height) : 0;
    Route route{.parent = node.parent,
                .owner = tree.owner(),
                .contributors = up ? node.contributors : 1,
                .first_source = sources.size(),
                .source_count = node.sources.size(),
                .first_arrival = merged_at,
                .up = merged_at,
                .down = (up ? height : 0) + static_cast<std::size_t>(tree.hops_from_owner(rank)),
                .merges = up || tree.owner() == rank,
                .inputs = up ? node.sources.size() : 0,
                .spreads = flow != Flow::up};
    for (const Source& source : node.sources) {
      sources.push_back(source);
      source_stages.push_back(static_cast<std::size_t>(tree[source.rank].height));
      route.first_arrival = std::min(route.first_arrival, source_stages.back());
    }
    routes.push_back(route);
    stages = std::max(stages, (flow == Flow::up_and_down ? 2 * height : height) + 1);
    if (up) depth = std::max(depth, tree[tree.owner()].depth);
  }
};

/// A tree for each rank, which that rank owns.
template <Schedule R>
Plan plan_by_owner(const R& reducer, int rank, int ranks, Flow flow) {
  Plan plan{reducer, rank, ranks, ranks, flow};
  std::vector<bool> taken(plan.routes.size());
  for (const Route& route : plan.routes) {
    if (taken[static_cast<std::size_t>(route.owner)]) {
      throw InvalidArgument(text(reducer.describe(), ": rank ", route.owner, " owns two of ", ranks,
                                 " shards; this collective needs one for each rank"));
    }
    taken[static_cast<std::size_t>(route.owner)] = true;
  }
  return plan;
}

/// The way down from `root`.
template <Schedule R>
Plan plan_from_root(const R& reducer, int rank, int ranks, int root) {
  for (int step = 0; step < ranks; ++step) {
    const ShardTree tree{reducer, {(root + step) % ranks, ranks, ranks}};
    if (tree.owner() != root) continue;
    Plan plan{rank};
    plan.add(tree, Flow::down);
    return plan;
  }
  throw InvalidArgument(text(reducer.describe(), ": rank ", root, " owns no shard"));
}

/// For each distance, a route to one peer and then a route from another, so that no rank is
/// everyone's first.
inline Plan plan_pairwise(int rank, int ranks) {
  Plan plan{rank};
  plan.stages = 2;
  for (int distance = 1; distance < ranks; ++distance) {
    const int to = (rank + distance) % ranks;
    const int from = (rank - distance + ranks) % ranks;
    plan.routes.push_back({.parent = to, .owner = to, .spreads = false});
    plan.routes.push_back({.parent = from, .owner = from, .down = 1, .merges = false});
  }
  return plan;
}

}  // namespace qcomm::detail
