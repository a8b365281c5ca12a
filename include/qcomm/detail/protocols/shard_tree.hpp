#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/error.hpp>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// A reducer's tree for one shard, checked, with what follows from its shape.
class ShardTree {
 public:
  struct Node {
    int parent = 0;
    int contributors = 1;
    int height = 0;             ///< Hops from the furthest leaf.
    int depth = 0;              ///< Additions from the furthest input.
    int hops = 0;               ///< From the owner.
    PodVector<Source> sources;  ///< In the order of addition.
  };

  template <class R>
  ShardTree(const R& reducer, Shard shard) : nodes_(static_cast<std::size_t>(shard.ranks)) {
    for (int rank = 0; rank < shard.ranks; ++rank) at(rank).parent = reducer.parent(shard, rank);
    if (!link() || !measure()) {
      throw InvalidArgument(text(reducer.describe(), ": the parents of shard ", shard.index,
                                 " do not form one tree over ranks 0 to ", shard.ranks - 1));
    }
  }

  [[nodiscard]] int owner() const { return owner_; }
  [[nodiscard]] const Node& operator[](int rank) const {
    return nodes_[static_cast<std::size_t>(rank)];
  }

  /// All ranks, each after its sources.
  [[nodiscard]] std::span<const int> upwards() const { return order_; }

  /// The sources of a node in their order of addition, if each node stood for the rank that
  /// `rank_of` gives. It also returns the depth of their sum. It always adds the two shallowest
  /// operands, as in Huffman coding, which gives the least depth. Ties go to the lower rank.
  __attribute__((cold)) int order_additions(int node, FunctionRef<int(int)> rank_of,
                                            PodVector<Source>& ordered) const {
    struct Term {
      int depth;
      int rank;
      int source;
    };
    const auto is_later = [](Term a, Term b) {
      return a.depth != b.depth ? a.depth > b.depth : a.rank > b.rank;
    };
    const PodVector<Source>& sources = (*this)[node].sources;
    ordered.clear();
    if (sources.empty()) return 0;
    PodVector<Term> heap;
    heap.push_back({0, -1, Source::own});
    for (const Source& source : sources) {
      const int index = static_cast<int>(heap.size()) - 1;
      heap.push_back({(*this)[source.rank].depth, rank_of(source.rank), index});
      std::push_heap(heap.begin(), heap.end(), is_later);
    }
    const auto take = [&] {
      std::pop_heap(heap.begin(), heap.end(), is_later);
      const auto shallowest = heap.back();
      heap.pop_back();
      return shallowest;
    };
    PodVector<int> position(sources.size());
    while (heap.size() > 1) {
      Term kept = take();
      Term added = take();
      const int depth = added.depth + 1;
      if (added.rank < kept.rank) std::swap(kept, added);
      position[static_cast<std::size_t>(added.source)] = static_cast<int>(ordered.size());
      ordered.push_back(sources[static_cast<std::size_t>(added.source)]).into = kept.source;
      heap.push_back({depth, kept.rank, kept.source});
      std::push_heap(heap.begin(), heap.end(), is_later);
    }
    for (Source& source : ordered) {
      if (source.into != Source::own) source.into = position[static_cast<std::size_t>(source.into)];
    }
    return heap.front().depth;
  }

 private:
  Node& at(int rank) { return nodes_[static_cast<std::size_t>(rank)]; }

  bool link() {
    const auto ranks = static_cast<int>(nodes_.size());
    for (int rank = 0; rank < ranks; ++rank) {
      const int parent = at(rank).parent;
      if (parent < 0 || parent >= ranks) return false;
      if (parent == rank) {
        owner_ = rank;
      } else {
        at(parent).sources.push_back({.rank = rank});
      }
    }
    return owner_ >= 0;
  }

  /// Visits children before parents. False if the owner does not reach every rank.
  __attribute__((cold)) bool measure() {
    order_.push_back(owner_);
    for (std::size_t i = 0; i < order_.size(); ++i) {
      const Node& node = at(order_[i]);
      for (const Source& source : node.sources) {
        at(source.rank).hops = node.hops + 1;
        order_.push_back(source.rank);
      }
    }
    std::reverse(order_.begin(), order_.end());
    PodVector<Source> ordered;
    for (const int rank : order_) {
      Node& node = at(rank);
      for (Source& source : node.sources) {
        source.contributors = at(source.rank).contributors;
        node.contributors += source.contributors;
        node.height = std::max(node.height, at(source.rank).height + 1);
      }
      node.depth = order_additions(rank, [](int same) { return same; }, ordered);
      std::copy(ordered.begin(), ordered.end(), node.sources.begin());
    }
    return order_.size() == nodes_.size();
  }

  std::vector<Node> nodes_;
  PodVector<int> order_;
  int owner_ = -1;
};

}  // namespace qcomm::detail
