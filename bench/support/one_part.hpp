#pragma once

#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

#include "allreduce/world.hpp"
#include "ranks.hpp"
#include "support/arguments.hpp"

namespace bench {

/// The `main` of a benchmark that runs the `--part` that it is given on MPI ranks. `read` makes its
/// settings from the arguments. Every rank builds the same reports, and the first one's are seen.
template <class Settings, class Read>
int run_one_part(const char* program, int argc, char** argv,
                 const std::map<std::string, void (*)(const Settings&)>& parts,
                 Arguments::Names known, const Read& read) {
  return demo::main_on_ranks(program, argc, argv, [&](auto /*arguments*/) {
    if (world_rank() != 0) std::cout.setstate(std::ios::badbit);
    Settings settings;
    std::string part;
    const auto prepare = [&] {
      const Arguments arguments(argc, argv, known);
      part = arguments.get("--part", "");
      if (!parts.contains(part)) throw std::invalid_argument("there is no part '" + part + "'");
      settings = read(arguments);
      if (world_rank() == 0) settings.figures_file = arguments.get("--figures", "");
    };
    if (!demo::succeeds_everywhere(program, prepare)) return EXIT_FAILURE;
    parts.at(part)(settings);
    return EXIT_SUCCESS;
  });
}

}  // namespace bench
