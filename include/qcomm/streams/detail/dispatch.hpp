#pragma once

#include <cstddef>
#include <qcomm/detail/exec/reach.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/streams/detail/stream_coder.hpp>
#include <span>
#include <type_traits>

// Checks the types that a stream function was given, and chooses the `StreamCoder` for them.

namespace qcomm::detail {

/// Throws `InvalidArgument` unless the compressor can make a stream.
template <class C>
void validate_for_stream(const C& compressor, const Shape& shape,
                         const FieldRequest& request = {}) {
  static_assert(!AlwaysKeepsState<C> && !NeedsAllreduce<C>,
                "A stream has no next call and no other rank, so it cannot use ErrorFeedback or "
                "LowRank.");
  validate(compressor, stream_call(shape, &request));
  const StackLimits limits = limits_of(compressor);
  if ((limits.is_staged && keeps_state(compressor)) || limits.needs_allreduce) {
    throw InvalidArgument("a stream has no next call and no other rank, so it cannot use " +
                          compressor.describe());
  }
}

/// Calls `work(coder, buffer)`, on the instance or else the space of the buffer's memory. `Bytes`
/// is the type of the stream.
template <class Bytes, class Chosen = void, class C, class X, class Instance, class Work>
void with_stream_coder(const C& compressor, X& values, const Shape& shape, const Instance& instance,
                       const Work& work) {
  static_assert(StreamBuffer<X>,
                "qcomm compresses a vector, span or Kokkos::View of float or double, real or "
                "complex, or of 16-bit floats or integers.");
  if constexpr (StreamBuffer<X>) {
    using T = CodedAs<ValueOf<X>>;
    using Space = std::conditional_t<std::is_void_v<Chosen>,
                                     SpaceFor<Instance, typename BufferTraits<X>::Space>, Chosen>;
    constexpr bool may_move = MayMoveToDevice<C, Instance, Space, X, X>;
    static_assert(may_move || Reaches<Space, Bytes> || OnHost<Bytes>,
                  "A stream in device memory needs its values there too.");
    if constexpr (may_move) {
      if (is_on_device(values) || BufferTraits<X>::open(values).values.empty())
        return with_stream_coder<Bytes, typename BufferTraits<X>::Device>(compressor, values, shape,
                                                                          instance, work);
    }
    if constexpr (can_work_on<C, T, Space, X>()) {
      const Space space = instance_or_default<Space>(instance);
      const ElementType type = element_type_of<ValueOf<X>>();
      validate_for_stream(compressor, shape, {.narrow = narrow_type(type)});
      StreamCoder<T, Space> coder{view_of<T, Space>(compressor), compressor.describe(), space,
                                  type};
      work(coder, BufferTraits<X>::open(values));
    }
  }
}

template <class C, class Bytes, class X, class Instance>
void restore(const C& compressor, Bytes& bytes, const StreamBox* box, X& values,
             const Instance& instance) {
  constexpr bool is_writable =
      requires { requires StreamBuffer<X> && !std::is_const_v<typename BufferTraits<X>::Value>; };
  static_assert(
      is_writable,
      "qcomm writes to a vector, span or Kokkos::View of float or double that is not const.");
  if constexpr (is_writable) {
    with_stream_coder<Bytes>(compressor, values, {}, instance,
                             [&](auto& coder, const auto& output) {
                               coder.decompress(byte_span(bytes), is_on_device(bytes), box, output);
                             });
  }
}

template <class Device>
StreamInfo inspect_on(std::span<const std::byte> stream) {
  const auto device = instance_or_default<Device>(FollowBuffer{});
  Launcher<Device> launcher{device};
  return plausible_info(open_on_device(launcher, stream));
}

}  // namespace qcomm::detail
