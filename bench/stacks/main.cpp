// One part of `scripts/bench stacks`, on the ranks and links that it was started on.

#include <cblas.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>

#include "allreduce/contender.hpp"
#include "allreduce/world.hpp"
#include "dense_layer.hpp"
#include "ranks.hpp"
#include "stacks/parts.hpp"
#include "support/arguments.hpp"

namespace bench {
namespace {

void print_core(const StackSettings& /*settings*/) { std::cout << openblas_get_corename() << '\n'; }

int run(int argc, char** argv) {
  // Every rank builds the same reports, and the first one's are seen.
  const bool reports = world_rank() == 0;
  if (!reports) std::cout.setstate(std::ios::badbit);
  const std::map<std::string, void (*)(const StackSettings&)> parts{
      {"core", print_core},
      {"hadamard-error", run_hadamard_error},
      {"hadamard-speed", run_hadamard_speed},
      {"custom", run_custom},
      {"products", run_products},
      {"overlap", run_overlap},
      {"hierarchical", run_hierarchical}};
  StackSettings settings;
  std::string part;
  const auto prepare = [&] {
    const Arguments arguments(argc, argv, {"--part", "--link", "--size", "--figures"});
    part = arguments.get("--part", "");
    if (!parts.contains(part)) throw std::invalid_argument("there is no part '" + part + "'");
    settings = {arguments.get("--link", "shm"), parse_bytes(arguments.get("--size", "64MiB")),
                reports ? arguments.get("--figures", "") : ""};
  };
  if (!demo::succeeds_everywhere("stacks", prepare)) return EXIT_FAILURE;
  demo::use_one_thread();
  parts.at(part)(settings);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::allow_mpi_algorithm_choice();
  return demo::main_on_ranks("stacks", argc, argv,
                             [&](auto /*arguments*/) { return bench::run(argc, argv); });
}
