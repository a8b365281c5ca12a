#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/shard_tree.hpp>
#include <qcomm/detail/protocols/whole_trees.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <string>
#include <vector>

namespace qcomm::detail {

/// One rank's part in one shard. A message that is sent at one step can be used at the next.
struct Route {
  int parent = 0;
  int owner = 0;
  int contributors = 1;
  std::size_t first_source = 0;  ///< In `Plan::sources`. They also get the sealed message.
  std::size_t source_count = 0;
  std::size_t first_arrival = 0;      ///< The step at which the earliest source sends.
  std::size_t up = 0;                 ///< The step at which this rank merges and sends.
  std::size_t down = 0;               ///< The step at which it has the sealed message.
  bool merges = true;                 ///< Whether it encodes.
  std::size_t inputs = 0;             ///< How many of its sources, from the first, send to it.
  bool spreads = true;                ///< Whether the sealed message comes back down.
  std::size_t whole_tree = SIZE_MAX;  ///< Where its tree begins in `Plan::trees`, if it is there.
};

/// One thing that a rank does with each chunk of a shard.
struct Move {
  enum class Kind { merge, expect_source, expect_result, store };

  Kind kind = Kind::merge;
  std::size_t step = 0;  ///< For a message that is expected, the step at which it is sent.
  std::size_t shard = 0;
  std::size_t source = 0;  ///< Among those of the route.
};

/// Which halves of a reducer's trees a collective uses.
enum class Flow { up_and_down, up, down };

/// Refers to a reducer's schedule, without its type.
struct ScheduleView {
  FunctionRef<std::string()> describe;
  FunctionRef<int(Shard, int)> parent;
  FunctionRef<int(Shard)> model;  ///< These three are its `Symmetry`.
  FunctionRef<int(Shard, int, int)> counterpart;
  bool is_symmetric;
};

/// One rank's part in a reducer's schedule. It depends on nothing but the trees.
struct Plan {
  int rank = 0;
  PodVector<Route> routes;  ///< By shard.
  PodVector<Source> sources;
  PodVector<std::size_t> source_steps;
  PodVector<Move> moves;  ///< All that the routes say, by step and then by shard.
  WholeTrees trees;       ///< Those that a small call needs.
  std::size_t steps = 1;  ///< The number of steps, which is the same on all ranks.
  int depth = 0;          ///< The longest chain of additions, over all ranks.

  explicit Plan(int own_rank) : rank{own_rank} {}

  template <Schedule R>
  Plan(const R& reducer, int own_rank, int ranks, int shards, Flow flow = Flow::up_and_down)
      : rank{own_rank} {
    if (shards < 1) {
      throw InvalidArgument(text(reducer.describe(), ": shards is ", shards, "; use 1 or more"));
    }
    add_trees({[&] { return reducer.describe(); },
               [&](Shard shard, int of) { return reducer.parent(shard, of); },
               [&](Shard shard) { return Symmetry<R>::model(reducer, shard); },
               [&](Shard from, int to, int of) {
                 return Symmetry<R>::counterpart(reducer, from, to, of);
               },
               Symmetry<R>::is_known},
              {0, shards, ranks}, flow);
  }

  [[nodiscard]] bool owns(const Route& route) const { return route.owner == rank; }

  /// Adds the trees from that of `first` on, and lists the moves. For P ranks and as many shards
  /// that takes P log P steps if the schedule's symmetry is known, and else P times as many. It is
  /// a template so that `qcomm::compiled` can hold it.
  template <class Tree = ShardTree>
  __attribute__((cold)) void add_trees(const ScheduleView& schedule, Shard first, Flow flow);

  /// Adds the route of the tree's node `own`. `rank_of` gives the rank for which a node stands.
  __attribute__((cold)) void add(const ShardTree& tree, int own, FunctionRef<int(int)> rank_of,
                                 Flow flow) {
    const ShardTree::Node& node = tree[own];
    const bool up = flow != Flow::down;
    const auto height = static_cast<std::size_t>(tree[tree.owner()].height);
    const std::size_t merged_at = up ? static_cast<std::size_t>(node.height) : 0;
    Route route{.parent = rank_of(node.parent),
                .owner = rank_of(tree.owner()),
                .contributors = up ? node.contributors : 1,
                .first_source = sources.size(),
                .source_count = node.sources.size(),
                .first_arrival = merged_at,
                .up = merged_at,
                .down = (up ? height : 0) + static_cast<std::size_t>(node.hops),
                .merges = up || tree.owner() == own,
                .inputs = up ? node.sources.size() : 0,
                .spreads = flow != Flow::up};
    PodVector<Source> ordered;
    tree.order_additions(own, rank_of, ordered);
    for (const Source& source : ordered) {
      sources.push_back(source).rank = rank_of(source.rank);
      source_steps.push_back(static_cast<std::size_t>(tree[source.rank].height));
      route.first_arrival = std::min(route.first_arrival, source_steps.back());
    }
    routes.push_back(route);
    steps = std::max(steps, (flow == Flow::up_and_down ? 2 * height : height) + 1);
    if (up) depth = std::max(depth, tree[tree.owner()].depth);
  }

