#pragma once

#include <qcomm/collectives/detail/buffer.hpp>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/shape.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/kernels/backend.hpp>
#include <type_traits>

namespace qcomm::detail {

/// Whether kernels on `Space` reach a buffer in `Memory`, and the transport their messages.
template <class C, class T, class Space, class Memory>
constexpr bool check_reach() {
  constexpr bool codec = !Backend<Space>::is_device || DeviceCompressor<C>;
  static_assert(codec,
                "This compressor runs on the host only: pass host memory, or give it kernels and "
                "`static constexpr bool runs_on_device = true`.");
  constexpr bool kernels = Backend<Space>::template reaches<Memory>;
  static_assert(kernels,
                "The execution space given to this collective cannot reach the buffer's memory: "
                "pass a View in that space's memory, or leave the instance out.");
  if constexpr (StreamTransport<T>) {
    constexpr bool transport = std::is_same_v<Space, typename T::execution_space>;
    static_assert(transport,
                  "This transport moves device memory only: pass a device View, or use "
                  "MpiTransport for host memory.");
    return codec && kernels && transport;
  }
  return codec && kernels;
}

template <class T>
void check_buffer(const Buffer<T>& buffer, const Shape& shape) {
  if (!buffer.arrangement.contiguous) {
    throw InvalidArgument(text("the View", buffer.arrangement.describe(),
                               " is not contiguous; deep_copy it into one that is"));
  }
  if (!fits(shape, buffer.values.size())) {
    throw InvalidArgument(text("the shape ", describe(shape), " does not match the buffer's ",
                               buffer.values.size(), " values"));
  }
  if (buffer.values.data() == nullptr && !buffer.values.empty()) {
    throw InvalidArgument(
        text("the buffer of ", buffer.values.size(), " values is a null pointer"));
  }
}

}  // namespace qcomm::detail
