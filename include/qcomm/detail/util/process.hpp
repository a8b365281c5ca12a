#pragma once

#include <pthread.h>

#include <atomic>

namespace qcomm::detail {

/// Remembers the process that constructed it. A child of `fork` has copies of its parent's objects,
/// but not its threads or its connections, so it must neither use nor destroy them.
class Process {
 public:
  [[nodiscard]] bool is_current() const { return forks_ == forks(); }

 private:
  /// The forks that lie between the first process and this one. Unlike `getpid`, it needs no system
  /// call.
  static int forks() {
    static std::atomic<int> count = 0;
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
  }

  int forks_ = forks();
};

/// A deleter that leaves the object alone in a child of `fork`.
template <class T>
struct DeleteInOwnProcess {
  Process process;

  void operator()(T* object) const noexcept {
    if (process.is_current()) delete object;
  }
};

}  // namespace qcomm::detail
