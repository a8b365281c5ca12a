#pragma once

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm {

/// Every rank sends each shard straight to its owner, who sends the result to all. No partial sum
/// is encoded, so the error does not grow with the number of ranks; the number of peers does.
struct ScatterReduce {
  [[nodiscard]] std::string describe() const { return "ScatterReduce"; }
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }
  [[nodiscard]] int parent(Shard shard, int /*rank*/) const { return shard.index; }
};

}  // namespace qcomm
