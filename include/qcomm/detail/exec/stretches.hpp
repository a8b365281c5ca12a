#pragma once

#include <cstdint>
#include <qcomm/detail/exec/floats.hpp>
#include <qcomm/detail/exec/team.hpp>

// Work on many short stretches of an array, such as the land in an ocean field.

namespace qcomm::detail {

/// Calls `f(from, to)` for stretches that together are the marked positions from `first` to `end`.
/// A CPU gets whole ones in rising order, and each thread of a GPU gets single positions.
template <class Team, class F>
QCOMM_INLINE void each_marked_stretch(const Team& team, const std::uint32_t* marks, int first,
                                      int end, const F& f) {
  if constexpr (Team::is_device) {
    team.each_marked(marks, first, end, [&](int i) QCOMM_LAMBDA { f(i, i + 1); });
  } else {
    // The edges are listed first, with few branches that depend on the marks.
    constexpr int batch = 16;
    Array<int, 32 * batch + 8> edges;
    int count = 0;
    std::uint32_t before = 0;
    for (int w = first / 32; 32 * w <= end;) {
      for (const int stop = lesser(w + batch, end / 32 + 1); w < stop; ++w) {
        std::uint32_t bits = 32 * w == end ? 0 : marks[w];
        bits &= (w == first / 32 ? ~0U << first % 32 : ~0U) &
                (w == end / 32 ? ~(~0U << end % 32) : ~0U);
        std::uint32_t changes = bits ^ (bits << 1 | before);
        before = bits >> 31;
        do {
          for (int twice = 0; twice < 2; ++twice, changes &= changes - 1) {
            edges[count] = 32 * w + lowest_one(changes | 1U << 31);
            count += int{changes != 0};
          }
        } while (changes != 0);
      }
      for (int k = 0; k + 1 < count; k += 2) f(edges[k], edges[k + 1]);
      if (count % 2 != 0) edges[0] = edges[count - 1];
      count %= 2;
    }
  }
}

/// Sets `a[i]` to `f(i)` from `from` to `to`, on the calling thread. So that a CPU needs only whole
/// vectors, it may call `f` for later places below `size`, and write back what they hold.
template <class Team, class X, class F>
QCOMM_INLINE void assign_stretch(X* a, int from, int to, int size, const F& f) {
  constexpr int width = 16;
  for (; !Team::is_device && from < to && from + width <= size; from += width) {
    Array<X, width> own;
    QCOMM_ROLLED
    for (int k = 0; k < width; ++k)
      own[k] = select_bits(k < to - from, static_cast<X>(f(from + k)), a[from + k]);
    memcpy(a + from, own.at, sizeof own);
  }
  for (; from < to; ++from) a[from] = static_cast<X>(f(from));
}

}  // namespace qcomm::detail
