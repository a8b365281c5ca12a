#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/exec/host_team.hpp>
#include <qcomm/detail/exec/isa.hpp>
#include <qcomm/detail/exec/other_threads.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>

namespace qcomm::detail {

__attribute__((cold, noinline)) inline const std::string* keep_label(const char* label) {
  return new std::string{label};  // Outlives static destructors.
}

/// Labels are built once: Kokkos takes them as std::string, which would allocate on every launch.
template <class Named>
const std::string& label_of() {
  static_assert(std::char_traits<char>::length(Named::label) <= 15,
                "Kokkos 5 copies a label at each launch, and a longer one would allocate.");
  static const auto* const label = keep_label(Named::label);
  return *label;
}

template <class Space>
void fence_instance(const Space& space) {
#if KOKKOS_VERSION >= 30500
  static const auto* const label = keep_label("qcomm::fence");
  space.fence(*label);
#else
  space.fence();
#endif
}

/// Gives each thread one run of tiles. It does not know the kernel's type, so that Kokkos's launch
/// is compiled once for all kernels.
struct CpuTasks {
  FunctionRef<void(std::size_t first, std::size_t last)> run;
  std::size_t tiles;
  std::size_t tasks;

  void operator()(std::size_t task) const {
    run(part_begin(tiles, tasks, task), part_begin(tiles, tasks, task + 1));
  }
};

/// A team kernel as runs of tiles: a thread is a whole team.
template <class Kernel>
struct CpuTeams {
  static constexpr const char* label = Kernel::label;
  static constexpr bool is_scalar = ScalarKernel<Kernel>;

  Kernel kernel;

  QCOMM_INLINE void operator()(HostLanes /*lanes*/, std::size_t first, std::size_t last) const {
    for (std::size_t team = first; team < last; ++team) kernel(HostTeam{}, static_cast<int>(team));
  }
};

/// All that qcomm asks of an execution space. This is the form for CPUs; devices specialize it.
template <class Space>
struct Backend {
  static_assert(Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible,
                "qcomm runs on Kokkos's CPU backends, on CUDA and on HIP, but not on this space.");

  using Memory = Kokkos::HostSpace;
  using PinnedMemory = Kokkos::HostSpace;
  static constexpr bool is_device = false;
  static constexpr std::size_t message_bytes = std::size_t{32} << 10;  // Stays in cache.
  static constexpr std::size_t scratch_budget = std::size_t{8} << 20;
  static constexpr std::size_t varying_factor = 1;  // These two are as in `DeviceTuning`.
  static constexpr std::size_t values_in_round = std::size_t{1} << 19;

  template <class Other>
  static constexpr bool reaches = [] {
    if constexpr (Kokkos::is_memory_space<Other>::value) {
      return bool{Kokkos::SpaceAccessibility<Space, Other>::accessible};
    } else {
      return false;
    }
  }();

  /// Throws if this instance cannot work on the buffer, although its type says so.
  static void check(const Space& /*space*/, const void* buffer) {
    if (is_device_address(buffer)) {
      throw InvalidArgument(
          "a span must be host memory here; pass device memory as a Kokkos::View, or as a span of "
          "libcu++ together with an execution-space instance");
    }
  }

  static std::string describe() { return text(Space::name(), ", ", name(active_isa().load())); }

  /// Runs `kernel(lanes, first, last)` over the tiles. On a CPU it is complete on return.
  template <class Kernel>
  static void launch(const Space& space, const Kernel& kernel, std::size_t tiles,
                     std::size_t fewest_tiles_for_a_thread = 32) {
    const auto run = [&kernel](std::size_t first, std::size_t last) {
      run_on_cpu(active_isa().load(), kernel, first, last);
    };
    launch_tasks(space, label_of<Kernel>(), {run, tiles, tiles / fewest_tiles_for_a_thread});
  }

  /// How many teams it takes to keep the space busy.
  static std::size_t teams_at_once(const Space& space) {
    return static_cast<std::size_t>(space.concurrency());
  }

  /// The same for a `LargeKernel`.
  static std::size_t large_teams_at_once(const Space& space) { return teams_at_once(space); }

  /// Runs `kernel(team, index)` for each team.
  template <class Kernel>
  static void launch_teams(const Space& space, const Kernel& kernel, int teams) {
    launch(space, CpuTeams<Kernel>{kernel}, static_cast<std::size_t>(teams), 1);
  }

  /// Copies between any two of host and space memory, in order with the instance.
  static void copy(const Space& /*space*/, void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }

  static void clear(const Space& /*space*/, void* to, std::size_t bytes) {
    std::memset(to, 0, bytes);
  }

  /// The Threads backend's fence would disturb a kernel that its own thread is running.
  static void fence(const Space& space) {
    if (may_launch_here<Space>()) fence_instance(space);
  }

 private:
  __attribute__((noinline)) static void launch_tasks(const Space& space, const std::string& label,
                                                     CpuTasks work) {
    if (work.tiles == 0) return;
    work.tasks =
        std::clamp<std::size_t>(work.tasks, 1, static_cast<std::size_t>(space.concurrency()));
    // A launch can cost more than a single task, so Kokkos gets that only if a tool wants to see
    // it.
    const bool alone = work.tasks == 1 && !Kokkos::Profiling::profileLibraryLoaded();
    if (alone || !may_launch_here<Space>()) {
      fence(space);
      return work.run(0, work.tiles);
    }
    using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::size_t>>;
    Kokkos::parallel_for(label, Policy{space, 0, work.tasks}.set_chunk_size(1), work);
    fence(space);
  }
};

}  // namespace qcomm::detail
