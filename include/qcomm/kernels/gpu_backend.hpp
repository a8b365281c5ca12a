#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/detail/gpu_runtime.hpp>
#include <qcomm/kernels/cpu_backend.hpp>
#include <qcomm/kernels/kokkos_team.hpp>
#include <qcomm/kernels/warp_lanes.hpp>
#include <string>

#ifdef QCOMM_GPU

namespace qcomm::detail {

/// The vector lanes of one thread of a Kokkos team.
struct GpuWarp {
  int index;

  [[nodiscard]] QCOMM_INLINE int lane() const { return index; }
  static QCOMM_INLINE constexpr bool may_write() { return true; }

  template <class T>
  static QCOMM_INLINE T max(T value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
      value = __reduce_max_sync(~0U, value);  // One instruction in place of five shuffles.
    } else
#endif
    {
      for (int mask = 1; mask < warp_size; mask *= 2) value = greater(value, partner(value, mask));
    }
    return value;
  }

  template <class T>
  static QCOMM_INLINE T sum(T value) {
    for (int mask = 1; mask < warp_size; mask *= 2) value += partner(value, mask);
    return value;
  }

 private:
  template <class T>
  static QCOMM_INLINE T partner(T value, [[maybe_unused]] int mask) {
#if defined(__CUDA_ARCH__)
    return __shfl_xor_sync(~0U, value, mask);
#elif defined(__HIP_DEVICE_COMPILE__)
    return __shfl_xor(value, mask, warp_size);
#else
    return value;  // The host's pass of the compiler; never run.
#endif
  }
};

template <class Kernel>
struct GpuTeams {
  using Policy =
      Kokkos::TeamPolicy<GpuSpace,
                         Kokkos::LaunchBounds<WarpGrid<Kernel>::warps_per_team * warp_size, 1>>;

  WarpGrid<Kernel> grid;

  // With as many vector lanes as indices, each lane runs one and all run together.
  QCOMM_INLINE void operator()(const typename Policy::member_type& team) const {
    Kokkos::parallel_for(Kokkos::ThreadVectorRange(team, int{warp_size}), [&](int lane) {
      grid(team.league_rank(), team.team_rank(), GpuWarp{lane});
    });
  }
};

template <>
struct Backend<GpuSpace> : DeviceTuning {
  using Memory = GpuSpace::memory_space;
  using PinnedMemory = Kokkos::SharedHostPinnedSpace;

  template <class Other>
  static constexpr bool reaches = Kokkos::SpaceAccessibility<GpuSpace, Other>::accessible;

  static std::string describe() { return GpuSpace::name(); }

  /// Scratch memory comes from the device that Kokkos chose.
  static void check(const GpuSpace& space, const void* /*buffer*/) {
    if (device_of(space) != Kokkos::device_id()) {
      throw InvalidArgument(text("the instance is on device ", device_of(space),
                                 "; use one on Kokkos's device, ", Kokkos::device_id()));
    }
  }

  template <class Kernel>
  static void launch(const GpuSpace& space, const Kernel& kernel, std::size_t tiles) {
    if (tiles == 0) return;
    const WarpGrid<Kernel> grid{kernel, tiles};
    const typename GpuTeams<Kernel>::Policy policy{space, static_cast<int>(grid.teams()),
                                                   WarpGrid<Kernel>::warps_per_team, warp_size};
    Kokkos::parallel_for(label_of<Kernel>(), policy, GpuTeams<Kernel>{grid});
  }

  static std::size_t teams_at_once(const GpuSpace& /*space*/) { return 256; }

  template <class Kernel>
  static void launch_teams(const GpuSpace& space, const Kernel& kernel, int teams) {
    launch_kokkos_teams<256>(space, kernel, teams);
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
};

}  // namespace qcomm::detail

#endif
