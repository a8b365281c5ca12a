#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "allreduce/contender.hpp"
#include "fields/field.hpp"

namespace bench {

/// Compresses one field, which must outlive it, and holds the latest stream.
struct Coder {
  std::function<std::size_t()> compress;  // Returns the stream's size.
  std::function<void(raw::Values& restored)> decompress;
  /// Restores one slice of the slowest of three dimensions. Only qcomm has it.
  std::function<void(std::size_t index, raw::Values& restored)> read_plane = {};
};

// Every bound is relative to the field's range, and every effort is "fast", "compact" or
// "smallest".

/// Through qcomm::compress, which finds the range and allocates the stream in each call.
Coder qcomm_coder(const Field& field, double bound, const std::string& effort);

/// In fixed-accuracy mode, with the range known and the buffer allocated beforehand.
Coder zfp_coder(const Field& field, double bound);

struct BoundedSum {
  Contender contender;
  std::shared_ptr<const double> reported_bound;  // By the latest call; NaN if there was none.
};

/// An Allreduce of floats with the field's shape and fill value.
BoundedSum bounded_sum(const Field& field, double bound, const std::string& effort);

}  // namespace bench
