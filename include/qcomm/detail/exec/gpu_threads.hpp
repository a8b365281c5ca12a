#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/device_team.hpp>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/exec/warp_lanes.hpp>

// How the threads of a GPU work together: a subwarp on a tile, and a block as a team.

#ifdef QCOMM_GPU

// Kernels are functions for host and device alike, so the host's pass compiles these too. It never
// runs them, and has no intrinsics.
#if defined(__CUDA_ARCH__)
#define QCOMM_INTRINSIC(on_cuda, on_hip) on_cuda
#elif defined(__HIP_DEVICE_COMPILE__)
#define QCOMM_INTRINSIC(on_cuda, on_hip) on_hip
#else
#define QCOMM_INTRINSIC(on_cuda, on_hip) 0U
#endif

namespace qcomm::detail {

/// A warp, or half of a wavefront of 64.
inline constexpr int warp_size = 32;

QCOMM_INLINE int thread_in_block() {
  return static_cast<int>(QCOMM_INTRINSIC(threadIdx.x, threadIdx.x));
}

/// The same, read anew. A compiler would otherwise compute each phase's addresses before a kernel's
/// outermost loop, and run out of registers.
QCOMM_INLINE int thread_in_phase() {
  int thread = thread_in_block();
#ifdef __CUDA_ARCH__
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
#endif
  return thread;
}

QCOMM_INLINE void block_barrier() {
  static_cast<void>(QCOMM_INTRINSIC(__syncthreads(), __syncthreads()));
}

/// The value of the thread whose number differs in the bit `distance`. Each `Width` neighbouring
/// threads must call it together.
template <int Width, class T>
QCOMM_INLINE T value_of_partner([[maybe_unused]] T value, [[maybe_unused]] int distance) {
  [[maybe_unused]] const unsigned members = ~0U >> (warp_size - Width)
                                                       << (thread_in_block() & (warp_size - Width));
  return static_cast<T>(QCOMM_INTRINSIC(__shfl_xor_sync(members, value, distance),
                                        __shfl_xor(value, distance, Width)));
}

/// Joins the values of each `Width` neighbouring threads, and gives all of them the result.
template <int Width, class T, class Join>
QCOMM_INLINE T join_neighbours(T value, const Join& join) {
  for (int distance = 1; distance < Width; distance *= 2)
    value = join(value, value_of_partner<Width>(value, distance));
  return value;
}

/// A bit from each of the `members` of a warp.
QCOMM_INLINE std::uint32_t warp_ballot([[maybe_unused]] bool bit, std::uint32_t members = ~0U) {
  return members &
         static_cast<std::uint32_t>(QCOMM_INTRINSIC(
             __ballot_sync(members, bit), __ballot(bit) >> (__lane_id() & unsigned{warp_size})));
}

struct GpuSubwarp {
  static QCOMM_INLINE int lane() { return thread_in_block() & (subwarp_size - 1); }
  static QCOMM_INLINE constexpr bool may_write() { return true; }

  template <class T, int N>
  static QCOMM_INLINE Array<T, N> from_partner(Array<T, N> values, int distance) {
    for (int i = 0; i < N; ++i) values[i] = value_of_partner<subwarp_size>(values[i], distance);
    return values;
  }

  template <class T>
  static QCOMM_INLINE T max(T value) {
    return join_neighbours<subwarp_size>(value, [](T a, T b) { return greater(a, b); });
  }

  template <class T>
  static QCOMM_INLINE T sum(T value) {
    return join_neighbours<subwarp_size>(value, [](T a, T b) { return a + b; });
  }
};

/// The `Threads` of a `DeviceTeam`. The barrier before each phase lets every thread finish reading
/// what the phase may overwrite.
template <int Threads>
struct GpuBlock {
  static_assert(Threads >= warp_size && (Threads & (Threads - 1)) == 0,
                "Warps are joined in pairs.");

  static constexpr int threads = Threads;
  static constexpr std::size_t shared_bytes = Threads * sizeof(std::uint64_t);

  struct FourVotes {
    QCOMM_INLINE std::uint32_t operator()(bool bit) const { return warp_ballot(bit, 15); }
  };

  std::byte* shared;

  template <class Word>
  [[nodiscard]] QCOMM_INLINE Word* partials() const {
    return reinterpret_cast<Word*>(shared);
  }

  template <class F>
  static QCOMM_INLINE void each(int n, const F& f) {
    block_barrier();
    for (int i = thread_in_phase(); i < n; i += Threads) f(i);
    block_barrier();
  }

  template <class F, class Join>
  [[nodiscard]] QCOMM_INLINE auto reduce(int n, const F& f, const Join& join) const {
    using Total = decltype(f(0));
    const int thread = thread_in_phase();
    Total total = 0;
    block_barrier();
    for (int i = thread; i < n; i += Threads) total = join(total, f(i));
    total = join_neighbours<warp_size>(total, join);
    if (thread % warp_size == 0) partials<Total>()[thread / warp_size] = total;
    block_barrier();
    constexpr int warps = Threads / warp_size;
    return join_neighbours<warps>(partials<Total>()[thread % warps], join);
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int once(const F& f) const {
    each(1, [&](int /*thread*/) QCOMM_LAMBDA { *partials<int>() = f(); });
    return *partials<int>();
  }

  template <class Read, class Write>
  static QCOMM_INLINE void exchange(const Read& read, const Write& write) {
    block_barrier();
    const auto found = read(thread_in_block());
    block_barrier();
    write(thread_in_block(), found);
    block_barrier();
  }

  template <class F>
  static QCOMM_INLINE void mark(int n, std::uint32_t* marks, const F& f) {
    each(Threads, [&](int t) QCOMM_LAMBDA {
      read_ahead(
          t, round_up(n, int{warp_size}), Threads,
          [&](int i) QCOMM_LAMBDA { return f(lesser(i, n - 1)); },
          [&](int i, bool set) QCOMM_LAMBDA {
            const std::uint32_t word = warp_ballot(set && i < n);
            if (i % warp_size == 0) marks[i / warp_size] = word;
          });
    });
  }

  static QCOMM_INLINE void increment([[maybe_unused]] std::uint32_t* count,
                                     [[maybe_unused]] std::uint32_t by) {
    static_cast<void>(QCOMM_INTRINSIC(atomicAdd(count, by), atomicAdd(count, by)));
  }

  static QCOMM_INLINE std::uint32_t await(const volatile std::uint32_t* word) {
    std::uint32_t value = 0;
    while (value == 0) value = *word;
    return value;
  }
};

}  // namespace qcomm::detail

#undef QCOMM_INTRINSIC

#endif
