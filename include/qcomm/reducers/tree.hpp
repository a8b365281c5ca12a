#pragma once

#include <bit>
#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// Binomial trees, ceil(log2 ranks) additions deep. A small buffer takes one tree, for the fewest
/// messages. A large one takes a tree for each rank, which is recursive halving and doubling and
/// moves as few bytes as a ring, for any number of ranks.
struct Tree {
  std::size_t halving_from = 16384;  ///< The count of values from which a buffer is large.

  [[nodiscard]] std::string describe() const {
    return detail::text("Tree(halving_from=", halving_from, ")");
  }

  [[nodiscard]] int shards(int ranks, std::size_t count) const {
    return count >= halving_from ? ranks : 1;
  }

  /// Clears the lowest bit of the distance from the owner. Distance by exclusive or pairs the
  /// ranks, which halves their peers, but it needs a power of two.
  [[nodiscard]] int parent(Shard shard, int rank) const {
    const bool paired = std::has_single_bit(static_cast<unsigned>(shard.ranks));
    const int distance =
        paired ? rank ^ shard.index : (rank - shard.index + shard.ranks) % shard.ranks;
    const int closer = distance & (distance - 1);
    return paired ? closer ^ shard.index : (closer + shard.index) % shard.ranks;
  }
};

}  // namespace qcomm
