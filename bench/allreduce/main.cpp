// One part of `scripts/bench allreduce`, on the ranks and links that it was started on.

#include <mpi.h>
#include <sysexits.h>

#include <exception>
#include <iostream>
#include <stdexcept>

#include "allreduce/contender.hpp"
#include "allreduce/parts.hpp"
#include "allreduce/world.hpp"
#include "support/arguments.hpp"

namespace {

bench::Settings read_settings(const bench::Arguments& arguments) {
  bench::Settings settings{};
  settings.stacks = arguments.list("--stacks", "block8");
  settings.sizes = bench::parse_sizes(arguments.list("--sizes", "64MiB"));
  settings.link = arguments.get("--link", "shm");
  if (settings.link != "shm")
    settings.link_bytes_per_second =
        bench::parse_rate(settings.link.substr(0, settings.link.find('+')));
  settings.gloo_interface = arguments.get("--gloo-interface", "lo");
  const std::string message = arguments.get("--message-bytes", "auto");
  settings.message_bytes = message == "auto" ? 0 : bench::parse_bytes(message);
  settings.seconds = bench::parse_positive(arguments.get("--seconds", "0.25"));
  settings.figures_file = arguments.get("--figures", "");
  return settings;
}

void run(const bench::Arguments& arguments) {
  const bench::Settings settings = read_settings(arguments);
  const std::string part = arguments.get("--part", "sweep");
  if (part == "ranks") {
    if (bench::world_rank() == 0) bench::run_many_ranks(settings);
  } else if (part == "reducers") {
    if (bench::world_rank() == 0) bench::run_reducers(settings);
  } else if (part != "sweep" && part != "memory" && part != "footprint") {
    throw std::invalid_argument("the part is '" + part +
                                "'; it must be sweep, memory, footprint, ranks or reducers");
  } else if (bench::world_size() < 2) {
    throw std::invalid_argument("this part needs mpirun and at least two ranks");
  } else if (part == "sweep") {
    bench::run_sweep(settings);
  } else if (part == "footprint") {
    bench::run_footprint(settings);
  } else {
    bench::run_memory(settings);
  }
}

}  // namespace

int main(int argc, char** argv) {
  bench::allow_mpi_algorithm_choice();
  MPI_Init(&argc, &argv);
  int status = 0;
  try {
    run(bench::Arguments(argc, argv,
                         {"--part", "--stacks", "--sizes", "--link", "--gloo-interface",
                          "--message-bytes", "--seconds", "--figures"}));
  } catch (const std::invalid_argument& error) {
    // Every rank reads the same command line, so all are here and one can speak for them.
    if (bench::world_rank() == 0) std::cerr << "allreduce: " << error.what() << '\n';
    status = EX_USAGE;
  } catch (const std::exception& error) {
    std::cerr << "allreduce, rank " << bench::world_rank() << ": " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return status;
}
