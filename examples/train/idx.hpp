#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

namespace demo {

/// An array of bytes in the IDX format of the MNIST family, slowest dimension first.
struct IdxArray {
  std::vector<std::size_t> extents;
  std::vector<std::uint8_t> values;
};

/// Reads a gzipped IDX file with the given number of dimensions. Throws std::runtime_error,
/// naming the file, if it is missing, damaged or of another kind.
IdxArray read_idx(const std::filesystem::path& path, std::size_t dimensions);

}  // namespace demo
