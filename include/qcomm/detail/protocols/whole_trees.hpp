#pragma once

#include <cstddef>
#include <qcomm/detail/protocols/attachments.hpp>
#include <qcomm/detail/protocols/shard_tree.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// Every rank's merge in some of a plan's trees, for a rank that has all inputs and works out the
/// result by itself. Each merge writes to a slot of its own, and reads consecutive slots.
class WholeTrees {
 public:
  struct Step {
    int rank = 0;
    int contributors = 1;
    std::size_t slot = 0;
    std::size_t first_slot = 0;  ///< Of its sources.
    std::size_t source_count = 0;
  };

  /// How many shards an attachment can fill, if each takes at least 128 floats.
  static int most_shards(int ranks) { return static_cast<int>(attachment_room(ranks) / 512 + 1); }

  /// Returns the number by which the other members know the tree.
  __attribute__((cold)) std::size_t add(const ShardTree& tree) {
    const std::size_t start = steps_.size();
    const std::span<const int> order = tree.upwards();
    PodVector<std::size_t> slots(order.size());  // By rank.
    for (const int rank : order) {
      for (const Source& source : tree[rank].sources) {
        slots[static_cast<std::size_t>(source.rank)] = sources_.size() - start;
        sources_.push_back(source);
      }
    }
    slots[static_cast<std::size_t>(tree.owner())] = order.size() - 1;
    sources_.push_back({});  // For the owner's slot, so that both lists have one length.
    for (std::size_t first_slot = 0; const int rank : order) {
      const ShardTree::Node& node = tree[rank];
      steps_.push_back({rank, node.contributors, slots[static_cast<std::size_t>(rank)], first_slot,
                        node.sources.size()});
      first_slot += node.sources.size();
    }
    return start;
  }

  /// One step for each rank. A step comes after those of its sources, so the owner's is the last.
  [[nodiscard]] std::span<const Step> steps(std::size_t tree, int ranks) const {
    return {steps_.data() + tree, static_cast<std::size_t>(ranks)};
  }

  [[nodiscard]] std::span<const Source> sources(std::size_t tree, const Step& step) const {
    return {sources_.data() + tree + step.first_slot, step.source_count};
  }

 private:
  PodVector<Step> steps_;
  PodVector<Source> sources_;
};

}  // namespace qcomm::detail
