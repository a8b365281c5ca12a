#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/engine/task.hpp>
#include <thread>
#include <utility>

namespace qcomm::detail {

/// Runs tasks in order on a thread of its own. If the transport must stay on the caller's thread,
/// the worker passes each use of it to that thread, and so progresses only during `serve`.
template <class Queued>
class Worker final : public Driver {
 public:
  explicit Worker(bool runs_freely) : runs_freely_{runs_freely} {
    if (!runs_freely) set_listed(true);
  }

  ~Worker() override {
    set_listed(false);
    stop();
  }

  void add(std::shared_ptr<Queued> task) {
    server = std::this_thread::get_id();
    {
      const std::scoped_lock lock{mutex_};
      task->is_queued = true;
      last_ = ((first_ ? last_->next : first_) = std::move(task)).get();
    }
    changed_.notify_all();
    progress();
  }

  [[nodiscard]] bool has_stopped() const override { return is_stopping_; }

  void progress() override {
    if (runs_freely_) return serve_others(this);
    serve(std::unique_lock{mutex_}, nullptr, false);
    serve_others(this);
  }

  void wait_for(const Task* task) override {
    is_awaited_ = true;
    serve(std::unique_lock{mutex_}, task, true);
    is_awaited_ = false;
  }

  bool finish_later(Task& task, Completion& callback) override {
    const std::scoped_lock lock{mutex_};
    if (task.is_queued) task.completion = std::move(callback);
    return task.is_queued;
  }

  void stop() override {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock{mutex_};
      is_stopping_ = true;
    }
    changed_.notify_all();
    serve(std::unique_lock{mutex_}, nullptr, false);
    thread_.join();
  }

  bool perform(TransportStep step) override {
    if (runs_freely_) {
      step_began_ = steady_seconds();
      const bool done = step(&nap_);
      adapt_naps();
      return done;
    }
    std::unique_lock lock{mutex_};
    step_ = &step;
    changed_.notify_all();
    changed_.wait(lock, [&] { return step_ == nullptr; });
    if (step_error_) std::rethrow_exception(std::exchange(step_error_, nullptr));
    return step_done_;
  }

 private:
  void try_to_serve() noexcept override {
    if (std::unique_lock lock{mutex_, std::try_to_lock}) serve(std::move(lock), nullptr, false);
  }

  /// Runs the worker's steps until the task is over, or one of them has to wait and may not.
  void serve(std::unique_lock<std::mutex> lock, const Task* task, bool may_wait) {
    const auto is_over = [&] { return task == nullptr ? !first_ : !task->is_queued; };
    const auto is_needed = [&] { return step_ != nullptr || (runs_freely_ ? is_over() : !first_); };
    for (;;) {
      while (runs_freely_ && has_others() && !is_needed()) {
        lock.unlock();
        serve_others(this);
        lock.lock();
        changed_.wait_for(lock, std::chrono::microseconds{200}, is_needed);
      }
      changed_.wait(lock, is_needed);
      if (is_over()) return;
      try {
        step_done_ = may_wait ? finish(*step_, this) : (*step_)(&no_patience_);
        if (!step_done_ && !is_stopping_) return;
      } catch (...) {
        step_error_ = std::current_exception();
      }
      step_ = nullptr;
      changed_.notify_all();
    }
  }

  void work() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [&] { return first_ || is_stopping_; });
      if (!first_) return;
      Queued& task = *first_;
      lock.unlock();
      try {
        task.outcome = task.execute(this);
      } catch (...) {
        task.error = std::current_exception();
      }
      lock.lock();
      if (task.completion) {
        lock.unlock();
        task.finish(std::exchange(task.completion, nullptr));
        lock.lock();
      }
      task.is_queued = false;
      first_ = std::exchange(task.next, nullptr);
      changed_.notify_all();
    }
  }

  /// Sleeps between polls to free the core, unless the program has just begun to wait for the call.
  [[nodiscard]] bool nap() {
    if (const double waited = steady_seconds() - step_began_; is_awaited_ || waited > 0.1) {
      pause_after(waited);
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds{nap_microseconds_});
      ++naps_;
    }
    return !is_stopping_;
  }

  /// Aims at one or two naps for each batch. Waking more often takes time from the program, and
  /// sleeping longer leaves the wire idle once the next batch is done too.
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
  std::shared_ptr<Queued> first_;  // The queue.
  Queued* last_ = nullptr;
  const TransportStep* step_ = nullptr;
  std::exception_ptr step_error_;
  bool step_done_ = false;
  double step_began_ = 0;
  int naps_ = 0;
  int nap_microseconds_ = 50;
  std::atomic<bool> is_awaited_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_{[this] { work(); }};
};

}  // namespace qcomm::detail
