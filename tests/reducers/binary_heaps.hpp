#pragma once

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm::test {

/// A user's reducer, unlike any that is built in: binary heaps, and more shards than ranks.
struct BinaryHeaps {
  [[nodiscard]] std::string describe() const { return "BinaryHeaps"; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks + 2; }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    const int place = (rank + shard.index) % shard.ranks;
    const int above = place == 0 ? 0 : (place - 1) / 2;
    return (above + shard.ranks - shard.index % shard.ranks) % shard.ranks;
  }
};

}  // namespace qcomm::test
