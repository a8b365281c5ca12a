#pragma once

#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <span>
#include <type_traits>
#include <utility>

// The buffers of Thrust and libcu++.

#ifdef QCOMM_GPU

namespace qcomm::detail {

/// `thrust::device_vector`, known by its kind of pointer, so that no file has to include Thrust.
template <class X>
concept DeviceVector = !ContiguousRange<X> && requires(X& x) {
  raw_pointer_cast(x.data());
  x.capacity();
};

template <DeviceVector X>
struct BufferTraits<X> {
  using Value = std::remove_pointer_t<decltype(raw_pointer_cast(std::declval<X&>().data()))>;
  using Memory = GpuSpace::memory_space;
  using Space = GpuSpace;

  static Buffer<Value> open(X& x) { return {{raw_pointer_cast(x.data()), x.size()}, {}}; }
};

template <ForeignSpan X>
struct BufferTraits<X> : BufferTraits<std::span<typename X::element_type>> {
  using Device = GpuSpace;

  static Buffer<typename X::element_type> open(X& x) { return {{x.data(), x.size()}, {}}; }
};

}  // namespace qcomm::detail

#endif
