#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "device/simulator/memory.hpp"

namespace qcomm::test::simulator {

/// Work that runs in order, and only when the host waits for it or asks whether it is done.
class Stream {
 public:
  /// Returns false while it waits for another device, and is then tried again.
  using Task = std::function<bool()>;

  void enqueue(std::string label, Task task);

  /// Runs tasks until one has to wait. True if none is left.
  bool advance();

  /// Runs everything, unless it is the fence that `lose_fence` named.
  void fence();

  /// Makes the library behave as if its fence of this number, counted from 0, had been removed.
  void lose_fence(std::size_t number) { lost_fence_ = number; }

  [[nodiscard]] Arena& arena() const { return *arena_; }
  [[nodiscard]] std::size_t pending() const { return tasks_.size(); }
  [[nodiscard]] std::size_t fences() const { return fences_; }

  /// The label of everything ever enqueued.
  [[nodiscard]] const std::vector<std::string>& history() const { return history_; }

 private:
  std::shared_ptr<Arena> arena_ = Arena::of_this_thread();
  std::deque<Task> tasks_;
  std::vector<std::string> history_;
  std::size_t fences_ = 0;
  std::optional<std::size_t> lost_fence_;
};

inline void Stream::enqueue(std::string label, Task task) {
  history_.push_back(std::move(label));
  tasks_.push_back(std::move(task));
}

inline bool Stream::advance() {
  if (tasks_.empty()) return true;
  const Arena::Access access{*arena_};
  while (!tasks_.empty() && tasks_.front()()) tasks_.pop_front();
  return tasks_.empty();
}

inline void Stream::fence() {
  if (fences_++ == lost_fence_) return;
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes{1};
  while (!advance()) {
    if (std::chrono::steady_clock::now() > limit) {
      throw std::logic_error{"simulated device: a fence with no timeout waits for another device"};
    }
    std::this_thread::yield();
  }
}

}  // namespace qcomm::test::simulator
