#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "methods.hpp"
#include "training.hpp"

namespace demo {

struct Options {
  Recipe recipe;
  std::size_t seeds = 1;
  std::vector<Method> methods;
  std::optional<std::filesystem::path> data;
  bool generated = false;
  bool help = false;
};

/// Parses the arguments after the program's name. Throws std::invalid_argument for a bad one.
Options parse_options(std::span<char* const> arguments);

std::string usage();

}  // namespace demo
