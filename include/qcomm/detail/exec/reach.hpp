#pragma once

#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <type_traits>

namespace qcomm::detail {

/// In place of an execution-space instance: work runs on the default for the buffer's memory.
struct FollowBuffer {};

template <class Instance, class Default>
using SpaceFor = std::conditional_t<std::is_same_v<Instance, FollowBuffer>, Default, Instance>;

/// Whether compressor `C` can work on buffer `X` with that instance. If not, it says why.
template <class C, class Instance, class X>
constexpr bool can_work_on() {
  using Space = SpaceFor<Instance, typename BufferTraits<X>::Space>;
  constexpr bool typed = Compressor<C, ValueOf<X>>;
  static_assert(typed, "This compressor has no codec for the buffer's element type.");
  constexpr bool placed = !Backend<Space>::is_device || DeviceCompressor<C>;
  static_assert(placed,
                "This compressor runs on the host only: pass host memory, or give it kernels and "
                "`static constexpr bool runs_on_device = true`.");
  constexpr bool reached = Backend<Space>::template reaches<typename BufferTraits<X>::Memory>;
  static_assert(reached,
                "The execution space that was given cannot reach the buffer's memory: pass a View "
                "in that space's memory, or leave the instance out.");
  return typed && placed && reached;
}

/// The bytes of a vector, span or host View of any one-byte type.
template <class X>
auto host_bytes(X& bytes) {
  using Value = typename BufferTraits<X>::Value;
  static_assert(
      sizeof(Value) == 1 &&
          Backend<Kokkos::DefaultHostExecutionSpace>::reaches<typename BufferTraits<X>::Memory>,
      "A stream or a saved state is a vector, span or Kokkos::View of bytes in host memory.");
  const auto buffer = BufferTraits<X>::open(bytes);
  check_buffer(buffer);
  if constexpr (std::is_const_v<Value>) {
    return std::as_bytes(buffer.values);
  } else {
    return std::as_writable_bytes(buffer.values);
  }
}

}  // namespace qcomm::detail
