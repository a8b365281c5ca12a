#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace qcomm {

/// One of the equal, contiguous parts into which a reducer cuts the buffer.
struct Shard {
  int index = 0;
  int shards = 1;
  int ranks = 1;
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

/// A schedule as above, or settings that make one in `place(ranks, hosts)`. `hosts` is equal for
/// ranks on one host, or empty if the transport does not know.
///
/// It may have a compressor `within`, if its schedule has `group(rank)`, and for each of P shards
/// adds each group on one member, who sends to the owner. `Allreduce` then reduces the groups with
/// that compressor, and their results with its own.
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
