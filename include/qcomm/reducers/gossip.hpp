#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm {

/// The ranks to which a rank sends under `Gossip`, one after another.
enum class Graph {
  ring,         ///< Its two neighbours.
  exponential,  ///< The ranks 1, 2, 4, ... after it. This converges fastest.
  random,       ///< Its successors on three cycles through all ranks, drawn from the seed.
};

/// A reducer for `Allreduce` that averages models by the push-sum algorithm, with no barrier. Each
/// call sends half of a rank's weight to a neighbour, and adds what has arrived. The ranks' results
/// differ until they call `flush(model)`.
struct Gossip {
  static constexpr bool polls = true;  ///< It needs a `PollingTransport`.

  Graph graph = Graph::exponential;  ///< Chooses each rank's neighbours.
  std::uint64_t seed = 0;            ///< Seeds `Graph::random`.

  /// Throws `InvalidArgument` if `graph` is not one of the enumerators.
  void validate() const {
    if (static_cast<std::size_t>(graph) < names.size()) return;
    throw InvalidArgument(detail::text("Gossip: graph is ", static_cast<int>(graph),
                                       "; use ring, exponential or random"));
  }

  /// Returns its name and settings. It throws what `validate` throws.
  [[nodiscard]] std::string describe() const {
    validate();
    return detail::text("Gossip(graph=", names[static_cast<std::size_t>(graph)], ", seed=", seed,
                        ")");
  }

 private:
  static constexpr std::array names{"ring", "exponential", "random"};
};

}  // namespace qcomm
