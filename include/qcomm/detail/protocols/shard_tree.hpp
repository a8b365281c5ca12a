#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/error.hpp>
#include <qcomm/core/reducer.hpp>
#include <qcomm/detail/util/text.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// A reducer's tree for one shard, checked, with what follows from its shape.
class ShardTree {
 public:
  struct Node {
    int parent = 0;
    int contributors = 1;
    int height = 0;  ///< Hops from the furthest leaf.
    int depth = 0;   ///< Additions from the furthest input.
    std::vector<Source> sources;
  };

  template <Schedule R>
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

  [[nodiscard]] int hops_from_owner(int rank) const {
    int hops = 0;
    for (; rank != owner_; rank = (*this)[rank].parent) ++hops;
    return hops;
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
  bool measure() {
    std::vector<int> order{owner_};
    for (std::size_t i = 0; i < order.size(); ++i) {
      for (const Source& source : at(order[i]).sources) order.push_back(source.rank);
    }
    std::reverse(order.begin(), order.end());
    for (const int rank : order) {
      Node& node = at(rank);
      for (Source& source : node.sources) {
        source.contributors = at(source.rank).contributors;
        node.contributors += source.contributors;
        node.height = std::max(node.height, at(source.rank).height + 1);
      }
      if (!node.sources.empty()) order_additions(node);
    }
    return order.size() == nodes_.size();
  }

  /// Always adds the two shallowest operands, as in Huffman coding, which gives the least depth.
  void order_additions(Node& node) {
    std::vector<std::pair<int, int>> heap{{0, Source::own}};  // Depth, and index of the source.
    for (const Source& source : node.sources) {
      heap.emplace_back(at(source.rank).depth, static_cast<int>(heap.size()) - 1);
    }
    std::make_heap(heap.begin(), heap.end(), std::greater{});
    const auto take = [&heap] {
      std::pop_heap(heap.begin(), heap.end(), std::greater{});
      const auto shallowest = heap.back();
      heap.pop_back();
      return shallowest;
    };
    std::vector<Source> ordered;
    std::vector<int> position(node.sources.size());
    while (heap.size() > 1) {
      const auto a = take();
      const auto b = take();
      const auto added = static_cast<std::size_t>(std::max(a.second, b.second));
      position[added] = static_cast<int>(ordered.size());
      ordered.push_back(node.sources[added]);
      ordered.back().into = std::min(a.second, b.second);
      heap.emplace_back(b.first + 1, ordered.back().into);
      std::push_heap(heap.begin(), heap.end(), std::greater{});
    }
    for (Source& source : ordered) {
      if (source.into != Source::own) source.into = position[static_cast<std::size_t>(source.into)];
    }
    node.sources = std::move(ordered);
    node.depth = heap.front().first;
  }

  std::vector<Node> nodes_;
  int owner_ = -1;
};

}  // namespace qcomm::detail
