#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm {

/// Each shard goes round the ranks to its owner, and its result goes back the other way. A rank
/// has two peers, but partial sums are encoded again at every hop.
struct Ring {
  [[nodiscard]] std::string describe() const { return "Ring"; }  ///< Returns its name.
  /// Returns the number of shards, which is one for each rank.
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }

  /// Returns the next rank in the ring, or `rank` itself if it owns the shard.
  [[nodiscard]] int parent(Shard shard, int rank) const {
    return rank == shard.index ? rank : (rank + 1) % shard.ranks;
  }
};

namespace detail {

template <>
struct Symmetry<Ring> : CyclicSymmetry<Ring> {};

}  // namespace detail
}  // namespace qcomm
