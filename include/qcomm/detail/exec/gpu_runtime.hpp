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

/// Where an address lies.
struct MemoryPlace {
  enum class Kind { host, shared, device };  ///< `shared` is pinned or managed memory.

  Kind kind = Kind::host;
  int device = 0;

  /// Throws unless kernels on the `own` device should work there.
  void require_device(int own, bool reads_host_memory) const {
    if (kind == Kind::device && device != own) {
      throw InvalidArgument(text("the buffer is on device ", device,
                                 ", but the instance is on device ", own,
                                 "; allocate it there, or start Kokkos on device ", device));
    }
    if (kind == Kind::host && !reads_host_memory) {
      throw InvalidArgument(text("the buffer is in host memory, which the instance on device ", own,
                                 " cannot read; pass device memory"));
    }
  }
};

#ifdef QCOMM_GPU

static_assert(KOKKOS_VERSION >= 40100, "qcomm needs Kokkos 4.1 or later on a GPU.");

#ifdef KOKKOS_ENABLE_CUDA
using GpuSpace = Kokkos::Cuda;
using GpuPointerAttributes = cudaPointerAttributes;
inline constexpr auto multiprocessors_attribute = cudaDevAttrMultiProcessorCount;
inline constexpr auto shared_bytes_attribute = cudaDevAttrMaxSharedMemoryPerBlockOptin;
inline constexpr auto host_access_attribute = cudaDevAttrPageableMemoryAccess;
inline cudaStream_t stream_of(const GpuSpace& space) { return space.cuda_stream(); }
inline int device_of(const GpuSpace& space) { return space.cuda_device(); }
#else
static_assert(HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR >= 505, "qcomm needs ROCm 5.5 or later.");
using GpuSpace = Kokkos::HIP;
using GpuPointerAttributes = hipPointerAttribute_t;
inline constexpr auto multiprocessors_attribute = hipDeviceAttributeMultiprocessorCount;
inline constexpr auto shared_bytes_attribute = hipDeviceAttributeMaxSharedMemoryPerBlock;
inline constexpr auto host_access_attribute = hipDeviceAttributePageableMemoryAccess;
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
  bool reads_host_memory;
};

/// The hardware limits of the device that Kokkos chose.
inline const GpuLimits& gpu_limits() {
  const auto ask = [](auto attribute) {
    int value = 0;
    check_gpu(QCOMM_GPU(DeviceGetAttribute)(&value, attribute, kokkos_device()), "tell its limits");
    return static_cast<std::size_t>(value);
  };
  static const GpuLimits limits{ask(multiprocessors_attribute), ask(shared_bytes_attribute),
                                ask(host_access_attribute) != 0};
  return limits;
}

inline MemoryPlace place_of(const void* address) {
  GpuPointerAttributes attributes{};
  if (QCOMM_GPU(PointerGetAttributes)(&attributes, address) != QCOMM_GPU(Success)) {
    static_cast<void>(QCOMM_GPU(GetLastError)());  // Some runtimes fail on plain host memory.
    return {};
  }
#ifdef KOKKOS_ENABLE_HIP
  if (attributes.isManaged != 0) return {MemoryPlace::Kind::shared};
#endif
  if (attributes.type == QCOMM_GPU(MemoryTypeDevice))
    return {MemoryPlace::Kind::device, attributes.device};
  return {attributes.devicePointer != nullptr ? MemoryPlace::Kind::shared
                                              : MemoryPlace::Kind::host};
}

/// Whether the host would fault on this address.
inline bool is_device_address(const void* address) {
  return place_of(address).kind == MemoryPlace::Kind::device;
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

  /// Whether the address is in memory that only a device can read.
  static bool holds(const void* address) { return is_device_address(address); }

  using Stream = QCOMM_GPU(Stream_t);
  using Event = QCOMM_GPU(Event_t);

  /// A stream whose kernels start before those that wait on others, and that the default stream
  /// does not wait for.
  static Stream make_stream() {
    int lowest = 0;
    int highest = 0;
    check_gpu(QCOMM_GPU(DeviceGetStreamPriorityRange)(&lowest, &highest), "tell its priorities");
    Stream made{};
    check_gpu(QCOMM_GPU(StreamCreateWithPriority)(&made, QCOMM_GPU(StreamNonBlocking), highest),
              "make a stream");
    return made;
  }

  static Event make_event() {
    Event made{};
    check_gpu(QCOMM_GPU(EventCreateWithFlags)(&made, QCOMM_GPU(EventDisableTiming)),
              "make an event");
    return made;
  }

  static void destroy(Stream made) { static_cast<void>(QCOMM_GPU(StreamDestroy)(made)); }
  static void destroy(Event made) { static_cast<void>(QCOMM_GPU(EventDestroy)(made)); }

  static void record(Event event, Stream on) {
    check_gpu(QCOMM_GPU(EventRecord)(event, on), "record an event");
  }

  /// Later work on the stream waits for the event's latest `record`.
  static void wait(Stream on, Event event) {
    check_gpu(QCOMM_GPU(StreamWaitEvent)(on, event, 0), "wait for an event");
  }

  /// Makes Kokkos's device the calling thread's, for libraries that take it from there.
  static void select_device(const GpuSpace& /*space*/) {
    check_gpu(QCOMM_GPU(SetDevice)(kokkos_device()), "be selected");
  }
};

#else

inline bool is_device_address(const void* /*address*/) { return false; }

#endif

}  // namespace qcomm::detail
