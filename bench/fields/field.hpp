#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "compress_file/raw_array.hpp"

namespace bench {

struct Field {
  std::string name;
  raw::Extents extents;
  raw::Values values;
  std::optional<double> fill = {};
  bool is_apart = false;  ///< Like a field with fill values, it is left out of means.

  [[nodiscard]] double bytes() const { return static_cast<double>(raw::bytes_of(values).size()); }
};

/// The arrays in a folder, by name. With `announce`, says which files it passes over.
std::vector<Field> read_fields(const std::string& folder, bool announce);

/// Waves and noise in one to three dimensions; one field has fill values.
std::vector<Field> generated_fields();

/// A cube of floats that is as well resolved as those of large simulations.
Field smooth_field(std::size_t side);

/// As many whole slices of the slowest dimension as fit in `bytes`, and one at least. They go round
/// and round the field, from the slice `first`.
Field repeated(const Field& field, std::size_t bytes, std::size_t first = 0);

}  // namespace bench
