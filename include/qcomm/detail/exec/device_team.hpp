#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/lockstep.hpp>
#include <qcomm/detail/exec/team.hpp>
#include <qcomm/detail/exec/tile.hpp>

namespace qcomm::detail {

/// The columns of a row that fall to one of the 32 threads that share it: always the same ones.
struct LaneColumns {
  static constexpr int lanes = 32;

  static constexpr int share = 1;

  int lane;

  [[nodiscard]] QCOMM_INLINE int first() const { return lane; }
  [[nodiscard]] QCOMM_INLINE bool leads() const { return lane == 0; }

  static QCOMM_INLINE void prefetch(const void* /*row*/, int /*width*/) {}

  template <class F>
  QCOMM_INLINE void each(int n, const F& f) const {
    for (int i = lane; i < n; i += lanes) f(i);
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int sum(int n, const F& f) const {
    int total = 0;
    for (int i = lane; i < n; i += lanes) total += f(i);
    return total;
  }
};

/// How many reads a thread starts before it uses the first. A compiler cannot move a read above a
/// write that may alias it.
inline constexpr int reads_in_flight = 8;

/// Calls `use(i, read(i))` for i = first, first + step and so on, in this order.
template <class Read, class Use>
QCOMM_INLINE void read_ahead(int first, int end, int step, const Read& read, const Use& use) {
  int i = first;
  for (; end - i > (reads_in_flight - 1) * step; i += reads_in_flight * step) {
    Array<decltype(read(0)), reads_in_flight> found;
    for (int k = 0; k < reads_in_flight; ++k) found[k] = read(i + k * step);
    for (int k = 0; k < reads_in_flight; ++k) use(i + k * step, found[k]);
  }
  for (; i < end; i += step) use(i, read(i));
}

/// The GPU form of a team. `Threads` has
///   threads                    how many there are
///   each, once, mark, await    as a team has
///   reduce(n, f, join)         f(i) joined from 0, known to all threads
///   exchange(read, write)      write(t, read(t)) on each thread t, with a barrier in between
///   increment(count, by)       atomically, within a phase
///   FourVotes                  optionally: the vote of a warp's first four threads
///   partials<Word>()           an array with an element for each thread
/// and each phase lies between two barriers.
template <class Threads>
class DeviceTeam : public Threads {
 public:
  using Threads::threads;
  static constexpr bool is_device = true;

  QCOMM_INLINE DeviceTeam(const Threads& base, FastMemory fast_memory)
      : Threads{base}, fast_memory_{fast_memory} {}

  template <class F>
  static QCOMM_INLINE auto vectorized(const F& f) {
    return f();
  }

