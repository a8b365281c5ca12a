#pragma once

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm {

/// Each shard goes round the ranks to its owner, and its result goes back the other way. A rank
/// has two peers, but partial sums are encoded again at every hop.
struct Ring {
  [[nodiscard]] std::string describe() const { return "Ring"; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    return rank == shard.index ? rank : (rank + 1) % shard.ranks;
  }
};

}  // namespace qcomm
