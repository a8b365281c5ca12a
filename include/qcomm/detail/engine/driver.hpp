#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <qcomm/core/error.hpp>
#include <qcomm/core/options.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/backoff.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/process.hpp>
#include <qcomm/detail/util/waiting_hook.hpp>
#include <thread>

namespace qcomm::detail {

/// One use of a transport. It returns false if it had to wait and `Patience` did not allow that.
/// Without a `Patience` it blocks.
using TransportStep = FunctionRef<bool(const Patience*)>;

class Task;

using Completion = std::function<void(const Outcome&, const std::exception_ptr&)>;

inline thread_local bool is_in_callback = false;

/// A callback may run in the middle of any collective's call, so it cannot make one itself.
inline void refuse_in_callback() {
  if (is_in_callback) throw Error("a request's callback cannot use a collective or a request");
}

/// Runs the calls that were started, and decides on which thread they use the transport. `Worker`
/// and `PeerMatcher` implement it; a program that starts no call compiles neither.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Runs a step for the current task. It returns false if the collective is being destroyed.
  virtual bool perform(TransportStep step) = 0;

  [[nodiscard]] virtual bool has_stopped() const = 0;

  /// Does what can be done without waiting for a peer.
  virtual void progress() = 0;

  /// Returns when the task is over, or without a task, when all are.
  virtual void wait_for(const Task* task) = 0;

  /// Takes the callback to finish the task with, unless the task is over. Returns whether it has.
  virtual bool finish_later(Task& task, Completion& callback) = 0;

  /// Fails whatever would have to wait for a peer.
  virtual void stop() = 0;

  /// Once it returns, no other thread serves this driver.
  void serve_on_this_thread() {
    if (server == std::this_thread::get_id()) return;
    const auto lock = lock_list_when_unserved();
    server = std::this_thread::get_id();
  }

  [[nodiscard]] bool is_in_own_process() const { return process_.is_current(); }

  void require_own_process() const {
    if (is_in_own_process()) return;
    throw Error("a child of fork cannot use a collective that has started calls in its parent");
  }

  /// Runs a step until it is done. Some drivers make progress only when the program's thread serves
  /// them, and a peer may be waiting for one of those. So this thread serves them while it waits.
  static bool finish(TransportStep step, const Driver* except = nullptr) {
    if (has_others()) {
      const double start = steady_seconds();
      const Patience patience = [start, except] {
        serve_others(except);
        pause_after(steady_seconds() - start);
        return true;
      };
      if (step(&patience)) return true;
    }
    return step(nullptr);
  }

 protected:
  static bool has_others() { return first_listed != nullptr; }

  /// Does for this thread's other drivers what can be done without waiting for a peer. That may
  /// take long, so the list is not locked meanwhile.
  static void serve_others(const Driver* except) {
    std::unique_lock lock{list_mutex, std::try_to_lock};
    for (Driver* other = lock ? first_listed.load() : nullptr; other != nullptr;
         other = other->next_listed_) {
      if (other == except || other->server != std::this_thread::get_id() || other->is_being_served_)
        continue;
      other->is_being_served_ = true;
      lock.unlock();
      other->try_to_serve();
      lock.lock();
      other->is_being_served_ = false;
    }
  }

  /// Enters or leaves the list of the drivers that need to be served.
  void set_listed(bool is_listed) {
    const auto lock = lock_list_when_unserved();
    std::atomic<Driver*>* link = &first_listed;
    while (*link != nullptr && *link != this) link = &link->load()->next_listed_;
    *link = is_listed ? this : next_listed_.exchange(nullptr);
    serve_started_calls = has_others() ? +[] { serve_others(nullptr); } : nullptr;
  }

  virtual void try_to_serve() noexcept = 0;

  std::atomic<std::thread::id> server{};  ///< The thread that started the latest call.

 private:
  [[nodiscard]] std::unique_lock<std::mutex> lock_list_when_unserved() const {
    for (const double start = steady_seconds();; pause_after(steady_seconds() - start)) {
      if (std::unique_lock lock{list_mutex}; !is_being_served_) return lock;
    }
  }

  static inline std::mutex list_mutex;
  static inline std::atomic<Driver*> first_listed = nullptr;
  std::atomic<Driver*> next_listed_ = nullptr;
  bool is_being_served_ = false;  // By `serve_others`. It is guarded by `list_mutex`.
  Process process_;
};

/// Runs the step on the thread that may use the transport. A blocking call has no driver.
inline void await(Driver* driver, TransportStep step) {
  if (driver == nullptr ? Driver::finish(step) : driver->perform(step)) return;
  throw TransportError("the collective was destroyed before this call was complete");
}

/// Like `await`, for a use of the transport that never waits for a peer.
inline void drive(Driver* driver, FunctionRef<void()> use) {
  await(driver, [use](const Patience* /*patience*/) {
    use();
    return true;
  });
}

}  // namespace qcomm::detail
