#pragma once

#include <Kokkos_Core.hpp>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/cpu_backend.hpp>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/exec/gpu_threads.hpp>
#include <string>

#ifdef QCOMM_GPU

namespace qcomm::detail {

// Kernels are launched on the instance's stream directly, because a Kokkos team can have only 48 KB
// of shared memory, and one tile of `ErrorBounded` takes 128 KB.

template <class Kernel>
__global__ __launch_bounds__(TileGrid<Kernel>::threads_per_block) void run_tiles(
    const TileGrid<Kernel> grid) {
  constexpr std::size_t subwarps = TileGrid<Kernel>::threads_per_block / subwarp_size;
  grid(blockIdx.x * subwarps + threadIdx.x / subwarp_size, GpuSubwarp{});
}

template <class Kernel>
using BlockFor = GpuBlock<LargeKernel<Kernel> ? 512 : 256>;

template <class Kernel>
__global__ __launch_bounds__(BlockFor<Kernel>::threads, 1) void run_teams(const Kernel kernel,
                                                                          std::size_t fast_bytes) {
  using Block = BlockFor<Kernel>;
  extern __shared__ __attribute__((aligned(64))) std::byte qcomm_shared[];
  kernel(DeviceTeam<Block>{{qcomm_shared}, {qcomm_shared + Block::shared_bytes, fast_bytes}},
         static_cast<int>(blockIdx.x));
}

template <>
struct Backend<GpuSpace> : DeviceTuning {
  using Memory = GpuSpace::memory_space;
  using PinnedMemory = Kokkos::SharedHostPinnedSpace;

  template <class Other>
  static constexpr bool reaches = Kokkos::SpaceAccessibility<GpuSpace, Other>::accessible;

  static std::string describe() { return GpuSpace::name(); }

  /// Scratch memory comes from the device that Kokkos chose.
  static void check(const GpuSpace& space, const void* buffer) {
    if (device_of(space) != kokkos_device()) {
      throw InvalidArgument(text("the instance is on device ", device_of(space),
                                 "; use one on Kokkos's device, ", kokkos_device()));
    }
    if (buffer != nullptr)
      place_of(buffer).require_device(kokkos_device(), gpu_limits().reads_host_memory);
  }

  template <class Kernel>
  static void launch(const GpuSpace& space, const Kernel& kernel, std::size_t tiles) {
    if (tiles == 0) return;
    const TileGrid<Kernel> grid{kernel, tiles};
    start<Kernel>(space, run_tiles<Kernel>, {grid.blocks(), TileGrid<Kernel>::threads_per_block},
                  grid);
  }

  static std::size_t teams_at_once(const GpuSpace& space) { return 4 * large_teams_at_once(space); }
  static std::size_t large_teams_at_once(const GpuSpace& /*space*/) {
    return gpu_limits().multiprocessors;
  }

  template <class Kernel>
  static void launch_teams(const GpuSpace& space, const Kernel& kernel, int teams) {
    using Block = BlockFor<Kernel>;
    if (teams == 0) return;
    const std::size_t fast = fast_bytes_of(kernel, gpu_limits().shared_bytes - Block::shared_bytes);
    start<Kernel>(space, run_teams<Kernel>,
                  {static_cast<std::size_t>(teams), Block::threads, Block::shared_bytes + fast},
                  kernel, fast);
  }

  static void copy(const GpuSpace& space, void* to, const void* from, std::size_t bytes) {
    if (bytes == 0) return;
    check_gpu(QCOMM_GPU(MemcpyAsync)(to, from, bytes, QCOMM_GPU(MemcpyDefault), stream_of(space)),
              "copy");
  }

  static void clear(const GpuSpace& space, void* to, std::size_t bytes) {
    check_gpu(QCOMM_GPU(MemsetAsync)(to, 0, bytes, stream_of(space)), "clear memory");
  }

  static void fence(const GpuSpace& space) { fence_instance(space); }

 private:
  struct Launch {
    std::size_t blocks;
    unsigned threads;
    std::size_t shared_bytes = 0;
  };

  /// Kokkos Tools see it as a `parallel_for` with the kernel's label.
  template <class Kernel, class... Arguments>
  static void start(const GpuSpace& space, void (*function)(Arguments...), const Launch& launch,
                    Arguments... arguments) {
    const auto* const entry = reinterpret_cast<const void*>(function);
    StreamAccess<GpuSpace>::select_device(space);
    // Always the most, because the setting is shared with other threads that launch this kernel.
    if (launch.shared_bytes > std::size_t{48} << 10) {
      check_gpu(
          QCOMM_GPU(FuncSetAttribute)(entry, QCOMM_GPU(FuncAttributeMaxDynamicSharedMemorySize),
                                      static_cast<int>(gpu_limits().shared_bytes)),
          "grant shared memory");
    }
    const bool watched = Kokkos::Tools::profileLibraryLoaded();
    std::uint64_t id = 0;
    if (watched) {
      Kokkos::Tools::beginParallelFor(label_of<Kernel>(),
                                      Kokkos::Tools::Experimental::device_id(space), &id);
    }
    std::array<void*, sizeof...(Arguments)> addresses{&arguments...};
    const auto code = QCOMM_GPU(LaunchKernel)(entry, dim3{static_cast<unsigned>(launch.blocks)},
                                              dim3{launch.threads}, addresses.data(),
                                              launch.shared_bytes, stream_of(space));
    if (watched) Kokkos::Tools::endParallelFor(id);
    check_gpu(code, "launch a kernel");
  }
};

}  // namespace qcomm::detail

#endif
