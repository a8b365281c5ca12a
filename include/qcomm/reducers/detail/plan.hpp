#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/reducers/detail/shard_tree.hpp>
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
};

/// One rank's part in a reducer's schedule. It depends on nothing but the trees.
struct Plan {
  int rank = 0;
  std::vector<Route> routes;  ///< By shard.
  std::vector<Source> sources;
  std::vector<std::size_t> source_stages;
  std::size_t stages = 0;  ///< Over all ranks.
  int depth = 0;           ///< Of additions, over all ranks.

  template <Reducer R>
  Plan(const R& reducer, int own_rank, int ranks, int shards) : rank{own_rank} {
    if (shards < 1) {
      throw InvalidArgument(text(reducer.describe(), ": shards is ", shards, "; use 1 or more"));
    }
    for (int index = 0; index < shards; ++index) add(ShardTree{reducer, {index, shards, ranks}});
  }

  [[nodiscard]] bool owns(const Route& route) const { return route.owner == rank; }

 private:
  void add(const ShardTree& tree) {
    const ShardTree::Node& node = tree[rank];
    const auto sealed_at = static_cast<std::size_t>(tree[tree.owner()].height);
    Route route{.parent = node.parent,
                .owner = tree.owner(),
                .contributors = node.contributors,
                .first_source = sources.size(),
                .source_count = node.sources.size(),
                .first_arrival = static_cast<std::size_t>(node.height),
                .up = static_cast<std::size_t>(node.height),
                .down = sealed_at + static_cast<std::size_t>(tree.hops_from_owner(rank))};
    for (const Source& source : node.sources) {
      sources.push_back(source);
      source_stages.push_back(static_cast<std::size_t>(tree[source.rank].height));
      route.first_arrival = std::min(route.first_arrival, source_stages.back());
    }
    routes.push_back(route);
    stages = std::max(stages, 2 * sealed_at + 1);
    depth = std::max(depth, tree[tree.owner()].depth);
  }
};

}  // namespace qcomm::detail
