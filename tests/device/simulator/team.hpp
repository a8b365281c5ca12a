#pragma once

#include <numeric>

namespace qcomm::test::simulator {

/// The threads of a team, with the items of each phase out of order: a phase whose items depend on
/// each other, or write over each other, gives other bits than on the host.
struct ShuffledThreads {
  template <class F>
  static void each(int n, const F& f) {
    constexpr int step = 1000003;  // A prime above any count, so every item has its turn.
    for (int k = 0, i = n / 2; k < n; ++k, i = (i + step) % n) f(i);
  }

  template <class F>
  static auto sum(int n, const F& f) {
    decltype(f(0)) total = 0;
    each(n, [&](int i) { total += f(i); });
    return total;
  }

  template <class F>
  static int once(const F& f) {
    return f();
  }

  template <class Word>
  static void prefix_sum(Word* a, int n) {
    std::partial_sum(a, a + n, a);
  }
};

}  // namespace qcomm::test::simulator
