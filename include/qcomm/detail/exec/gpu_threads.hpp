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

QCOMM_INLINE void block_barrier() {
  static_cast<void>(QCOMM_INTRINSIC(__syncthreads(), __syncthreads()));
}

/// Joins the values of each `Width` neighbouring threads, and gives all of them the result.
template <int Width, class T, class Join>
QCOMM_INLINE T join_neighbours(T value, const Join& join) {
  [[maybe_unused]] const unsigned members = ~0U >> (warp_size - Width)
                                                       << (thread_in_block() & (warp_size - Width));
  for (int distance = 1; distance < Width; distance *= 2) {
    value = join(value, static_cast<T>(QCOMM_INTRINSIC(__shfl_xor_sync(members, value, distance),
                                                       __shfl_xor(value, distance, Width))));
  }
  return value;
}

/// A bit from each thread of a warp.
QCOMM_INLINE std::uint32_t warp_ballot([[maybe_unused]] bool bit) {
  return static_cast<std::uint32_t>(QCOMM_INTRINSIC(
      __ballot_sync(~0U, bit), __ballot(bit) >> (__lane_id() & unsigned{warp_size})));
}

struct GpuSubwarp {
  static QCOMM_INLINE int lane() { return thread_in_block() & (subwarp_size - 1); }
  static QCOMM_INLINE constexpr bool may_write() { return true; }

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

  std::byte* shared;

  template <class Word>
  [[nodiscard]] QCOMM_INLINE Word* partials() const {
    return reinterpret_cast<Word*>(shared);
  }

  template <class F>
  static QCOMM_INLINE void each(int n, const F& f) {
    block_barrier();
    for (int i = thread_in_block(); i < n; i += Threads) f(i);
    block_barrier();
  }

  template <class F, class Join>
  [[nodiscard]] QCOMM_INLINE auto reduce(int n, const F& f, const Join& join) const {
    using Total = decltype(f(0));
    const int thread = thread_in_block();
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

  static QCOMM_INLINE void increment([[maybe_unused]] std::uint32_t* count) {
    static_cast<void>(QCOMM_INTRINSIC(atomicAdd(count, 1U), atomicAdd(count, 1U)));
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
