#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "command_line.hpp"

namespace bench {

/// A command line whose options all take a value. Like the parsers below, it throws
/// std::invalid_argument on what it cannot read.
class Arguments : public demo::CommandLine {
 public:
  Arguments(int argc, char** argv, Names known) : CommandLine({argv + 1, argv + argc}, known) {}

  /// The items of an option whose value is a list with commas.
  [[nodiscard]] std::vector<std::string> list(const std::string& name,
                                              const std::string& fallback) const;
};

std::vector<std::string> split(const std::string& text, char separator);

/// Reads "4096", "4KiB", "64MiB" or "1GiB": a positive whole number of floats, in bytes.
std::size_t parse_bytes(const std::string& text);
std::vector<std::size_t> parse_sizes(const std::vector<std::string>& texts);

/// Reads a rate such as "200mbit" or "10gbit", in bytes a second.
double parse_rate(const std::string& text);

/// Reads a positive, finite number.
double parse_positive(const std::string& text);

}  // namespace bench
