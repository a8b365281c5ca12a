#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <qcomm/detail/exec/warp_lanes.hpp>
#include <random>
#include <stdexcept>
#include <vector>

namespace qcomm::test::simulator {

/// Runs the lanes of a subwarp one after another, each with its own variables, as a GPU would give
/// them. A lane that reaches a warp operation leaves its operand and runs on with its writes off.
/// When all have, the operation is resolved and the lanes start again, knowing one result more.
/// That is exact if no lane writes before its last warp operation, which is checked.
class WarpReplay {
 public:
  class Lane {
   public:
    Lane(WarpReplay& replay, int index) : replay_{&replay}, index_{index} {}

    [[nodiscard]] int lane() const { return index_; }

    [[nodiscard]] bool may_write() const {
      replay_->wrote_ = replay_->wrote_ || !replay_->lane_waits_;
      return !replay_->lane_waits_;
    }

    template <class T>
    [[nodiscard]] T max(T value) const {
      return static_cast<T>(replay_->reduce(static_cast<std::uint64_t>(value), true));
    }

    template <class T>
    [[nodiscard]] T sum(T value) const {
      return static_cast<T>(replay_->reduce(static_cast<std::uint64_t>(value), false));
    }

   private:
    WarpReplay* replay_;
    int index_;
  };

  /// Calls `body(lane)` for the lanes in the given order.
  template <class Body>
  void run(const std::vector<int>& lanes, const Body& body) {
    results_.clear();
    wrote_ = false;
    for (;;) {
      waiting_ = 0;
      partial_ = 0;
      for (const int lane : lanes) {
        next_result_ = 0;
        lane_waits_ = false;
        body(Lane{*this, lane});
      }
      if (waiting_ == 0) return;
      if (waiting_ != lanes.size())
        throw std::logic_error{"only some lanes reach a warp operation"};
      if (wrote_) throw std::logic_error{"a write before a warp operation cannot be replayed"};
      results_.push_back(partial_);
    }
  }

 private:
  /// Operands are magnitudes, so never negative.
  std::uint64_t reduce(std::uint64_t operand, bool is_max) {
    if (next_result_ < results_.size()) return results_[next_result_++];
    if (!lane_waits_) {
      partial_ = is_max ? std::max(partial_, operand) : partial_ + operand;
      lane_waits_ = true;
      ++waiting_;
    }
    return operand;
  }

  std::vector<std::uint64_t> results_;
  std::size_t next_result_ = 0;
  std::size_t waiting_ = 0;
  std::uint64_t partial_ = 0;
  bool lane_waits_ = false;
  bool wrote_ = false;
};

/// 0 to count - 1, in an order that differs from call to call and is the same from run to run.
inline std::vector<int> shuffled(std::size_t count) {
  thread_local std::minstd_rand generator{1};
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

/// Runs the GPU form of a kernel, with its subwarps, across blocks too, and its lanes out of order.
template <class Kernel>
void run_grid(const detail::TileGrid<Kernel>& grid) {
  constexpr int subwarps = detail::TileGrid<Kernel>::threads_per_block / detail::subwarp_size;
  const std::vector<int> lanes = shuffled(detail::subwarp_size);
  WarpReplay replay;
  for (const int index : shuffled(grid.blocks() * subwarps)) {
    replay.run(lanes,
               [&](const WarpReplay::Lane& lane) { grid(static_cast<std::size_t>(index), lane); });
  }
}

}  // namespace qcomm::test::simulator
