#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <qcomm/detail/exec/warp_lanes.hpp>
#include <random>
#include <stdexcept>
#include <utility>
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
      return std::ranges::max(replay_->gather(index_, value));
    }

    template <class T>
    [[nodiscard]] T sum(T value) const {
      const auto all = replay_->gather(index_, value);
      return std::accumulate(all.begin(), all.end(), T{0});
    }

    template <class T>
    [[nodiscard]] T from_partner(const T& own, int distance) const {
      return replay_->gather(index_, own)[static_cast<std::size_t>(index_ ^ distance)];
    }

   private:
    WarpReplay* replay_;
    int index_;
  };

  /// Calls `body(lane)` for the lanes in the given order.
  template <class Body>
  void run(const std::vector<int>& lanes, const Body& body) {
    operands_.clear();
    resolved_ = 0;
    wrote_ = false;
    for (;;) {
      waiting_ = 0;
      for (const int lane : lanes) {
        next_ = 0;
        lane_waits_ = false;
        body(Lane{*this, lane});
      }
      if (waiting_ == 0) return;
      if (waiting_ != lanes.size())
        throw std::logic_error{"only some lanes reach a warp operation"};
      if (wrote_) throw std::logic_error{"a write before a warp operation cannot be replayed"};
      resolved_ = operands_.size();
    }
  }

 private:
  /// All lanes' operands of the next operation. Until that is resolved, the others are zero.
  template <class T>
  std::array<T, detail::subwarp_size> gather(int lane, const T& operand) {
    std::array<T, detail::subwarp_size> all{};
    const auto own = static_cast<std::size_t>(lane);
    if (next_ < resolved_) {
      std::memcpy(all.data(), &operands_[std::exchange(next_, next_ + sizeof all)], sizeof all);
      return all;
    }
    if (!std::exchange(lane_waits_, true)) {
      operands_.resize(resolved_ + sizeof all);
      std::memcpy(&operands_[resolved_ + own * sizeof(T)], &operand, sizeof(T));
      ++waiting_;
    }
    all[own] = operand;
    return all;
  }

  std::vector<std::byte> operands_;
  std::size_t resolved_ = 0;  // These two are places among them.
  std::size_t next_ = 0;
  std::size_t waiting_ = 0;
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
