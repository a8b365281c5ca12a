#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <new>
#include <string_view>
#include <thread>
#include <type_traits>

// A started call runs on a worker thread while the program's thread may be using Kokkos, and ranks
// may be threads. Some builds of Kokkos do not allow for that.

namespace qcomm::detail {

inline const std::thread::id first_thread = std::this_thread::get_id();

/// Kokkos's Threads backend, and its OpenMP before version 4, launch only from the first thread.
template <class Space>
bool may_launch_here() {
  const std::string_view backend = Space::name();
  const bool restricted = backend == "Threads" || (backend == "OpenMP" && KOKKOS_VERSION < 40000);
  return !restricted || std::this_thread::get_id() == first_thread;
}

/// Returns an instance that works in order with `space`, and that another thread may copy.
template <class Space>
Space instance_for_any_thread(const Space& space) {
#if defined(KOKKOS_INTERNAL_NOT_PARALLEL) || defined(KOKKOS_ENABLE_ATOMICS_BYPASS)
  // Such a Kokkos counts an instance's copies without atomics. A new instance has a count of its
  // own, and is in order with every other, since Serial's kernels are complete on return.
  if constexpr (std::is_same_v<Space, Kokkos::Serial>) return {};
#endif
  return space;
}

/// What allocates and frees the memory of a Kokkos memory space, on any thread.
template <class Memory>
struct AllocatorOf : Memory {};

#ifdef KOKKOS_ENABLE_THREADS
/// `HostSpace` fences every backend before it frees. From another thread, the fence of Threads
/// erases the kernel that the program is launching.
template <>
struct AllocatorOf<Kokkos::HostSpace> {
  static constexpr std::align_val_t alignment{64};

  static void* allocate(const char* /*label*/, std::size_t bytes) {
    return ::operator new(bytes, alignment);
  }

  static void deallocate(const char* /*label*/, void* data, std::size_t /*bytes*/) {
    ::operator delete(data, alignment);
  }
};
#endif

}  // namespace qcomm::detail
