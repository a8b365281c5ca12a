#pragma once

#include <qcomm/detail/util/buffer.hpp>
#include <qcomm/streams/detail/envelope.hpp>

// How the shape and layout of a buffer relate to those of a stream.

namespace qcomm::detail {

/// The shape of a stream of the input, in row-major order. `given` may be absent.
template <class T>
Shape shape_for(const Buffer<T>& input, const Shape& given) {
  const Shape shape = in_row_major_order(given, input.arrangement);
  const Shape& own = input.view_shape();
  if (contradict(shape, own)) {
    throw InvalidArgument(text("the shape is ", describe(shape), ", but the View has ",
                               describe(own), "; leave the shape out"));
  }
  return shape.dimensions() != 0 ? shape : own.dimensions() != 0 ? own : Shape{input.count()};
}

/// Whether the output is to get the values in the order of the memory that was compressed, rather
/// than each at its own index. Only a View like that one has the same indices.
template <class T>
bool takes_memory_order(const Envelope& envelope, const Buffer<T>& output) {
  if (envelope.source.is_row_major()) return envelope.order == Order::other;
  const Arrangement& own = output.arrangement;
  return output.dimensions < 2 || (!own.is_row_major() && own.extents != envelope.source.extents);
}

/// Throws unless the output has the stream's shape. Version 1 holds a View
/// that is not row-major as it lay in memory, and then the output needs such a layout too.
template <class T>
void check_output(const Envelope& envelope, const Buffer<T>& output) {
  const StreamInfo& info = envelope.info;
  const bool as_in_memory = takes_memory_order(envelope, output);
  const bool is_stored_otherwise = as_in_memory && !envelope.source.is_row_major();
  const Shape stored =
      is_stored_otherwise ? shape_of(envelope.source.extents_in_memory()) : info.shape;
  const bool reordered = as_in_memory && output.dimensions > 1 && output.arrangement.is_row_major();
  const Shape shape = as_in_memory ? shape_of(output.arrangement.extents_in_memory())
                      : output.deep_shape.dimensions() != 0 && stored.dimensions() > 3
                          ? output.deep_shape
                          : output.shape;
  if (reordered || contradict(shape, stored)) {
    throw InvalidArgument(text(
        "the stream holds ", describe(stored), " values, and the output View has ",
        reordered ? "another layout" : describe(shape),
        " (slowest dimension first); use one like the View that was compressed, or one dimension"));
  }
}

}  // namespace qcomm::detail
