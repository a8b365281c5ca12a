#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <qcomm/collectives/options.hpp>
#include <qcomm/detail/engine/driver.hpp>
#include <thread>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// A call that works on a copy of the caller's values.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  [[nodiscard]] virtual const void* kind() const = 0;
  [[nodiscard]] virtual std::size_t bytes() const = 0;
  virtual Outcome execute(Driver* driver) = 0;

  /// Writes the result to the caller's buffers. Nothing else does.
  virtual void deliver() = 0;

  Outcome outcome;
  std::exception_ptr error;
  std::atomic<bool> is_queued = false;
  std::atomic<bool> is_claimed = false;  ///< By a request.
};

/// Runs tasks in order on a thread of its own. If the transport must stay on the caller's thread,
/// the two take turns: the worker hands over each use of it, and so goes on only inside `serve`.
class Worker final : public Driver {
 public:
  explicit Worker(bool runs_freely) : runs_freely_{runs_freely} {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  void add(std::shared_ptr<Task> task) {
    {
      const std::scoped_lock lock{mutex_};
      queue_.push_back(std::move(task));
      queue_.back()->is_queued = true;
    }
    changed_.notify_all();
    progress();
  }

  [[nodiscard]] bool is_idle() const {
    const std::scoped_lock lock{mutex_};
    return queue_.empty();
  }

  /// Does what can be done without waiting for a peer.
  void progress() {
    if (!runs_freely_) serve(nullptr, &no_patience_);
  }

  /// Without a task, for all.
  void wait_for(const Task* task) {
    is_awaited_ = true;
    serve(task, nullptr);
    is_awaited_ = false;
  }

  /// Fails whatever would have to wait for a peer.
  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock{mutex_};
      is_stopping_ = true;
    }
    changed_.notify_all();
    serve(nullptr, &no_patience_);
    thread_.join();
  }

  bool perform(Errand errand) override {
    if (runs_freely_) {
      const bool done = errand(&nap_);
      adapt_naps();
      return done;
    }
    std::unique_lock lock{mutex_};
    errand_ = &errand;
    changed_.notify_all();
    changed_.wait(lock, [&] { return errand_ == nullptr; });
    if (errand_error_) std::rethrow_exception(std::exchange(errand_error_, nullptr));
    return errand_done_;
  }

 private:
  /// Runs errands until the task is over, or one of them has to wait and may not.
  void serve(const Task* task, const Patience* patience) {
    std::unique_lock lock{mutex_};
    const auto is_over = [&] { return task == nullptr ? queue_.empty() : !task->is_queued; };
    for (;;) {
      changed_.wait(
          lock, [&] { return errand_ != nullptr || (runs_freely_ ? is_over() : queue_.empty()); });
      if (is_over()) return;
      try {
        errand_done_ = (*errand_)(patience);
        if (!errand_done_ && !is_stopping_) return;
      } catch (...) {
        errand_error_ = std::current_exception();
      }
      errand_ = nullptr;
      changed_.notify_all();
    }
  }

  void work() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [&] { return !queue_.empty() || is_stopping_; });
      if (queue_.empty()) return;
      Task& task = *queue_.front();
      lock.unlock();
      try {
        task.outcome = task.execute(this);
      } catch (...) {
        task.error = std::current_exception();
      }
      lock.lock();
      task.is_queued = false;
      queue_.erase(queue_.begin());
      changed_.notify_all();
    }
  }

  /// Leaves the core to the program, unless the program is only waiting too.
  [[nodiscard]] bool nap() {
    if (is_awaited_) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds{nap_microseconds_});
      ++naps_;
    }
    return !is_stopping_;
  }

  /// Waking costs the program's thread time, and oversleeping leaves the wire idle. One or two naps
  /// for a batch are enough, since another is in flight.
  void adapt_naps() {
    const int naps = std::exchange(naps_, 0);
    if (naps == 0) return;
    nap_microseconds_ = std::clamp(nap_microseconds_ * (naps == 1 ? 15 : 20) / 16, 20, 1000);
  }

  const bool runs_freely_;
  const Patience no_patience_ = [] { return false; };
  const Patience nap_ = [this] { return nap(); };
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Task>> queue_;
  const Errand* errand_ = nullptr;
  std::exception_ptr errand_error_;
  bool errand_done_ = false;
  int naps_ = 0;
  int nap_microseconds_ = 50;
  std::atomic<bool> is_awaited_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_{[this] { work(); }};
};

}  // namespace qcomm::detail
