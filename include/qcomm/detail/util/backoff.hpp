#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>

namespace qcomm::detail {

/// Call it between the polls of a wait that has lasted `seconds`. A short wait only yields, so it
/// ends as soon as it can. A long one sleeps, which frees the core and prolongs the wait by a few
/// percent at most. Returns whether it slept.
inline bool pause_after(double seconds) {
  if (seconds < 0.02) {
    std::this_thread::yield();  // The peer may need this core.
    return false;
  }
  std::this_thread::sleep_for(std::chrono::duration<double>{std::min(seconds / 64, 1e-3)});
  return true;
}

/// Whether to go through a list of `pending` items again, of which the last look has `left` so
/// many. A long list must first have grown by an eighth, so that the looks take linear time in all.
inline bool is_due_for_a_look(std::size_t pending, std::size_t left) {
  return pending < 64 || pending > left + left / 8;
}

}  // namespace qcomm::detail
