#pragma once

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <string>

#include "compress_file/distortion.hpp"
#include "fields/contenders.hpp"

namespace bench {

/// Throws unless `restored` is within `bound` times the range. Returns the share that was used.
inline double verify(const Field& field, const raw::Values& restored, double bound) {
  const double allowed = bound * raw::range_of(field.values, field.fill);
  const double error = raw::distortion_of(field.values, restored, field.fill).largest_error;
  if (error <= allowed) return error == 0 ? 0 : error / allowed;
  std::ostringstream message;
  message << field.name << " came back with an error of " << error << ", over " << allowed;
  throw std::runtime_error(message.str());
}

/// Of the field's type and length, and nothing like it: what a coder leaves unwritten shows.
inline raw::Values blank_copy(const Field& field) {
  raw::Values blank = field.values;
  std::visit([](auto& values) { std::fill(values.begin(), values.end(), -3e38F); }, blank);
  return blank;
}

}  // namespace bench
