#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <string>

namespace qcomm {

enum class ElementType { float32, float64 };

/// What a stream says of itself.
struct StreamInfo {
  int version = 0;
  std::string compressor;  ///< Its `describe()`, with the settings.
  ElementType type = ElementType::float32;
  std::size_t count = 0;
  Shape shape;                  ///< One dimension if none was given.
  std::optional<double> bound;  ///< The largest error, where the compressor guarantees one.
};

}  // namespace qcomm
