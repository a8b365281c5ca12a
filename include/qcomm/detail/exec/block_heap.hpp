#pragma once

#include <algorithm>
#include <cstddef>
#include <forward_list>
#include <functional>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Hands out blocks of a Kokkos memory space, which may come back in any order. It keeps its
/// memory, and grows by an eighth at a time.
template <class Memory>
class BlockHeap {
  using Block = std::span<std::byte>;

 public:
  static constexpr std::size_t alignment = 64;

  /// The first gap that fits, in the oldest slab. So a round of requests that repeats an earlier
  /// one gets the same places.
  Block take(std::size_t bytes) {
    if (bytes == 0) return {};
    bytes = round_up(bytes, alignment);
    // There is at most one gap for each block and slab, so `put_back` never allocates.
    if (free_.capacity() < blocks_ + slabs_.size() + 2)
      free_.reserve(2 * (blocks_ + slabs_.size() + 2));
    auto gap =
        std::ranges::find_if(free_, [&](const Gap& each) { return each.bytes.size() >= bytes; });
    if (gap == free_.end()) gap = grow(bytes);
    const Block block = gap->bytes.first(bytes);
    gap->bytes = gap->bytes.subspan(bytes);
    if (gap->bytes.empty()) free_.erase(gap);
    ++blocks_;
    used_ += bytes;
    return block;
  }

  void put_back(Block block) noexcept {
    if (block.empty()) return;
    --blocks_;
    used_ -= block.size();
    const auto slab = std::ranges::find_if(slabs_, [&](Block each) {
      return !std::less{}(block.data(), each.data()) &&
             std::less{}(block.data(), each.data() + each.size());
    });
    const Gap own{static_cast<std::size_t>(slab - slabs_.begin()), block};
    const auto place = [](const Gap& each) { return std::pair{each.slab, each.bytes.data()}; };
    const auto gap = free_.insert(std::ranges::upper_bound(free_, place(own), {}, place), own);
    const auto join = [&](auto first) {
      if (first + 1 == free_.end()) return;
      const Block bytes = first->bytes;
      if (place(first[1]) != std::pair{first->slab, bytes.data() + bytes.size()}) return;
      first->bytes = {bytes.data(), bytes.size() + first[1].bytes.size()};
      free_.erase(first + 1);
    };
    join(gap);
    if (gap != free_.begin()) join(gap - 1);
  }

  [[nodiscard]] std::size_t used() const { return used_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Gap {
    std::size_t slab;
    Block bytes;
  };

  auto grow(std::size_t bytes) {
    bytes = round_up(std::max(2 * bytes, size_ / 8), alignment);
    std::forward_list<Scratch<Memory>> slab;
    slabs_.emplace_back(slab.emplace_front("qcomm::stored").reserve(bytes), bytes);
    memory_.splice_after(memory_.before_begin(), slab);
    size_ += bytes;
    return free_.insert(free_.end(), Gap{slabs_.size() - 1, slabs_.back()});
  }

  std::forward_list<Scratch<Memory>> memory_;
  std::vector<Block> slabs_;  // From the oldest.
  std::vector<Gap> free_;     // By slab, and then by address.
  std::size_t blocks_ = 0;
  std::size_t used_ = 0;
  std::size_t size_ = 0;
};

}  // namespace qcomm::detail
