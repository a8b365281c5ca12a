#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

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

  /// Returns its name and settings.
  [[nodiscard]] std::string describe() const {
    return detail::text("Tree(halving_from=", halving_from, ")");
  }

  /// Returns the number of shards: one for each rank if the buffer is large, and otherwise one.
  [[nodiscard]] int shards(int ranks, std::size_t count) const {
    return count >= halving_from ? ranks : 1;
  }

  /// Returns the parent of `rank` in the binomial tree whose root is the shard's owner. If the
  /// number of ranks is a power of two, ranks are paired by exclusive or, which halves their peers.
  [[nodiscard]] int parent(Shard shard, int rank) const {
    const bool paired = std::has_single_bit(static_cast<unsigned>(shard.ranks));
    const int distance =
        paired ? rank ^ shard.index : (rank - shard.index + shard.ranks) % shard.ranks;
    const int closer = distance & (distance - 1);
    return paired ? closer ^ shard.index : (closer + shard.index) % shard.ranks;
  }
};

namespace detail {

template <>
struct Symmetry<Tree> : CyclicSymmetry<Tree> {
  static int counterpart(const Tree& tree, Shard from, int to, int rank) {
    return std::has_single_bit(static_cast<unsigned>(from.ranks))
               ? rank ^ from.index ^ to
               : CyclicSymmetry::counterpart(tree, from, to, rank);
  }
};

}  // namespace detail
}  // namespace qcomm
