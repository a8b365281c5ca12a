#pragma once

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace custom {

/// A reducer: rank s owns shard s, and the others lie below it as in a binary heap.
struct Heap {
  [[nodiscard]] std::string describe() const { return "Heap"; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }

  [[nodiscard]] int parent(qcomm::Shard shard, int rank) const {
    const int place = (rank - shard.index + shard.ranks) % shard.ranks;
    return place == 0 ? rank : ((place - 1) / 2 + shard.index) % shard.ranks;
  }
};

}  // namespace custom
