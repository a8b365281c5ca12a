#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/reducers/gossip.hpp>
#include <utility>

namespace qcomm::detail {

/// The ranks that `rank` sends to. Every graph holds a cycle through all ranks.
inline PodVector<int> neighbours(const Gossip& gossip, int rank, int ranks) {
  PodVector<int> found;
  const auto add = [&](int peer) {
    if (peer != rank && std::find(found.begin(), found.end(), peer) == found.end())
      found.push_back(peer);
  };
  if (gossip.graph == Graph::ring) {
    add((rank + 1) % ranks);
    add((rank + ranks - 1) % ranks);
  } else if (gossip.graph == Graph::exponential) {
    for (int step = 1; step < ranks; step *= 2) add((rank + step) % ranks);
  } else {
    PodVector<int> cycle(static_cast<std::size_t>(ranks));
    std::iota(cycle.begin(), cycle.end(), 0);
    for (int turn = 0; turn < 3; ++turn) {
      const Random random = Random{gossip.seed}.fork(turn);
      for (std::size_t i = 1; i < cycle.size(); ++i)
        std::swap(cycle[i], cycle[random.bits(i) % (i + 1)]);
      const auto next = std::find(cycle.begin(), cycle.end(), rank) + 1;
      add(next == cycle.end() ? cycle.front() : *next);
    }
  }
  return found;
}

}  // namespace qcomm::detail
