#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/floats.hpp>

// Kernels whose tiles are too large for a warp are written as phases of a `Team`: one thread on a
// CPU (`HostTeam`), and a block of threads on a GPU (`DeviceTeam`). Phases share memory, and each
// ends before the next begins. Code between phases runs on every thread, so it must not write.
// A `Team` has
//   threads, is_device       how many threads it has, and whether it is the GPU form
//   vectorized(f)            f(), which runs phases and holds copies of what it needs. On a CPU it
//                            is a function of its own for each instruction set, which kernels share
//   each(n, f)               f(i) for independent, light items, which a CPU vectorizes
//   tasks(n, f)              the same for heavy ones
//   sum(n, f), max(n, f)     the sum or the largest of f(i), from 0, known to all threads
//   unite(n, f)              the same for the bits of f(i)
//   in_fours(n, f)           the sum of f(i, lockstep), where four threads may share an item: see
//   lockstep.hpp gather(n, read, use)     use(i, read(i)); a GPU thread has several reads in flight
//   sum_over(box, a, f)      the sum of f(position in the box, the value of array a there)
//   store_over(box, b, a, f) puts f(b[position in the box]) in array a
//   each_in(box, f)          f(position in the box, position in the array)
//   sum_rows(n, f)           the sum of f(row, this thread's share of its columns)
//   once(f)                  f() on one thread; its int is known to all
//   accumulate(a, n, s)      a[i] += a[i - s] for rising i
//   running_max(a, n)        a[i] = max(a[i], a[i - 1]) for rising i
//   differences(a, b, n, s, x)  undoes accumulate, with x before the start; returns a or b
//   mark(n, marks, f)        sets bit i of an array of 32-bit words to f(i)
//   each_marked(marks, first, end, f)  f(i) for the set bits from first to end
//   copy(to, from, n)        bytes, at any alignment
//   fast_memory()            on a GPU, the block's shared memory
// and, for use within a phase,
//   put, get                 up to 8 bytes. A CPU may touch all 8, and runs tasks in order; a GPU
//                            reads the aligned 64-bit words that hold them
//   increment(count, by)     atomically among the team's threads
//   await(word)              the value of a word that another team sets, once it is not 0
//
// A kernel that uses fast memory says how much with `fast_bytes(limit)`. One that is `large` gets
// more threads, and a multiprocessor to itself.

// Sequential code that is compiled once, and not again for each instruction set.
#define QCOMM_OUTLINE KOKKOS_FUNCTION __attribute__((noinline))

// The same for phases of a team. A GPU inlines them, so that their arguments stay in registers.
#ifdef QCOMM_GPU_PASS
#define QCOMM_CPU_OUTLINE QCOMM_INLINE
#else
#define QCOMM_CPU_OUTLINE QCOMM_OUTLINE
#endif

#if defined(__CUDACC__) || defined(__clang__)
#define QCOMM_INDEPENDENT  // These check for overlap at run time.
#define QCOMM_ROLLED
#else
#define QCOMM_INDEPENDENT _Pragma("GCC ivdep")
// g++ would unroll a loop of one vector's length first, and then fail to vectorize it.
#define QCOMM_ROLLED _Pragma("GCC unroll 1")
#endif

namespace qcomm::detail {

/// Divides numbers below 2^15 by one divisor of up to 2^15, exactly and with one product.
class SmallDivisor {
 public:
  QCOMM_INLINE explicit SmallDivisor(int divisor)
      : reciprocal_{divide_up(1U << 31, static_cast<std::uint32_t>(divisor))} {}

  [[nodiscard]] QCOMM_INLINE int divide(int number) const {
    return static_cast<int>(std::uint64_t{2 * static_cast<std::uint32_t>(number)} * reciprocal_ >>
                            32);
  }

 private:
  std::uint32_t reciprocal_;
};

/// A block of an array, slowest dimension first. It has 1 to 2^15 values.
struct Box {
  std::size_t origin;
  std::size_t plane_stride;
  std::size_t row_stride;
  int planes;
  int rows;
  int columns;
  SmallDivisor by_rows{rows};
  SmallDivisor by_columns{columns};

  [[nodiscard]] QCOMM_INLINE int size() const { return planes * rows * columns; }

  /// The box as an array of its own.
  [[nodiscard]] QCOMM_INLINE Box by_itself() const {
    const auto row = static_cast<std::size_t>(columns);
    return {0,         static_cast<std::size_t>(rows) * row, row, planes, rows, columns, by_rows,
            by_columns};
  }