  template <class F>
  QCOMM_INLINE void tasks(int n, const F& f) const {
    this->each(n, f);
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE auto sum(int n, const F& f) const {
    return this->reduce(n, f, Plus{});
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int max(int n, const F& f) const {
    return this->reduce(n, f, Greater{});
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE unsigned unite(int n, const F& f) const {
    return this->reduce(n, f, [](unsigned a, unsigned b) QCOMM_LAMBDA { return a | b; });
  }

  /// Each item has a warp of its own, since items take different branches.
  template <class F>
  QCOMM_INLINE int in_fours(int n, const F& f) const {
    if constexpr (requires { typename Threads::FourVotes; }) {
      return sum_rows(n, [&](int i, LaneColumns own) QCOMM_LAMBDA {
        if (own.lane >= 4) return 0;
        const int result = f(i, OnFourThreads<typename Threads::FourVotes>{own.lane, {}});
        return own.leads() ? result : 0;
      });
    } else {
      return sum(n, [&](int i) QCOMM_LAMBDA { return f(i, OnOneThread<4>{}); });
    }
  }

  template <class Read, class Use>
  QCOMM_INLINE void gather(int n, const Read& read, const Use& use) const {
    this->each(threads, [&](int t) QCOMM_LAMBDA { read_ahead(t, n, threads, read, use); });
  }

  template <class T, class F>
  [[nodiscard]] QCOMM_INLINE int sum_over(const Box& box, const T* values, const F& f) const {
    return sum(threads, [&](int t) QCOMM_LAMBDA {
      int total = 0;
      read_ahead(
          t, box.size(), threads, [&](int i) QCOMM_LAMBDA { return values[box.at(i)]; },
          [&](int i, T x) QCOMM_LAMBDA { total += f(i, x); });
      return total;
    });
  }

  template <class X, class T, class F>
  QCOMM_INLINE void store_over(const Box& box, const X* from, T* values, const F& f) const {
    gather(
        box.size(), [&](int i) QCOMM_LAMBDA { return from[i]; },
        [&](int i, X x) QCOMM_LAMBDA { values[box.at(i)] = f(x); });
  }

  template <class F>
  QCOMM_INLINE void each_in(const Box& box, const F& f) const {
    this->each(box.size(), [&](int i) QCOMM_LAMBDA { f(i, box.at(i)); });
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int sum_rows(int n, const F& f) const {
    return sum(n * LaneColumns::lanes, [&](int i) QCOMM_LAMBDA {
      return f(i / LaneColumns::lanes, LaneColumns{i % LaneColumns::lanes});
    });
  }

  template <class Word>
  QCOMM_INLINE void accumulate(Word* a, int n, int stride) const {
    scan(a, n, stride, Plus{});
  }

  template <class Word>
  QCOMM_INLINE void running_max(Word* a, int n) const {
    scan(a, n, 1, Greater{});
  }

  /// In place, so that one array of fast memory is enough: the end of the array goes first.
  template <class Word>
  QCOMM_INLINE Word* differences(Word* a, Word* /*spare*/, int n, int stride, Word base) const {
    constexpr int span = threads * reads_in_flight;
    for (int first = (n - 1) / span * span; first >= 0; first -= span) {
      this->exchange(
          [&](int t) QCOMM_LAMBDA {
            Array<Word, reads_in_flight> found;
            for (int k = 0, i = first + t; k < reads_in_flight; ++k, i += threads) {
              found[k] = i >= n ? 0 : a[i] - (i < stride ? base : a[i - stride]);
            }
            return found;
          },
          [&](int t, const Array<Word, reads_in_flight>& found) QCOMM_LAMBDA {
            for (int k = 0, i = first + t; k < reads_in_flight; ++k, i += threads) {
              if (i < n) a[i] = found[k];
            }
          });
    }
    return a;
  }

  template <class F>
  QCOMM_INLINE void each_marked(const std::uint32_t* marks, int first, int end, const F& f) const {
    this->each(end - first, [&](int k) QCOMM_LAMBDA {
      const int i = first + k;
      if ((marks[i / 32] >> i % 32 & 1) != 0) f(i);
    });
  }

  /// In whole words of the destination, but for its two ends.
  QCOMM_INLINE void copy(std::byte* to, const std::byte* from, int count) const {
    const int head = lesser(static_cast<int>(-reinterpret_cast<std::uintptr_t>(to) % 8), count);
    const int words = (count - head) / 8;
    auto* const body = reinterpret_cast<AnyWord*>(to + head);
    gather(
        words, [&](int w) QCOMM_LAMBDA { return get(from + head + std::ptrdiff_t{8} * w, 8); },
        [&](int w, std::uint64_t word) QCOMM_LAMBDA { body[w] = word; });
    this->each(count - 8 * words, [&](int k) QCOMM_LAMBDA {
      const int i = k < head ? k : k + 8 * words;
      to[i] = from[i];
    });
  }

  [[nodiscard]] QCOMM_INLINE FastMemory fast_memory() const { return fast_memory_; }

  static QCOMM_INLINE void put(std::byte* to, std::uint64_t bytes, int count) {
    for (int i = 0; i < 8; ++i) {
      if (i < count) to[i] = static_cast<std::byte>(bytes >> 8 * i);
    }
  }

  /// It reads the aligned words that hold the bytes. What lies above them in the result is
  /// arbitrary.
  static QCOMM_INLINE std::uint64_t get(const std::byte* from, int count) {
    const auto skipped = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % 8);
    const auto* const words = reinterpret_cast<const AnyWord*>(from - skipped);
    const std::uint64_t upper = skipped + count > 8 ? words[1] : 0;
    return words[0] >> 8 * skipped | upper << 1 << (63 - 8 * skipped);
  }

 private:
  using AnyWord __attribute__((may_alias)) = std::uint64_t;

  struct Plus {
    template <class X>
    QCOMM_INLINE X operator()(X a, X b) const {
      return a + b;
    }
  };

  struct Greater {
    template <class X>
    QCOMM_INLINE X operator()(X a, X b) const {
      return greater(a, b);
    }
  };

  /// Reads the array as rows of `stride`, and scans each column. Where there are more threads than
  /// columns, the rows are cut into segments, whose totals are scanned first. A segment has an odd
  /// number of rows, which spreads the threads over the banks of fast memory.
  template <class Word, class Join>
  QCOMM_INLINE void scan(Word* a, int n, int stride, const Join& join) const {
    if (n <= stride) return;
    const int rows = divide_up(n, stride);
    const int length = divide_up(rows, greater(threads / stride, 1)) | 1;
    const int walkers = divide_up(rows, length) * stride;
    Word* const partials = this->template partials<Word>();
    const auto segment = [&](int t, const auto& use) QCOMM_LAMBDA {
      const int start = t / stride * length * stride;
      read_ahead(
          start + t % stride, start + lesser(n - start, length * stride), stride,
          [&](int i) QCOMM_LAMBDA { return a[i]; }, use);
    };
    this->each(walkers - stride, [&](int t) QCOMM_LAMBDA {
      Word total = 0;
      segment(t, [&](int /*i*/, Word x) QCOMM_LAMBDA { total = join(total, x); });
      partials[t] = total;
    });
    for (int back = stride; back < walkers - stride; back *= 2) {
      const auto joins = [&](int t) QCOMM_LAMBDA { return t >= back && t < walkers - stride; };
      this->exchange(
          [&](int t)
              QCOMM_LAMBDA { return joins(t) ? join(partials[t - back], partials[t]) : Word{0}; },
          [&](int t, Word total) QCOMM_LAMBDA {
            if (joins(t)) partials[t] = total;
          });
    }
    this->each(walkers, [&](int t) QCOMM_LAMBDA {
      Word total = t < stride ? Word{0} : partials[t - stride];
      segment(t, [&](int i, Word x) QCOMM_LAMBDA { a[i] = total = join(total, x); });
    });
  }

  FastMemory fast_memory_;
};

}  // namespace qcomm::detail
