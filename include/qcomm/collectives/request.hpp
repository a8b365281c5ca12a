#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <exception>
#include <memory>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/engine/task.hpp>
#include <type_traits>
#include <utility>

namespace qcomm {

/// A call that was started. It works on a copy, and only `wait` writes to the caller's buffer. So
/// it may be dropped, and may outlive its collective. With `CallOptions::borrow` the call writes to
/// the buffer at any time until `wait` returns. Use it on the thread that uses the collective.
class [[nodiscard]] Request {
 public:
  /// An empty request, whose `test` is true and whose `wait` throws.
  Request() = default;

  /// For the collectives, whose `start_` calls make requests.
  Request(std::shared_ptr<detail::Driver> worker, std::shared_ptr<detail::Task> task)
      : worker_{std::move(worker)}, task_{std::move(task)} {}

  /// Leaves the other request empty.
  Request(Request&&) noexcept = default;

  /// Drops the call that this request had, as the destructor does, and leaves the other one empty.
  Request& operator=(Request&& other) noexcept {
    Request taken{std::move(other)};
    std::swap(worker_, taken.worker_);
    std::swap(task_, taken.task_);
    return *this;
  }

  /// Discards the result. The call itself goes on, since the other ranks need it. If it has
  /// borrowed its buffers, the destructor waits for its end, so that they may then be freed. It
  /// must then run on the thread that uses the collective.
  ~Request() {
    if (task_ && task_->borrows && task_->is_queued && worker_->is_in_own_process())
      worker_->wait_for(task_.get());
    if (const auto pool = task_ ? task_->pool.lock() : nullptr) pool->put_back(std::move(task_));
  }

  /// Makes progress, and says whether `wait` would return or throw without waiting for a peer. A
  /// transport that has no `wait_while` cannot tell, and gives false.
  [[nodiscard]] bool test() {
    if (!task_) return true;
    require_task();
    worker_->progress();
    return !task_->is_queued;
  }

  /// Writes the result to the buffer that was given, or throws what the call threw. The request is
  /// then empty, and another `wait` throws `InvalidArgument`.
  Outcome wait() {
    require_task();
    const Request taken{std::move(*this)};
    detail::Task& task = *taken.task_;
    taken.worker_->wait_for(&task);
    if (task.error) std::rethrow_exception(task.error);
    task.deliver();
    return task.outcome;
  }

  /// In place of `wait`: once the call is over, its result is written to the buffer, and then
  /// `callback(outcome, error)` is called. `error` is a `std::exception_ptr` to what the call
  /// threw, or null. The request is empty from now on, and the buffers must last until the
  /// callback.
  ///
  /// The callback runs on the thread that completes the call, or on this one if it is over. It
  /// must be `noexcept`. It must not destroy a collective or a request, and using one throws
  /// `Error` there. The collective's `flush` returns only after it. An empty request throws
  /// `InvalidArgument`.
  template <class Callback>
  void then(Callback callback) {
    static_assert(std::is_nothrow_invocable_v<Callback&, const Outcome&, const std::exception_ptr&>,
                  "A callback takes a qcomm::Outcome and a std::exception_ptr, and is noexcept.");
    require_task();
    detail::Completion completion = [held = std::make_shared<Callback>(std::move(callback))](
                                        const Outcome& outcome, const std::exception_ptr& error) {
      (*held)(outcome, error);
    };
    Request taken{std::move(*this)};
    taken.task_->borrows = false;  // So that nothing waits for it here.
    if (!taken.worker_->finish_later(*taken.task_, completion)) taken.task_->finish(completion);
  }

 private:
  void require_task() const {
    detail::refuse_in_callback();
    if (!task_) throw InvalidArgument("this request is empty, or has been waited for");
    worker_->require_own_process();
  }

  std::shared_ptr<detail::Driver> worker_;
  std::shared_ptr<detail::Task> task_;
};

}  // namespace qcomm
