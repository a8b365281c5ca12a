#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <string>
#include <vector>

namespace qcomm {

/// The type of a stream's values. A complex number is made of two floats or doubles.
enum class ElementType {
  float32,
  float64,
  complex_float32,
  complex_float64,
  float16,
  bfloat16,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64
};

/// An absolute bound for each block of a field. The last block along an axis has what is left.
struct RegionBounds {
  Shape block;                 ///< The extents of a block: as many as the field has.
  std::vector<double> bounds;  ///< One for each block, in row-major order. It may be 0.
};

/// The contents of a stream's header, as `inspect` returns them.
struct StreamInfo {
  int version = 0;                          ///< The version of the stream format.
  std::string compressor;                   ///< The `describe()` of the compressor that wrote it.
  ElementType type = ElementType::float32;  ///< The type of the values.
  std::size_t count = 0;                    ///< The number of values.
  /// Their shape in the order of the memory that was compressed. It has one dimension if none was
  /// given.
  Shape shape;
  std::optional<double> bound;  ///< The largest error, where the compressor guarantees one.
  RegionBounds regions{};       ///< The bounds that hold in each block. Empty if none were given.
};

}  // namespace qcomm
