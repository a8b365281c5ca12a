#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include "clicks.hpp"
#include "command_line.hpp"
#include "exchange.hpp"

namespace dlrm {

inline constexpr const char* usage = R"(Usage: mpirun -n RANKS dlrm [OPTION]...
  --data PATH    one of Criteo's tab-separated logs; or a folder with criteo-dense_Nx13.f32,
                 criteo-ids_Nx26.i32 and criteo-labels_N.i32, or the parent of such a folder
                 called criteo (default: generated clicks)
  --samples N    use no more than N (default: all that --data has, or 131072 generated ones).
                 The last eighth is held out
  --epochs N     passes over the other samples (default 1; a second tends to overfit the tables)
  --batch N      samples in a step, over all ranks (default 2048)
  --forward B    the error bound of cold rows, as a share of the largest magnitude in a table's
                 typical row; 0 is exact (default 0.08). Hot rows get a sixteenth of it. Bounds
                 start twice as loose, and tighten over the first half of training
  --backward B   likewise for the rows' gradients (default 0.08)
  --compact      entropy-code the rows, which is slower than packing their bits
  --help         show this text
)";

struct Options {
  std::optional<std::filesystem::path> data;
  std::optional<std::size_t> samples;
  std::size_t epochs = 1;
  std::size_t batch = 2048;
  Compression compression;
  bool help = false;
};

/// Parses the arguments after the program's name. Throws std::invalid_argument for a bad one.
inline Options parse_options(std::span<char* const> arguments) {
  constexpr std::size_t most = 1'000'000'000;
  const demo::CommandLine line(
      arguments, {"--data", "--samples", "--epochs", "--batch", "--forward", "--backward"},
      {"--compact", "-h,--help"});
  Options options;
  if (line.has("--data")) options.data = line.get("--data", "");
  options.samples = line.whole("--samples", Clicks::fewest, most);
  options.epochs = line.whole("--epochs", 1, most).value_or(options.epochs);
  options.batch = line.whole("--batch", 1, most).value_or(options.batch);
  Compression& compression = options.compression;
  compression.forward_bound = line.share("--forward").value_or(compression.forward_bound);
  compression.backward_bound = line.share("--backward").value_or(compression.backward_bound);
  compression.compact = line.has("--compact");
  options.help = line.has("--help");
  return options;
}

}  // namespace dlrm
