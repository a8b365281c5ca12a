// Fits a linear regression on disjoint shards, on each backend of this build, and combines the
// ranks' models in three ways. On a GPU build the sizes show where the GPU overtakes the CPU.
//
//   mpirun -n 4 parallel_sgd [MOST_FEATURES]

#include <array>
#include <cstdio>
#include <cstdlib>

#include "../common/backends.hpp"
#include "../common/ranks.hpp"
#include "fit.hpp"

namespace {

constexpr int steps = 400;

template <class Space>
void compare(const sgd::Problem& problem, int rank, int ranks) {
  constexpr std::array names{"final", "periodic", "gossip"};
  for (std::size_t way = 0; way < names.size(); ++way) {
    // These steps take microseconds. While the system pauses one rank, the others could take all of
    // theirs, and gossip can diverge then. So the ranks are kept within five steps of each other.
    const auto combine = static_cast<sgd::Combine>(way);
    int step = 0;
    const sgd::Fit fit = sgd::fit(Space{}, problem, combine, steps, [&] {
      if (combine == sgd::Combine::gossip && ++step % 5 == 0) MPI_Barrier(MPI_COMM_WORLD);
    });
    std::array means{steps * problem.batch / fit.seconds, fit.kernel_seconds / fit.seconds / ranks};
    MPI_Allreduce(MPI_IN_PLACE, means.data(), 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank != 0) continue;
    std::printf("%-8s %8d %6.1f %10.1f  %-9s %8.4f %12.0f %9.0f%%\n", Space::name(),
                problem.features, problem.noise, problem.difference, names[way], fit.rmse, means[0],
                100 * means[1]);
  }
}

template <class Space>
void sweep(int most_features, int rank, int ranks) {
  for (int features = 16; features <= most_features; features *= 4) {
    compare<Space>({.features = features, .batch = features / 4}, rank, ranks);
  }
  for (const double noise : {0.1, 2.0}) compare<Space>({.noise = noise}, rank, ranks);
  for (const double difference : {1.0, 2.0})
    compare<Space>({.difference = difference}, rank, ranks);
}

int run(std::span<char* const> arguments) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  char* end = nullptr;
  const long most = arguments.empty() ? 1024 : std::strtol(arguments[0], &end, 10);
  if (arguments.size() > 1 || (end != nullptr && *end != 0) || most < 16 || most > 16384) {
    if (rank == 0) std::fputs("usage: parallel_sgd [MOST_FEATURES], from 16 to 16384\n", stderr);
    return EXIT_FAILURE;
  }
  if (rank == 0)
    std::puts(
        "backend  features  noise difference  combined      rmse    rows a second  in kernels");
  const Kokkos::ScopeGuard kokkos;
  demo::for_each_backend([&]<class Space>(const Space& /*space*/) {
    sweep<Space>(static_cast<int>(most), rank, ranks);
  });
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) { return demo::main_on_ranks("parallel_sgd", argc, argv, run); }
