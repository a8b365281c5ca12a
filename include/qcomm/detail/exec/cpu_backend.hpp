#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/exec/host_team.hpp>
#include <qcomm/detail/exec/isa.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string>
#include <string_view>
#include <thread>

namespace qcomm::detail {

/// Labels are built once: Kokkos takes them as std::string, which would allocate on every launch.
template <class Named>
const std::string& label_of() {
  static_assert(std::char_traits<char>::length(Named::label) <= 15,
                "Kokkos 5 copies a label at each launch, and a longer one would allocate.");
  static const auto* const label = new std::string{Named::label};  // Outlives static destructors.
  return *label;
}

template <class Space>
void fence_instance(const Space& space) {
#if KOKKOS_VERSION >= 30500
  static const auto* const label = new std::string{"qcomm::fence"};
  space.fence(*label);
#else
  space.fence();
#endif
}

inline const std::thread::id first_thread = std::this_thread::get_id();

/// Kokkos's Threads backend, and its OpenMP before version 4, launch only from the first thread.
template <class Space>
bool may_launch_here() {
  const std::string_view backend = Space::name();
  const bool restricted = backend == "Threads" || (backend == "OpenMP" && KOKKOS_VERSION < 40000);
  return !restricted || std::this_thread::get_id() == first_thread;
}

/// Gives each thread one run of tiles.
template <class Kernel>
struct CpuTasks {
  Kernel kernel;
  std::size_t tiles;
  std::size_t tasks;
  Isa isa;

  void operator()(std::size_t task) const {
    run_on_cpu(isa, kernel, part_begin(tiles, tasks, task), part_begin(tiles, tasks, task + 1));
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

  template <class Other>
  static constexpr bool reaches = Kokkos::SpaceAccessibility<Space, Other>::accessible;

  /// Throws if this instance cannot work on the buffer, although its type says so.
  static void check(const Space& /*space*/, const void* buffer) {
    if (is_device_address(buffer)) {
      throw InvalidArgument("a span must be host memory; pass device memory as a Kokkos::View");
    }
  }

  static std::string describe() { return text(Space::name(), ", ", name(active_isa().load())); }

  /// Runs `kernel(lanes, first, last)` over the tiles. On a CPU it is complete on return.
  template <class Kernel>
  static void launch(const Space& space, const Kernel& kernel, std::size_t tiles,
                     std::size_t fewest_tiles_for_a_thread = 32) {
    if (tiles == 0) return;
    const std::size_t tasks = std::clamp<std::size_t>(
        tiles / fewest_tiles_for_a_thread, 1, static_cast<std::size_t>(space.concurrency()));
    // Waking a pool of threads for one task costs more than the task, unless a tool wants to see
    // it.
    const bool alone =
        tasks == 1 && space.concurrency() > 1 && !Kokkos::Profiling::profileLibraryLoaded();
    if (alone || !may_launch_here<Space>()) {
      fence(space);
      return run_on_cpu(active_isa().load(), kernel, 0, tiles);
    }
    using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::size_t>>;
    Kokkos::parallel_for(label_of<Kernel>(), Policy{space, 0, tasks}.set_chunk_size(1),
                         CpuTasks<Kernel>{kernel, tiles, tasks, active_isa().load()});
    fence(space);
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
};

}  // namespace qcomm::detail
