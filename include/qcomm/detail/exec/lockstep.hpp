#pragma once

#include <cstdint>
#include <qcomm/detail/exec/team.hpp>

// A few coders that advance in steps and share one stream of words. In each step a coder may take a
// word, and they take theirs in order. A `Lockstep` type has
//   coders, width            how many there are, and how many of them this thread runs
//   first()                  the number of this thread's first coder
//   rising(f), falling(f)    f(k) for this thread's coders, in that order
//   take<Rising>(wants, taken)  within those: the index of this coder's word. It adds to `taken`
//   what
//                            the step has used. All threads must call it

namespace qcomm::detail {

/// One thread runs all coders. The calls are written out, so that their states stay in registers.
template <int Coders>
struct OnOneThread {
  static_assert(Coders == 1 || Coders == 4);
  static constexpr int coders = Coders;
  static constexpr int width = Coders;

  static QCOMM_INLINE constexpr int first() { return 0; }

  template <class F>
  static QCOMM_INLINE void rising(const F& f) {
    f(0);
    if constexpr (Coders == 4) {
      f(1);
      f(2);
      f(3);
    }
  }

  template <class F>
  static QCOMM_INLINE void falling(const F& f) {
    rising([&](int k) QCOMM_LAMBDA { f(Coders - 1 - k); });
  }

  template <bool Rising>
  static QCOMM_INLINE int take(bool wants, int& taken) {
    const int own = taken;
    taken += int{wants};
    return own;
  }
};

/// Four threads run a coder each. `vote(bit)` returns the bits of all four.
template <class Vote>
struct OnFourThreads {
  static constexpr int coders = 4;
  static constexpr int width = 1;

  int lane;
  Vote vote;

  [[nodiscard]] QCOMM_INLINE int first() const { return lane; }

  template <class F>
  static QCOMM_INLINE void rising(const F& f) {
    f(0);
  }

  template <class F>
  static QCOMM_INLINE void falling(const F& f) {
    f(0);
  }

  template <bool Rising>
  QCOMM_INLINE int take(bool wants, int& taken) const {
    const std::uint32_t all = vote(wants);
    const int own = taken + count_ones(Rising ? all & ((1U << lane) - 1) : all >> (lane + 1));
    taken += count_ones(all);
    return own;
  }
};

}  // namespace qcomm::detail
