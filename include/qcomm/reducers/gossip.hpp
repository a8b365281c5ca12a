#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// Whom a rank gossips to, in turn.
enum class Graph {
  ring,         ///< Its two neighbours.
  exponential,  ///< The ranks 1, 2, 4, ... places on. It mixes fastest.
  random,       ///< Its successors on three cycles through all ranks, drawn from the seed.
};

/// Averages models by push-sum, with no barrier: each call hands half of a rank's weight to a
/// neighbour, and takes in what has arrived. Ranks differ until `flush(model)`.
struct Gossip {
  static constexpr bool polls = true;

  Graph graph = Graph::exponential;
  std::uint64_t seed = 0;

  void validate() const {
    if (static_cast<std::size_t>(graph) < names.size()) return;
    throw InvalidArgument(detail::text("Gossip: graph is ", static_cast<int>(graph),
                                       "; use ring, exponential or random"));
  }

  [[nodiscard]] std::string describe() const {
    validate();
    return detail::text("Gossip(graph=", names[static_cast<std::size_t>(graph)], ", seed=", seed,
                        ")");
  }

 private:
  static constexpr std::array names{"ring", "exponential", "random"};
};

}  // namespace qcomm
