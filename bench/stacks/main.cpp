// One part of `scripts/bench stacks`, on the ranks and links that it was started on.

#include <cblas.h>

#include <iostream>

#include "allreduce/contender.hpp"
#include "dense_layer.hpp"
#include "stacks/parts.hpp"
#include "support/one_part.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  allow_mpi_algorithm_choice();
  demo::use_one_thread();
  return run_one_part<StackSettings>(
      "stacks", argc, argv,
      {{"core",
        [](const StackSettings& /*settings*/) { std::cout << openblas_get_corename() << '\n'; }},
       {"hadamard-error", run_hadamard_error},
       {"hadamard-speed", run_hadamard_speed},
       {"custom", run_custom},
       {"products", run_products},
       {"overlap", run_overlap},
       {"hierarchical", run_hierarchical}},
      {"--part", "--figures", "--link", "--size"}, [](const Arguments& arguments) {
        return StackSettings{
            arguments.get("--link", "shm"), parse_bytes(arguments.get("--size", "64MiB")), {}};
      });
}
