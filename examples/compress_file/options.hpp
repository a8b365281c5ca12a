#pragma once

#include <filesystem>
#include <optional>
#include <qcomm/compressors/effort.hpp>
#include <span>

#include "raw_array.hpp"

inline constexpr const char* usage = R"(usage: compress_file ARRAY BOUND [OPTION VALUE]...
       compress_file --restore STREAM --output ARRAY

The first form compresses a raw little-endian array, restores it and reports what was lost.

BOUND is one of
  --absolute E    the largest error
  --relative E    the same, over the range of the values
  --pointwise E   the same, over each value's own magnitude
  --psnr DB       the least peak signal-to-noise ratio

  --type T        f32 or f64. Default: from a name like wind_20x30.f32
  --shape S       like 20x30, up to five extents, the slowest first. Default: from the name
  --effort E      fast (default), compact or smallest
  --fill V        a value that marks missing data: kept exactly, and left out of the range
  --stream FILE   write the compressed stream
  --output FILE   write the restored array
)";

struct Options {
  bool help = false;
  bool restore = false;  ///< Whether the input is a stream.
  std::filesystem::path input;
  std::filesystem::path stream;
  std::filesystem::path output;
  qcomm::ElementType type = qcomm::ElementType::float32;
  raw::Extents extents;
  std::optional<double> absolute;
  std::optional<double> relative;
  std::optional<double> pointwise;
  std::optional<double> psnr;
  std::optional<double> fill;
  qcomm::Effort effort = qcomm::Effort::fast;
};

/// Throws std::invalid_argument, also if a file would be written over the input. The bounds are
/// left for qcomm to check.
Options parse_options(std::span<char* const> words);
