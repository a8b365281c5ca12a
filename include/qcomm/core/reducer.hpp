#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace qcomm {

/// One of the equal, contiguous parts into which a reducer cuts the buffer.
struct Shard {
  int index = 0;   ///< Which shard this is, from 0.
  int shards = 1;  ///< The number of shards.
  int ranks = 1;   ///< The number of ranks.
};

namespace detail {

/// A pure schedule: a tree over the ranks for each shard. Contributions are merged on their way up
/// to the shard's owner, who seals the result; its bytes then go down the same tree unchanged.
/// So `ranks` lossy encodings feed each element, one from each rank.
///
/// `shards(ranks, count)` says into how many shards `count` values are cut. `parent(shard, rank)`
/// is whom `rank` sends to; the owner is its own parent. `describe()` names every setting.
template <class R>
concept Schedule = requires(const R& reducer, int n, Shard shard) {
  { reducer.describe() } -> std::convertible_to<std::string>;
  { reducer.shards(n, std::size_t{}) } -> std::convertible_to<int>;
  { reducer.parent(shard, n) } -> std::convertible_to<int>;
};

}  // namespace detail

/// Says along which tree of ranks each shard of a buffer is added. Contributions are added on their
/// way up to the root, which is called the shard's owner. The owner encodes the result, and those
/// bytes go down the same tree unchanged. These members must give the same answers on every rank:
/// - `describe()`: a text that names every setting.
/// - `shards(ranks, count)`: into how many shards a buffer of `count` values is cut.
/// - `parent(shard, rank)`: the rank to which `rank` sends that `Shard`. The owner is its own
///   parent.
///
/// In place of the last two, a reducer may have `place(ranks, hosts)`, which returns an object with
/// all three. `hosts` has a label for each rank, which is equal for ranks on one host, or is empty
/// if the transport does not know.
///
/// A reducer may also have a compressor `within`. Its schedule must then have `group(rank)` and a
/// shard for each rank, and add each group on one member, who sends to the owner. `Allreduce` then
/// reduces the groups with that compressor, and their results with its own.
template <class R>
concept Reducer = std::copy_constructible<R> && requires(const R& reducer) {
  { reducer.describe() } -> std::convertible_to<std::string>;
} && (detail::Schedule<R> || requires(const R& reducer, std::span<const int> hosts) {
                    { reducer.place(0, hosts) } -> detail::Schedule;
                  });

namespace detail {

/// Waits for some ranks only, on a `Port`. Each has an `Allreduce` of its own.
template <class R>
concept PollingReducer = requires { requires R::polls; };

/// Says which of a schedule's trees have the same shape, so that a rank need not build them all.
/// It goes by the exact type, since a class that derives from a reducer may change its trees.
template <class R>
struct Symmetry {
  static constexpr bool is_known = false;

  /// The shard whose tree stands for all trees with the shape of this one.
  static int model(const R& /*schedule*/, Shard shard) { return shard.index; }

  /// The rank whose place in the tree of shard `to` is that of `rank` in the tree of `from`.
  static int counterpart(const R& /*schedule*/, Shard /*from*/, int /*to*/, int rank) {
    return rank;
  }
};

/// The `Symmetry` of a schedule whose tree s is tree 0 with s added to every rank.
template <class R>
struct CyclicSymmetry {
  static constexpr bool is_known = true;

  static int model(const R& /*schedule*/, Shard /*shard*/) { return 0; }

  static int counterpart(const R& /*schedule*/, Shard from, int to, int rank) {
    return (rank - from.index + to + from.ranks) % from.ranks;
  }
};

template <class R>
auto place(const R& reducer, [[maybe_unused]] int ranks,
           [[maybe_unused]] std::span<const int> hosts) {
  if constexpr (requires { reducer.place(ranks, hosts); }) {
    return reducer.place(ranks, hosts);
  } else {
    return reducer;
  }
}

template <class R, class T>
auto place(const R& reducer, const T& transport) {
  if constexpr (requires { transport.hosts(); }) {
    return place(reducer, transport.size(), transport.hosts());
  } else {
    return place(reducer, transport.size(), {});
  }
}

template <class R>
using Placed = decltype(place(std::declval<const R&>(), 0, {}));

}  // namespace detail
}  // namespace qcomm
