#pragma once

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <qcomm/testing/faults.hpp>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qcomm::testing::detail {

/// Lets one rank run at a time: the one that wakes first, and of those the lowest. So a run depends
/// on no scheduler, and takes no longer than its computation.
class VirtualTime {
 public:
  VirtualTime(int ranks, std::span<const Pause> pauses)
      : sleepers_(static_cast<std::size_t>(ranks)), pauses_{pauses.begin(), pauses.end()} {
    std::ranges::sort(pauses_, {}, &Pause::from);
    for (int rank = 0; rank < ranks; ++rank) set_wake(rank, after_pauses(rank, 0));
    choose();
  }

  [[nodiscard]] double now() const { return now_; }

  void enter(int rank) {
    std::unique_lock lock{mutex_};
    of(rank).turn.wait(lock, [&] { return running_ == rank; });
  }

  void sleep_until(int rank, double time) {
    set_wake(rank, after_pauses(rank, std::max(time, now_)));
    pass_on(rank);
    enter(rank);
  }

  /// Cuts a rank's sleep short.
  void wake_by(int rank, double time) {
    set_wake(rank, std::min(of(rank).wake, after_pauses(rank, time)));
  }

  void leave(int rank) {
    set_wake(rank, HUGE_VAL);
    pass_on(rank);
  }

 private:
  struct Sleeper {
    double wake = 0;
    std::condition_variable turn;
  };

  Sleeper& of(int rank) { return sleepers_[static_cast<std::size_t>(rank)]; }

  [[nodiscard]] double after_pauses(int rank, double time) const {
    for (const Pause& pause : pauses_) {
      if (pause.rank == rank && time >= pause.from)
        time = std::max(time, pause.from + pause.seconds);
    }
    return time;
  }

  void set_wake(int rank, double time) {
    by_wake_.erase({of(rank).wake, rank});
    by_wake_.emplace(of(rank).wake = time, rank);
  }

  int choose() {
    const auto [wake, rank] = *by_wake_.begin();
    const std::scoped_lock lock{mutex_};
    if (wake < HUGE_VAL) now_ = wake;
    return running_ = rank;
  }

  void pass_on(int rank) {
    if (const int next = choose(); next != rank) of(next).turn.notify_one();
  }

  std::mutex mutex_;
  std::vector<Sleeper> sleepers_;
  std::set<std::pair<double, int>> by_wake_;
  std::vector<Pause> pauses_;
  double now_ = 0;
  int running_ = 0;
};

}  // namespace qcomm::testing::detail
