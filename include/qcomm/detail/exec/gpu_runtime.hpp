#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>

// The few calls that Kokkos does not offer, under one name for CUDA and HIP.

#if defined(KOKKOS_ENABLE_CUDA)
#define QCOMM_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define QCOMM_GPU(name) hip##name
#endif

namespace qcomm::detail {

/// What a transport needs in order to queue work on a space that has a stream.
template <class Space>
struct StreamAccess;

#ifdef QCOMM_GPU

static_assert(KOKKOS_VERSION >= 40000, "qcomm needs Kokkos 4 or later on a GPU.");

#ifdef KOKKOS_ENABLE_CUDA
using GpuSpace = Kokkos::Cuda;
using GpuPointerAttributes = cudaPointerAttributes;
inline constexpr auto multiprocessors_attribute = cudaDevAttrMultiProcessorCount;
inline constexpr auto shared_bytes_attribute = cudaDevAttrMaxSharedMemoryPerBlockOptin;
inline cudaStream_t stream_of(const GpuSpace& space) { return space.cuda_stream(); }
inline int device_of(const GpuSpace& space) { return space.cuda_device(); }
#else
using GpuSpace = Kokkos::HIP;
using GpuPointerAttributes = hipPointerAttribute_t;
inline constexpr auto multiprocessors_attribute = hipDeviceAttributeMultiprocessorCount;
inline constexpr auto shared_bytes_attribute = hipDeviceAttributeMaxSharedMemoryPerBlock;
inline hipStream_t stream_of(const GpuSpace& space) { return space.hip_stream(); }
inline int device_of(const GpuSpace& space) { return space.hip_device(); }
#endif

/// The runtime's number for the device that Kokkos chose. `Kokkos::device_id` is not that: it
/// counts within KOKKOS_VISIBLE_DEVICES.
inline int kokkos_device() {
  static const int device = device_of(GpuSpace{});  // Once, since making an instance allocates.
  return device;
}

inline void check_gpu(QCOMM_GPU(Error_t) code, const char* action) {
  if (code != QCOMM_GPU(Success)) {
    throw Error(text("the GPU failed to ", action, ": ", QCOMM_GPU(GetErrorString)(code)));
  }
}

struct GpuLimits {
  std::size_t multiprocessors;
  std::size_t shared_bytes;  ///< The most that one block can have.
};

/// Of Kokkos's device.
inline const GpuLimits& gpu_limits() {
  const auto ask = [](auto attribute) {
    int value = 0;
    check_gpu(QCOMM_GPU(DeviceGetAttribute)(&value, attribute, kokkos_device()), "tell its limits");
    return static_cast<std::size_t>(value);
  };
  static const GpuLimits limits{ask(multiprocessors_attribute), ask(shared_bytes_attribute)};
  return limits;
}

template <>
struct StreamAccess<GpuSpace> {
  static QCOMM_GPU(Stream_t) stream(const GpuSpace& space) { return stream_of(space); }

  /// Whether a fence would return at once.
  static bool is_idle(const GpuSpace& space) {
    const auto code = QCOMM_GPU(StreamQuery)(stream_of(space));
    if (code == QCOMM_GPU(ErrorNotReady)) return false;
    check_gpu(code, "finish its work");
    return true;
  }

  static int device() { return kokkos_device(); }

  /// Makes Kokkos's device the calling thread's, for libraries that take it from there.
  static void select_device() { check_gpu(QCOMM_GPU(SetDevice)(kokkos_device()), "be selected"); }
};

/// Whether the host would fault on this address.
inline bool is_device_address(const void* address) {
  GpuPointerAttributes attributes{};
  if (QCOMM_GPU(PointerGetAttributes)(&attributes, address) != QCOMM_GPU(Success)) {
    static_cast<void>(QCOMM_GPU(GetLastError)());  // Some runtimes fail on plain host memory.
    return false;
  }
#ifdef KOKKOS_ENABLE_HIP
  if (attributes.isManaged != 0) return false;
#endif
  return attributes.type == QCOMM_GPU(MemoryTypeDevice);
}

#else

inline bool is_device_address(const void* /*address*/) { return false; }

#endif

}  // namespace qcomm::detail
