#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace dlrm {

inline constexpr std::size_t number_count = 13;
inline constexpr std::size_t table_count = 26;
inline constexpr std::size_t usual_sample_count = 131072;

/// One showing of an advertisement.
struct Sample {
  std::array<float, number_count> numbers;    ///< On a logarithmic scale.
  std::array<std::int32_t, table_count> ids;  ///< A row of each table.
  bool clicked;
};

/// The last eighth of the samples is held out of training.
struct Clicks {
  static constexpr std::size_t fewest = 8;

  std::string name;
  std::vector<Sample> samples;

  [[nodiscard]] std::size_t held_out() const { return samples.size() / fewest; }
  [[nodiscard]] std::size_t for_training() const { return samples.size() - held_out(); }
};

/// Ids follow Zipf's law, in tables of 4 to 32,768 rows. Every row has a hidden effect on the odds
/// of a click, and so do some of the numbers.
Clicks generate_clicks(std::size_t count);

/// Reads up to `most` samples from one of Criteo's tab-separated logs, or from a folder of arrays
/// (criteo-dense_Nx13.f32, criteo-ids_Nx26.i32 and criteo-labels_N.i32) or the parent of such a
/// folder called criteo. In a log, blank lines and byte-order marks are passed over. Throws
/// std::runtime_error, with the file and the line or sample at fault.
Clicks read_criteo(const std::filesystem::path& path, std::size_t most);

}  // namespace dlrm
