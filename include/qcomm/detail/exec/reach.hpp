#pragma once

#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/gpu_buffers.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <type_traits>

namespace qcomm::detail {

/// In place of an execution-space instance: work runs on the default for the buffer's memory.
struct FollowBuffer {};

template <class Instance, class Default>
using SpaceFor = std::conditional_t<std::is_same_v<Instance, FollowBuffer>, Default, Instance>;

/// The instance if there is one, or else the space's default.
template <class Space, class Instance>
Space instance_or_default([[maybe_unused]] const Instance& instance) {
  require_kokkos();
  if constexpr (std::is_same_v<Instance, Space>) {
    return instance;
  } else {
    return Space{};
  }
}

/// A buffer that may lie in host or in device memory.
template <class X>
concept InEitherMemory = requires { typename BufferTraits<X>::Device; };

/// Whether the type of a buffer allows `Space` to work on it.
template <class Space, class X>
concept Reaches = Backend<Space>::template reaches<typename BufferTraits<X>::Memory> ||
                  std::is_same_v<Space, typename BufferTraits<X>::Device>;

template <class X>
concept OnHost = Reaches<Kokkos::DefaultHostExecutionSpace, X>;

/// Whether a call that would run on `Space` must first look where its buffers lie.
template <class C, class Instance, class Space, class In, class Out>
concept MayMoveToDevice = std::is_same_v<Instance, FollowBuffer> && !Backend<Space>::is_device &&
                          DeviceCompressor<C> && Reaches<typename BufferTraits<Out>::Device, In>;

/// Whether only a device can read the buffer.
template <class X>
bool is_on_device([[maybe_unused]] X& x) {
  if constexpr (InEitherMemory<X>) {
    const auto values = BufferTraits<X>::open(x).values;
    return !values.empty() && StreamAccess<typename BufferTraits<X>::Device>::holds(values.data());
  } else {
    return !OnHost<X>;
  }
}

/// Whether compressor `C` can work on `Space` with buffer `X`, as values of `T`. If not, it says
/// why.
template <class C, class T, class Space, class X>
constexpr bool can_work_on() {
  constexpr bool typed = Compressor<C, T>;
  static_assert(typed, "This compressor has no codec for the buffer's element type.");
  constexpr bool placed = !Backend<Space>::is_device || DeviceCompressor<C>;
  static_assert(placed,
                "This compressor runs on the host only: pass host memory, or give it kernels and "
                "`static constexpr bool runs_on_device = true`.");
  constexpr bool reached = Reaches<Space, X>;
  static_assert(reached,
                "The execution space that was given cannot reach the buffer's memory: pass a View "
                "in that space's memory, or leave the instance out.");
  return typed && placed && reached;
}

/// The bytes of a vector, span or View of any one-byte type.
template <class X>
auto byte_span(X& bytes) {
  using Value = typename BufferTraits<X>::Value;
  static_assert(sizeof(Value) == 1,
                "A stream or a saved state is a vector, span or Kokkos::View of bytes.");
  const auto buffer = BufferTraits<X>::open(bytes);
  check_contiguous(buffer);
  if constexpr (std::is_const_v<Value>) {
    return std::as_bytes(buffer.values);
  } else {
    return std::as_writable_bytes(buffer.values);
  }
}

template <class X>
auto host_bytes(X& bytes) {
  static_assert(OnHost<X>, "A saved state must be in host memory.");
  if (is_on_device(bytes)) throw InvalidArgument("a saved state must be in host memory");
  return byte_span(bytes);
}

}  // namespace qcomm::detail
