#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/floats.hpp>

// Kernels whose tiles are too large for a warp are written as phases of a `Team`: one thread on a
// CPU, and a block of threads on a GPU. Phases share memory, and each ends before the next begins.
// Code between phases runs on every thread, so it must not write. A `Team` has
//   each(n, f)            f(i) for independent, light items, which a CPU vectorizes
//   tasks(n, f)           the same for heavy ones
//   sum(n, f)             the sum of f(i), known to all threads
//   sum_over(box, f)      the same for f(position in the box, position in the array)
//   sum_rows(n, f)        the same for f(row, this thread's share of its columns)
//   once(f)               f() on one thread; its int is known to all
//   accumulate(a, n, s)   a[i] += a[i - s] for rising i
//   increment(count)      within a phase; on a CPU no other team may share the count
//   put, get              up to 8 bytes; a CPU may touch all 8, and runs tasks in order

#define QCOMM_LAMBDA __attribute__((always_inline))

// Sequential code that is compiled once, and not again for each instruction set.
#define QCOMM_OUTLINE KOKKOS_FUNCTION __attribute__((noinline))

#if defined(__CUDACC__) || defined(__clang__)
#define QCOMM_INDEPENDENT  // These check for overlap at run time.
#else
#define QCOMM_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace qcomm::detail {

/// A block of an array, slowest dimension first.
struct Box {
  std::size_t origin;
  std::size_t plane_stride;
  std::size_t row_stride;
  int planes;
  int rows;
  int columns;

  [[nodiscard]] QCOMM_INLINE int size() const { return planes * rows * columns; }

  [[nodiscard]] QCOMM_INLINE std::size_t row_start(int row) const {
    return origin + static_cast<std::size_t>(row / rows) * plane_stride +
           static_cast<std::size_t>(row % rows) * row_stride;
  }

  /// Where its i-th value lies in the array.
  [[nodiscard]] QCOMM_INLINE std::size_t at(int i) const {
    const auto length = static_cast<std::size_t>(columns);
    if (row_stride == length &&
        (planes == 1 || plane_stride == static_cast<std::size_t>(rows) * length)) {
      return origin + static_cast<std::size_t>(i);
    }
    return row_start(i / columns) + static_cast<std::size_t>(i % columns);
  }
};

QCOMM_INLINE int bit_width(std::uint64_t value) {
#if defined(__CUDA_ARCH__)
  return 64 - __clzll(static_cast<long long>(value));
#else
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
#endif
}

QCOMM_INLINE int count_ones(std::uint32_t bits) {
  bits -= bits >> 1 & 0x55555555U;
  bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0f0f0f0fU) * 0x01010101U >> 24);
}

/// From any address.
template <class T>
QCOMM_INLINE T read_as(const std::byte* from) {
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
QCOMM_INLINE void write_as(std::byte* to, T value) {
  memcpy(to, &value, sizeof value);
}

struct HostTeam {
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
  static QCOMM_INLINE int sum_over(const Box& box, const F& f) {
    const bool whole_rows = box.row_stride == static_cast<std::size_t>(box.columns);
    const int rows_in_run = whole_rows ? box.rows : 1;
    const int run = rows_in_run * box.columns;
    int total = 0;
    for (int row = 0; row < box.planes * box.rows; row += rows_in_run) {
      const int first = row * box.columns;
      const std::size_t start = box.row_start(row);
      QCOMM_INDEPENDENT
      for (int i = 0; i < run; ++i) total += f(first + i, start + static_cast<std::size_t>(i));
    }
    return total;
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

  static QCOMM_INLINE void increment(std::uint64_t* count) { ++*count; }

  /// Asks for the start of a row that lies anywhere. The processor finds the rest of a long one.
  template <class T>
  static QCOMM_INLINE void prefetch([[maybe_unused]] const T* row, [[maybe_unused]] int width) {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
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

  static QCOMM_INLINE void put(std::byte* to, std::uint64_t bytes, int /*count*/) {
    write_as(to, bytes);
  }

  static QCOMM_INLINE std::uint64_t get(const std::byte* from, int /*count*/) {
    return read_as<std::uint64_t>(from);
  }

 private:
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

/// The GPU form. `Threads` has `each`, `sum`, `once` and `prefix_sum`, each between two barriers.
template <class Threads>
struct DeviceTeam : Threads {
  template <class F>
  QCOMM_INLINE void tasks(int n, const F& f) const {
    this->each(n, f);
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int sum_over(const Box& box, const F& f) const {
    return this->sum(box.size(), [&](int i) QCOMM_LAMBDA { return f(i, box.at(i)); });
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int sum_rows(int n, const F& f) const {
    return this->sum(n * LaneColumns::lanes, [&](int i) QCOMM_LAMBDA {
      return f(i / LaneColumns::lanes, LaneColumns{i % LaneColumns::lanes});
    });
  }

  template <class Word>
  QCOMM_INLINE void accumulate(Word* a, int n, int stride) const {
    if (stride == 1) return this->prefix_sum(a, n);
    this->each(stride, [&](int column) QCOMM_LAMBDA {
      Word total = 0;
      for (int i = column; i < n; i += stride) a[i] = total += a[i];
    });
  }

  static QCOMM_INLINE void increment(std::uint64_t* count) {
    Kokkos::atomic_fetch_add(count, std::uint64_t{1});
  }

  static QCOMM_INLINE void put(std::byte* to, std::uint64_t bytes, int count) {
    for (int i = 0; i < count; ++i) to[i] = static_cast<std::byte>(bytes >> 8 * i);
  }

  static QCOMM_INLINE std::uint64_t get(const std::byte* from, int count) {
    std::uint64_t bytes = 0;
    for (int i = 0; i < count; ++i) bytes |= static_cast<std::uint64_t>(from[i]) << 8 * i;
    return bytes;
  }
};

/// Calls `f(position in the box, position in the array)`.
template <class Team, class F>
QCOMM_INLINE void each_in(const Team& team, const Box& box, const F& f) {
  static_cast<void>(team.sum_over(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
    f(i, at);
    return 0;
  }));
}

/// Calls `f()` on one thread.
template <class Team, class F>
QCOMM_INLINE void alone(const Team& team, const F& f) {
  static_cast<void>(team.once([&]() QCOMM_LAMBDA {
    f();
    return 0;
  }));
}

template <class Team>
QCOMM_INLINE void copy_bytes(const Team& team, std::byte* to, const std::byte* from, int count) {
  team.each(count, [&](int i) QCOMM_LAMBDA { to[i] = from[i]; });
}

}  // namespace qcomm::detail
