#pragma once

#include <concepts>
#include <cstddef>
#include <string>

namespace qcomm {

/// One of the equal, contiguous parts into which a reducer cuts the buffer.
struct Shard {
  int index = 0;
  int shards = 1;
  int ranks = 1;
};

/// A pure schedule: a tree over the ranks for each shard. Contributions are merged on their way up
/// to the shard's owner, who seals the result; its bytes then go down the same tree unchanged.
/// So `ranks` lossy encodings feed each element, one from each rank.
///
/// `shards(ranks, count)` says into how many shards `count` values are cut. `parent(shard, rank)`
/// is whom `rank` sends to; the owner is its own parent. `describe()` names every setting.
template <class R>
concept Reducer = std::copy_constructible<R> && requires(const R& reducer, int n, Shard shard) {
  { reducer.describe() } -> std::convertible_to<std::string>;
  { reducer.shards(n, std::size_t{}) } -> std::convertible_to<int>;
  { reducer.parent(shard, n) } -> std::convertible_to<int>;
};

}  // namespace qcomm
