#pragma once

#include <charconv>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "clicks.hpp"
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

inline std::size_t parse_whole(const std::string& option, const std::string& text,
                               std::size_t least) {
  constexpr std::size_t most = 1'000'000'000;
  std::size_t number = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr == end && number >= least && number <= most) {
    return number;
  }
  throw std::invalid_argument(option + " takes a whole number from " + std::to_string(least) +
                              " to " + std::to_string(most) + ", not '" + text + "'");
}

inline double parse_bound(const std::string& option, const std::string& text) {
  char* rest = nullptr;
  const double bound = std::strtod(text.c_str(), &rest);
  if (!text.empty() && *rest == '\0' && bound >= 0 && bound <= 1) return bound;
  throw std::invalid_argument(option + " takes a number from 0 to 1, not '" + text + "'");
}

/// Parses the arguments after the program's name. Throws std::invalid_argument for a bad one.
inline Options parse_options(std::span<char* const> arguments) {
  Options options;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string name = arguments[i];
    const auto value = [&]() -> std::string {
      if (++i == arguments.size()) throw std::invalid_argument(name + " needs a value");
      return arguments[i];
    };
    if (name == "--data") {
      options.data = value();
    } else if (name == "--samples") {
      options.samples = parse_whole(name, value(), Clicks::fewest);
    } else if (name == "--epochs") {
      options.epochs = parse_whole(name, value(), 1);
    } else if (name == "--batch") {
      options.batch = parse_whole(name, value(), 1);
    } else if (name == "--forward") {
      options.compression.forward_bound = parse_bound(name, value());
    } else if (name == "--backward") {
      options.compression.backward_bound = parse_bound(name, value());
    } else if (name == "--compact") {
      options.compression.compact = true;
    } else if (name == "--help" || name == "-h") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option '" + name + "'; try --help");
    }
  }
  return options;
}

}  // namespace dlrm
