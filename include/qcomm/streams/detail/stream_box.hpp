#pragma once

#include <cstddef>
#include <qcomm/detail/util/field_request.hpp>
#include <qcomm/streams/detail/envelope.hpp>

namespace qcomm::detail {

/// The part of a stream that `decompress_box` restores.
struct StreamBox {
  Shape first;
  Shape extents;
  std::size_t rank;  ///< Of the output's type.

  /// Throws `InvalidArgument` unless it lies within the stream's field and fits the output.
  template <class T>
  void check(const Envelope& envelope, const Buffer<T>& output) const {
    const Shape& shape = envelope.info.shape;
    bool is_within =
        first.dimensions() == shape.dimensions() && extents.dimensions() == shape.dimensions();
    for (std::size_t d = 0; is_within && d < shape.dimensions(); ++d)
      is_within = first.extent(d) <= shape.extent(d) &&
                  extents.extent(d) <= shape.extent(d) - first.extent(d);
    if (!is_within) {
      throw InvalidArgument(text("the box of ", describe(extents), " values from ", describe(first),
                                 " is no part of the stream's ", describe(shape),
                                 extents.dimensions() > shape.dimensions() ? without_ones : ""));
    }
    check_shape(extents, output.count());
    const Shape& own = output.view_shape();
    if (contradict(own, extents))
      throw InvalidArgument(text("the box has ", describe(extents),
                                 " values, but the output View has ", describe(own)));
    // Nothing tells whether a flat buffer's user counts the axes as the View did, or as `inspect`
    // does.
    if (!envelope.source.is_row_major() && rank < std::max<std::size_t>(shape.dimensions(), 2)) {
      throw InvalidArgument(
          "the stream is of a View that was not row-major, so a box has that View's "
          "indices and needs a View of as many dimensions");
    }
  }

  /// Its real or its imaginary parts, in the message's array.
  [[nodiscard]] FieldWindow window(const Shape& shape, std::size_t components,
                                   std::size_t part) const {
    auto all = padded(shape);
    auto from = padded(first, 0);
    const auto count = padded(extents);
    const std::size_t slowest = most_extents - shape.dimensions();
    from[slowest] += part * all[slowest];
    all[slowest] *= components;
    const auto range = [&](std::size_t d) { return FieldWindow::Range{from[d], count[d], all[d]}; };
    return {range(0), range(1), range(2), range(3), range(4)};
  }
};

/// The window as a View with gaps, which begins at `start` in the whole array. It has no dimension
/// if it is one value.
inline Arrangement arrangement_of(const FieldWindow& window, std::size_t& start) {
  Arrangement found{.contiguous = false};
  std::size_t dimensions = 0;
  start = 0;
  for (const FieldWindow::Range& range :
       {window.slowest, window.slower, window.planes, window.rows, window.columns}) {
    start = start * range.extent + range.first;
    for (std::size_t d = 0; d < dimensions; ++d) found.strides[d] *= range.extent;
    if (range.count == 1) continue;
    found.strides[dimensions] = 1;
    found.extents[dimensions++] = range.count;
  }
  return found;
}

}  // namespace qcomm::detail