  /// Rows are counted through all planes.
  [[nodiscard]] QCOMM_INLINE std::size_t row_start(int row) const {
    const int plane = by_rows.divide(row);
    return origin + static_cast<std::uint32_t>(plane) * plane_stride +
           static_cast<std::uint32_t>(row - plane * rows) * row_stride;
  }

  /// How many values lie from its i-th to the end of that one's row.
  [[nodiscard]] QCOMM_INLINE int left_in_row(int i) const {
    return (by_columns.divide(i) + 1) * columns - i;
  }

  /// Where its i-th value lies in the array.
  [[nodiscard]] QCOMM_INLINE std::size_t at(int i) const {
    const int row = by_columns.divide(i);
    return row_start(row) + static_cast<std::uint32_t>(i - row * columns);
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
#ifdef QCOMM_GPU_PASS
  return static_cast<int>(__popc(bits));
#else
  bits -= bits >> 1 & 0x55555555U;
  bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0f0f0f0fU) * 0x01010101U >> 24);
#endif
}

/// The index of the lowest set bit. `bits` must not be 0.
QCOMM_INLINE int lowest_one(std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

/// Calls `f(i)` in rising order for the bits from `first` to `end` that are set.
template <class F>
QCOMM_INLINE void each_one(const std::uint32_t* marks, int first, int end, const F& f) {
  for (int at = first / 32 * 32; at < end; at += 32) {
    std::uint32_t word = marks[at / 32] & ~0U << greater(first - at, 0);
    if (end - at < 32) word &= (1U << (end - at)) - 1;
    for (; word != 0; word &= word - 1) f(at + lowest_one(word));
  }
}

/// Reads a `T` from an address that need not be aligned.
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

/// Calls `f()` on one thread.
template <class Team, class F>
QCOMM_INLINE void alone(const Team& team, const F& f) {
  static_cast<void>(team.once([&]() QCOMM_LAMBDA {
    f();
    return 0;
  }));
}

/// Sets a flag that other teams may set too.
template <class Team>
QCOMM_INLINE void raise_flag(const Team& team, std::uint64_t* flag) {
  alone(team, [&]() QCOMM_LAMBDA { Kokkos::atomic_fetch_max(flag, std::uint64_t{1}); });
}

/// Reads such a flag, with the same result on all threads.
template <class Team>
QCOMM_INLINE bool is_raised(const Team& team, std::uint64_t* flag) {
  return team.once([&]() QCOMM_LAMBDA {
    return int{Kokkos::atomic_fetch_add(flag, std::uint64_t{0}) != 0};
  }) != 0;
}

/// Replaces each of `a` with `f` of it.
template <class Team, class X, class F>
QCOMM_INLINE void update(const Team& team, X* a, int n, const F& f) {
  team.gather(
      n, [&](int i) QCOMM_LAMBDA { return a[i]; }, [&](int i, X x) QCOMM_LAMBDA { a[i] = f(x); });
}

/// Hands out a team's fast memory. Every thread has its own copy, and all make the same calls.
struct FastMemory {
  std::byte* next = nullptr;  ///< At first aligned to 64 bytes.
  std::size_t left = 0;

  /// Room for `count` objects, or `fallback` if they do not fit.
  template <class X>
  QCOMM_INLINE X* take(X* fallback, std::size_t count = 1) {
    const std::size_t bytes = count * sizeof(X);
    if (left == 0 || bytes > left) return fallback;
    left -= bytes;
    next += bytes;
    return reinterpret_cast<X*>(next - bytes);
  }
};

/// What `FastMemory` hands out of `limit` bytes, if it is asked for objects of these types in this
/// order.
template <class... Objects>
constexpr std::size_t fast_bytes_for(std::size_t limit) {
  std::size_t used = 0;
  ((used += used + sizeof(Objects) <= limit ? sizeof(Objects) : 0), ...);
  return used;
}

template <class Kernel>
std::size_t fast_bytes_of([[maybe_unused]] const Kernel& kernel,
                          [[maybe_unused]] std::size_t limit) {
  if constexpr (requires { kernel.fast_bytes(limit); }) {
    return kernel.fast_bytes(limit);
  } else {
    return 0;
  }
}

template <class Kernel>
concept LargeKernel = requires { requires Kernel::large; };

}  // namespace qcomm::detail
