#pragma once

#include <string>

namespace bench {

/// Counts the kernels and the waits of one rank's sum, with each of four compressors.
void count_calls(const std::string& figures_file);

/// Prints as JSON the arguments of three launches of tile kernels, and their memory before and
/// after.
void print_launches();

}  // namespace bench
