#pragma once

#include <string>
#include <vector>

#include "fields/field.hpp"

namespace bench {

/// Of the range: the bound at which everything is timed.
inline constexpr double timed_bound = 1e-3;

struct FieldSettings {
  std::vector<Field> fields;
  std::vector<std::string> efforts;
  std::string link;  // "shm", or the rate that the hosts' links are shaped to.
  double seconds;    // The time to spend sampling one row.
  std::string figures_file;
};

// Each part throws std::runtime_error if qcomm breaks a bound.

/// Ratio and speed of each effort on each field, beside zfp.
void run_streams(const FieldSettings& settings);

/// Each codec's error against its bits, and a copy of each field in `folder`, for sz3.py.
void run_curves(const FieldSettings& settings, const std::string& folder);

/// The time to restore one plane of a field of 512^3 values, beside the time for all of it.
void run_plane(const FieldSettings& settings);

/// Ratio and speed of Lossless on each field, beside a byte shuffle and zstd at level 1.
void run_lossless(const FieldSettings& settings);

/// How much larger the stream of random bits is than the bits.
void run_growth(const FieldSettings& settings);

/// Time and peak memory of one effort at two sizes. It needs a fresh process.
void run_scale(const FieldSettings& settings);

/// Allreduce of each field of floats, beside the fastest form of MPI_Allreduce.
void run_sums(const FieldSettings& settings);

}  // namespace bench