  /// Call it once all routes are there.
  __attribute__((cold)) void list_moves() {
    PodVector<std::size_t> starts(steps + 1);  // A counting sort.
    each_move([&](const Move& move) { ++starts[move.step + 1]; });
    for (std::size_t step = 0; step < steps; ++step) starts[step + 1] += starts[step];
    moves.resize(starts.back());
    each_move([&](const Move& move) { moves[starts[move.step]++] = move; });
  }

 private:
  void each_move(FunctionRef<void(const Move&)> visit) const {
    for (std::size_t shard = 0; shard < routes.size(); ++shard) {
      const Route& route = routes[shard];
      if (route.merges) visit({Move::Kind::merge, route.up, shard});
      for (std::size_t s = 0; s < route.inputs; ++s)
        visit({Move::Kind::expect_source, source_steps[route.first_source + s], shard, s});
      if (owns(route) || !route.spreads) continue;
      visit({Move::Kind::expect_result, route.down - 1, shard});
      visit({Move::Kind::store, route.down, shard});
    }
  }
};

template <class Tree>
void Plan::add_trees(const ScheduleView& schedule, Shard first, Flow flow) {
  std::vector<Tree> models;
  PodVector<int> indices;  // Of the models' shards.
  for (Shard shard = first; shard.index != shard.shards; ++shard.index) {
    const Shard model{schedule.model(shard), shard.shards, shard.ranks};
    if (!schedule.is_symmetric) {
      models.clear();
      indices.clear();
    }
    const auto found = static_cast<std::size_t>(
        std::find(indices.begin(), indices.end(), model.index) - indices.begin());
    if (found == models.size()) {
      models.emplace_back(schedule, model);
      indices.push_back(model.index);
    }
    add(
        models[found], schedule.counterpart(shard, model.index, rank),
        [&](int node) { return schedule.counterpart(model, shard.index, node); }, flow);
    const bool may_be_small =
        flow == Flow::up ? owns(routes.back()) : shard.index < WholeTrees::most_shards(shard.ranks);
    if (flow != Flow::down && may_be_small)
      routes.back().whole_tree = trees.add(Tree{schedule, shard});
  }
  list_moves();
}

/// A tree for each rank, which that rank owns.
template <Schedule R>
Plan plan_by_owner(const R& reducer, int rank, int ranks, Flow flow) {
  Plan plan{reducer, rank, ranks, ranks, flow};
  PodVector<bool> taken(plan.routes.size());
  for (const Route& route : plan.routes) {
    if (taken[static_cast<std::size_t>(route.owner)]) {
      throw InvalidArgument(text(reducer.describe(), ": rank ", route.owner, " owns two of ", ranks,
                                 " shards; this collective needs one for each rank"));
    }
    taken[static_cast<std::size_t>(route.owner)] = true;
  }
  return plan;
}

/// The plan of a broadcast: the downward half of a tree that `root` owns.
template <Schedule R>
Plan plan_from_root(const R& reducer, int rank, int ranks, int root) {
  for (int step = 0; step < ranks; ++step) {
    const ShardTree tree{reducer, {(root + step) % ranks, ranks, ranks}};
    if (tree.owner() != root) continue;
    Plan plan{rank};
    plan.add(tree, rank, [](int same) { return same; }, Flow::down);
    plan.list_moves();
    return plan;
  }
  throw InvalidArgument(text(reducer.describe(), ": rank ", root, " owns no shard"));
}

/// The plan of an all-to-all. For each distance d, a rank sends to rank + d and receives from rank
/// - d, so that the ranks do not all send to the same peer first.
inline Plan plan_pairwise(int rank, int ranks) {
  Plan plan{rank};
  plan.steps = 2;
  for (int distance = 1; distance < ranks; ++distance) {
    const int to = (rank + distance) % ranks;
    const int from = (rank - distance + ranks) % ranks;
    plan.routes.push_back({.parent = to, .owner = to, .spreads = false});
    plan.routes.push_back({.parent = from, .owner = from, .down = 1, .merges = false});
  }
  plan.list_moves();
  return plan;
}

}  // namespace qcomm::detail
