#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/core/reducer.hpp>
#include <string>

namespace qcomm {

/// Every rank sends each shard straight to its owner, who sends the result to all. No partial sum
/// is encoded, so the error does not grow with the number of ranks; the number of peers does.
struct ScatterReduce {
  /// Returns its name.
  [[nodiscard]] std::string describe() const { return "ScatterReduce"; }
  /// Returns the number of shards, which is one for each rank.
  [[nodiscard]] int shards(int ranks, std::size_t /*count*/) const { return ranks; }
  /// Returns the shard's owner, to which every rank sends. Rank s owns shard s.
  [[nodiscard]] int parent(Shard shard, int /*rank*/) const { return shard.index; }
};

namespace detail {

template <>
struct Symmetry<ScatterReduce> : CyclicSymmetry<ScatterReduce> {};

}  // namespace detail
}  // namespace qcomm
