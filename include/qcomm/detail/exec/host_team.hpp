#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/isa.hpp>
#include <qcomm/detail/exec/lockstep.hpp>
#include <qcomm/detail/exec/team.hpp>
#include <thread>

namespace qcomm::detail {

/// The CPU form of a team: one thread, and plain loops.
struct HostTeam {
  static constexpr int threads = 1;
  static constexpr bool is_device = false;

  template <class F>
  static QCOMM_INLINE auto vectorized(const F& f) {
#ifdef QCOMM_GPU_PASS
    return f();
#else
    return run_with(active_isa().load(), f);
#endif
  }

  template <class F>
  static QCOMM_INLINE void each(int n, const F& f) {
    QCOMM_INDEPENDENT
    for (int i = 0; i < n; ++i) f(i);
  }

  template <class F>
  static QCOMM_INLINE void tasks(int n, const F& f) {
    for (int i = 0; i < n; ++i) f(i);
  }

  template <class F>
  static QCOMM_INLINE auto sum(int n, const F& f) {
    decltype(f(0)) total = 0;
    for (int i = 0; i < n; ++i) total += f(i);
    return total;
  }

  template <class F>
  static QCOMM_INLINE int max(int n, const F& f) {
    int most = 0;
    for (int i = 0; i < n; ++i) most = greater(most, f(i));
    return most;
  }

  template <class F>
  static QCOMM_INLINE unsigned unite(int n, const F& f) {
    unsigned bits = 0;
    for (int i = 0; i < n; ++i) bits |= f(i);
    return bits;
  }

  template <class F>
  static QCOMM_INLINE int in_fours(int n, const F& f) {
    return sum(n, [&](int i) QCOMM_LAMBDA { return f(i, OnOneThread<4>{}); });
  }

  static QCOMM_INLINE void increment(std::uint32_t* count, std::uint32_t by) { *count += by; }

  template <class Read, class Use>
  static QCOMM_INLINE void gather(int n, const Read& read, const Use& use) {
    each(n, [&](int i) QCOMM_LAMBDA { use(i, read(i)); });
  }

  template <class T, class F>
  static QCOMM_INLINE int sum_over(const Box& box, const T* values, const F& f) {
    int total = 0;
    each_run(box, [&](int first, std::size_t start, int length) QCOMM_LAMBDA {
      const T* const run = values + start;
      QCOMM_INDEPENDENT
      for (int i = 0; i < length; ++i) total += f(first + i, run[i]);
    });
    return total;
  }

  template <class F>
  static QCOMM_INLINE void each_in(const Box& box, const F& f) {
    each_run(box, [&](int first, std::size_t start, int length) QCOMM_LAMBDA {
      each(length, [&](int i) QCOMM_LAMBDA { f(first + i, start + static_cast<std::size_t>(i)); });
    });
  }

  template <class X, class T, class F>
  static QCOMM_INLINE void store_over(const Box& box, const X* from, T* values, const F& f) {
    each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA { values[at] = f(from[i]); });
  }

  /// A CPU thread has every column, so the team itself serves as its share of a row.
  template <class F>
  static QCOMM_INLINE int sum_rows(int n, const F& f) {
    int total = 0;
    for (int row = 0; row < n; ++row) total += f(row, HostTeam{});
    return total;
  }

  static constexpr int share = 32;  ///< Of every 32 columns, from `first()`.
  static QCOMM_INLINE constexpr int first() { return 0; }
  static QCOMM_INLINE constexpr bool leads() { return true; }

  /// Asks for the start of a row that lies anywhere. The processor finds the rest of a long one.
  template <class T>
  static QCOMM_INLINE void prefetch([[maybe_unused]] const T* row, [[maybe_unused]] int width) {
#ifndef QCOMM_GPU_PASS
    constexpr int line = 64 / sizeof(T);
    for (int c = 0; c < lesser(width, 8 * line); c += line) __builtin_prefetch(row + c);
#endif
  }

  template <class F>
  static QCOMM_INLINE int once(const F& f) {
    return f();
  }

  template <class Word>
  static QCOMM_INLINE void accumulate(Word* a, int n, int stride) {
    if (stride == 1) return prefix_sum(a, n);
    for (int first = stride; first < n; first += stride) {
      Word* const row = a + first;
      const Word* const above = row - stride;
      each(lesser(stride, n - first), [&](int i) QCOMM_LAMBDA { row[i] += above[i]; });
    }
  }

  template <class Word>
  static QCOMM_INLINE void running_max(Word* a, int n) {
    Word most = 0;
    for (int i = 0; i < n; ++i) a[i] = most = greater(most, a[i]);
  }

  /// Takes from each of `a` the one that lies `stride` before it, or `base` if there is none.
  /// Returns the array that holds the result, `a` or `spare`.
  template <class Word>
  static QCOMM_INLINE Word* differences(Word* a, Word* spare, int n, int stride, Word base) {
    each(stride, [&](int i) QCOMM_LAMBDA { spare[i] = a[i] - base; });
    each(n - stride, [&](int i) QCOMM_LAMBDA { spare[i + stride] = a[i + stride] - a[i]; });
    return spare;
  }

  template <class F>
  static QCOMM_INLINE void mark(int n, std::uint32_t* marks, const F& f) {
    const auto fill = [&](int first, int count) QCOMM_LAMBDA {
      std::uint32_t word = 0;
      for (int j = 0; j < count; ++j) word |= std::uint32_t{f(first + j)} << j;
      marks[first / 32] = word;
    };
    for (int first = 0; first + 32 <= n; first += 32) fill(first, 32);
    if (n % 32 != 0) fill(n / 32 * 32, n % 32);
  }

  template <class F>
  static QCOMM_INLINE void each_marked(const std::uint32_t* marks, int first, int end, const F& f) {
    each_one(marks, first, end, f);
  }

  static QCOMM_INLINE void copy(std::byte* to, const std::byte* from, int count) {
    if (count != 0) memcpy(to, from, static_cast<std::size_t>(count));
  }

  static QCOMM_INLINE FastMemory fast_memory() { return {}; }

  static QCOMM_INLINE std::uint32_t await(const std::uint32_t* word) {
#ifndef QCOMM_GPU_PASS
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) == 0) std::this_thread::yield();
#endif
    return *word;
  }

  static QCOMM_INLINE void put(std::byte* to, std::uint64_t bytes, int /*count*/) {
    write_as(to, bytes);
  }

  static QCOMM_INLINE std::uint64_t get(const std::byte* from, int /*count*/) {
    return read_as<std::uint64_t>(from);
  }

 private:
  /// Calls `f(position in the box, position in the array, length)` for each contiguous run.
  template <class F>
  static QCOMM_INLINE void each_run(const Box& box, const F& f) {
    const bool whole_rows = box.row_stride == static_cast<std::size_t>(box.columns);
    const int rows_in_run = whole_rows ? box.rows : 1;
    for (int row = 0; row < box.planes * box.rows; row += rows_in_run) {
      f(row * box.columns, box.row_start(row), rows_in_run * box.columns);
    }
  }

  template <class Word>
  static QCOMM_INLINE void prefix_sum(Word* a, int n) {
    Word total = 0;
    int i = 0;
    for (; i + 4 <= n; i += 4) {  // Unrolled, the loop runs at a value a cycle.
      a[i] = total += a[i];
      a[i + 1] = total += a[i + 1];
      a[i + 2] = total += a[i + 2];
      a[i + 3] = total += a[i + 3];
    }
    for (; i < n; ++i) a[i] = total += a[i];
  }
};

}  // namespace qcomm::detail
