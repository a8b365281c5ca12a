#pragma once

#include <exception>
#include <memory>
#include <qcomm/detail/engine/worker.hpp>
#include <utility>

namespace qcomm {

/// A call that was started. It works on a copy, and only `wait` writes to the caller's buffer. So
/// it may be dropped, and may outlive its collective. Use it on the thread that uses the
/// collective.
class [[nodiscard]] Request {
 public:
  Request() = default;

  Request(std::shared_ptr<detail::Worker> worker, std::shared_ptr<detail::Task> task)
      : worker_{std::move(worker)}, task_{std::move(task)} {
    task_->is_claimed = true;
  }

  Request(Request&&) noexcept = default;

  Request& operator=(Request&& other) noexcept {
    Request taken{std::move(other)};
    std::swap(worker_, taken.worker_);
    std::swap(task_, taken.task_);
    return *this;
  }

  /// The call goes on for the other ranks' sake, and its result is thrown away.
  ~Request() {
    if (task_) task_->is_claimed = false;
  }

  /// Makes progress, and says whether `wait` would return or throw without waiting for a peer. A
  /// transport that has no `wait_while` cannot tell, and gives false.
  [[nodiscard]] bool test() {
    if (!task_) return true;
    worker_->progress();
    return !task_->is_queued;
  }

  /// Writes the result to the buffer that was given, or throws what the call threw. The request is
  /// then empty.
  Outcome wait() {
    if (!task_) throw InvalidArgument("this request is empty, or has been waited for");
    const Request taken{std::move(*this)};
    detail::Task& task = *taken.task_;
    taken.worker_->wait_for(&task);
    if (task.error) std::rethrow_exception(task.error);
    task.deliver();
    return task.outcome;
  }

 private:
  std::shared_ptr<detail::Worker> worker_;
  std::shared_ptr<detail::Task> task_;
};

}  // namespace qcomm
