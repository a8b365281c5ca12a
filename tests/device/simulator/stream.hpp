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

class Stream;

/// A point in a stream, as an event's latest record marks it.
struct Event {
  std::weak_ptr<Stream> stream;
  std::size_t tasks = 0;  ///< How many lie before it.
};

/// Work that runs in order, and only when the host waits for it or asks whether it is done.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// Returns false while it waits for another device, and is then tried again.
  using Task = std::function<bool()>;

  void enqueue(std::string label, Task task);

  /// Runs tasks until one has to wait. True if none is left.
  bool advance() { return run_to(history_.size(), true); }

  /// A stream that `is_eager` then runs all that need not wait for another stream. So work that
  /// lacks a `wait` runs too early, while the other stream's has not run.
  Event record();

  /// Later tasks run after the event. The other stream runs no further than that needs.
  void wait(const Event& event);

  /// Like `lose_fence`, for a `wait`.
  void lose_wait(std::size_t number) { lost_wait_ = number; }

  bool is_eager = false;
  std::shared_ptr<Stream> owner;  ///< Itself, while only a plain pointer refers to it.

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
  /// True once so many tasks are done.
  bool run_to(std::size_t tasks, bool drives_others);

  std::shared_ptr<Arena> arena_ = Arena::of_this_thread();
  std::deque<Task> tasks_;
  std::vector<std::string> history_;
  std::size_t fences_ = 0;
  std::size_t waits_ = 0;
  std::optional<std::size_t> lost_fence_;
  std::optional<std::size_t> lost_wait_;
  bool is_running_ = false;
  bool drives_others_ = false;
};

inline void Stream::enqueue(std::string label, Task task) {
  history_.push_back(std::move(label));
  tasks_.push_back(std::move(task));
}

inline bool Stream::run_to(std::size_t tasks, bool drives_others) {
  const auto is_there = [&] { return history_.size() - tasks_.size() >= tasks; };
  if (is_there() || is_running_) return is_there();
  const Arena::Access access{*arena_};
  const std::unique_ptr<bool, void (*)(bool*)> running{&(is_running_ = true),
                                                       [](bool* flag) { *flag = false; }};
  drives_others_ = drives_others;
  while (!is_there() && tasks_.front()()) tasks_.pop_front();
  return is_there();
}

inline Event Stream::record() {
  if (is_eager) run_to(history_.size(), false);
  return {weak_from_this(), history_.size()};
}

inline void Stream::wait(const Event& event) {
  if (waits_++ == lost_wait_) return;
  enqueue("wait", [this, event] {
    const std::shared_ptr<Stream> other = event.stream.lock();
    if (!other) return true;
    if (drives_others_) return other->run_to(event.tasks, true);
    return other->history_.size() - other->tasks_.size() >= event.tasks;
  });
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
