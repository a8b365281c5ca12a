#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <qcomm/core/options.hpp>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <typeinfo>
#include <utility>
#include <vector>

namespace qcomm::detail {

class TaskPool;

/// A call that works on a copy of the caller's values, or on buffers that it has borrowed.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  [[nodiscard]] virtual std::size_t bytes() const = 0;
  virtual Outcome execute(Driver* driver) = 0;
  /// Writes the result to the caller's buffers. Nothing else does, unless they are borrowed.
  virtual void deliver() = 0;

  /// Delivers the result, and hands it or the error to a callback.
  void finish(const Completion& callback) noexcept {
    try {
      if (!error) deliver();
    } catch (...) {
      error = std::current_exception();
    }
    is_in_callback = true;
    callback(error ? Outcome{} : outcome, error);
    is_in_callback = false;
  }

  Outcome outcome;
  std::exception_ptr error;
  bool borrows = false;
  Completion completion;  ///< If it is set, the worker finishes the task with it.
  std::atomic<bool> is_queued = false;
  std::shared_ptr<Task> next;  ///< In the worker's queue.
  std::weak_ptr<TaskPool> pool;
  std::size_t size = 0;  ///< That of the largest buffers that it has served.
};

/// Keeps finished tasks for their memory. Blocking calls share one task of each type. A started
/// call only gets a task of about its own size, so small calls cannot tie up large copies. Such
/// tasks are dropped while all together have more than twice the size that has ever been in use at
/// once.
class TaskPool {
 public:
  using Make = FunctionRef<std::shared_ptr<Task>()>;

  /// The task of this type for blocking calls.
  std::shared_ptr<Task> for_blocking(const std::type_info& type, Make make) {
    for (const std::shared_ptr<Task>& task : blocking_) {
      if (const Task& held = *task; typeid(held) == type) return task;
    }
    return blocking_.emplace_back(make());
  }

  /// Takes out a free task of this type that suits `size`, or else a new one.
  std::shared_ptr<Task> take(const std::type_info& type, std::size_t size, Make make) {
    const std::scoped_lock lock{mutex_};
    std::shared_ptr<Task> task;
    if (const auto found = find_free(type, size); found != free_.end()) {
      task = std::move(*found);
      free_.erase(found);
      free_size_ -= task->size;
    } else {
      free_.reserve(all_.capacity() + 1);  // So that `put_back` cannot fail.
      task = all_.emplace_back(make());
    }
    grow(*task, size);
    return task;
  }

  /// Frees a task, which may still be queued.
  void put_back(std::shared_ptr<Task> task) noexcept {
    const std::scoped_lock lock{mutex_};
    free_size_ += task->size;
    const auto place = first_above(task->size);
    free_.insert(place, std::move(task));
  }

  [[nodiscard]] std::size_t bytes() const {
    const std::scoped_lock lock{mutex_};
    std::size_t total = 0;
    for (const Tasks* const tasks : {&blocking_, &all_}) {
      for (const std::shared_ptr<Task>& task : *tasks) total += task->bytes();
    }
    return total;
  }

 private:
  using Tasks = std::vector<std::shared_ptr<Task>>;

  Tasks::iterator first_above(std::size_t size) {
    return std::partition_point(free_.begin(), free_.end(),
                                [size](const auto& task) { return task->size <= size; });
  }

  Tasks::iterator find_free(const std::type_info& type, std::size_t size) {
    const auto is_usable = [&](const Task& task) {
      return !task.is_queued && typeid(task) == type;
    };
    // The best is the smallest that is large enough. Of equal ones, the last is the quickest to
    // remove.
    const auto large_enough = first_above(size - 1);
    auto found = large_enough;
    if (found != free_.end() && is_usable(**(first_above((*found)->size) - 1)))
      found = first_above((*found)->size) - 1;
    while (found != free_.end() && !is_usable(**found)) ++found;
    if (found != free_.end() && (*found)->size <= 2 * size) return found;
    for (found = large_enough; found != free_.begin();) {
      if (is_usable(**--found)) return 2 * (*found)->size < size ? free_.end() : found;
    }
    return free_.end();
  }

  void grow(Task& task, std::size_t size) {
    if (size > task.size) all_size_ += size - std::exchange(task.size, size);
    most_in_use_ = std::max(most_in_use_, all_size_ - free_size_);
    while (all_size_ > 2 * most_in_use_) {
      const std::shared_ptr<Task> dropped = std::move(free_.back());
      free_.pop_back();
      free_size_ -= dropped->size;
      all_size_ -= dropped->size;
      all_.erase(std::find(all_.begin(), all_.end(), dropped));
    }
  }

  mutable std::mutex mutex_;  // A request may be destroyed on any thread.
  Tasks blocking_;
  Tasks all_;   // Of started calls.
  Tasks free_;  // Sorted by size.
  std::size_t all_size_ = 0;
  std::size_t free_size_ = 0;
  std::size_t most_in_use_ = 0;
};

}  // namespace qcomm::detail
