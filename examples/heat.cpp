// Solves the heat equation in a periodic cube, with a slab of it on each rank. It runs once with
// exact halos and once with compressed ones, and compares the two.
//
//   mpirun -n 2 heat [BOUND [SIZE]]

#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <stdexcept>
#include <utility>

namespace {

constexpr int steps = 100;

/// The last index has a halo plane at each end. In a row-major View, such a plane is strided.
using Field = Kokkos::View<double***>;
using Cells = Kokkos::MDRangePolicy<Kokkos::Rank<3>>;

struct Slab {
  int size;  // Of the cube.
  int rank;
  int ranks;
  int first = size * rank / ranks;
  int depth = size * (rank + 1) / ranks - first;

  [[nodiscard]] Cells cells() const { return {{0, 0, 1}, {size, size, depth + 1}}; }
};

/// A warm spot, with temperatures from 0 to 1.
Field initial(const Slab& slab) {
  const auto side = static_cast<std::size_t>(slab.size);
  Field u("u", side, side, static_cast<std::size_t>(slab.depth) + 2);
  Kokkos::parallel_for(
      slab.cells(), KOKKOS_LAMBDA(int i, int j, int k) {
        const double x = 2.0 * i / slab.size - 1;
        const double y = 2.0 * j / slab.size - 1;
        const double z = 2.0 * (slab.first + k - 1) / slab.size - 1;
        u(i, j, k) = 1 / (1 + 20 * (x * x + y * y + z * z));
      });
  return u;
}

void diffuse(const Slab& slab, const Field& u, const Field& next) {
  const int n = slab.size;
  Kokkos::parallel_for(
      slab.cells(), KOKKOS_LAMBDA(int i, int j, int k) {
        const double around = u(i == 0 ? n - 1 : i - 1, j, k) + u(i == n - 1 ? 0 : i + 1, j, k) +
                              u(i, j == 0 ? n - 1 : j - 1, k) + u(i, j == n - 1 ? 0 : j + 1, k) +
                              u(i, j, k - 1) + u(i, j, k + 1);
        next(i, j, k) = 0.25 * u(i, j, k) + 0.125 * around;
      });
}

double largest_difference(const Slab& slab, const Field& a, const Field& b) {
  double largest = 0;
  Kokkos::parallel_reduce(
      slab.cells(),
      KOKKOS_LAMBDA(int i, int j, int k, double& most) {
        const double difference = a(i, j, k) - b(i, j, k);
        if (difference > most) most = difference;
        if (-difference > most) most = -difference;
      },
      Kokkos::Max<double>{largest});
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return largest;
}

template <class Compressor>
Field solve(const Slab& slab, const Compressor& compressor, const char* name) {
  qcomm::PointToPoint link{compressor, qcomm::MpiTransport{MPI_COMM_WORLD}};
  const int above = (slab.rank + 1) % slab.ranks;
  const int below = (slab.rank + slab.ranks - 1) % slab.ranks;
  Field u = initial(slab);
  Field next = initial(slab);
  const auto plane = [&](int k) { return Kokkos::subview(u, Kokkos::ALL, Kokkos::ALL, k); };

  const double start = MPI_Wtime();
  for (int step = 0; step < steps; ++step) {
    // On two ranks both neighbours are the same rank, so the slot tells the directions apart.
    std::array requests{link.start_receive(plane(0), below, {.slot = 0}),
                        link.start_receive(plane(slab.depth + 1), above, {.slot = 1}),
                        link.start_send(plane(slab.depth), above, {.slot = 0}),
                        link.start_send(plane(1), below, {.slot = 1})};
    for (qcomm::Request& request : requests) request.wait();
    diffuse(slab, u, next);
    std::swap(u, next);
  }
  link.close();
  if (slab.rank == 0) {
    std::printf("%s halos: %.3f s, sent %.2f MB\n", name, MPI_Wtime() - start,
                static_cast<double>(link.stats().wire_bytes) / 1e6);
  }
  return u;
}

void run(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  char* rest = nullptr;
  const double bound = argc > 1 ? std::strtod(argv[1], &rest) : 1e-7;
  const bool is_bad_bound = !(bound > 0) || (argc > 1 && *rest != 0);
  const long size = argc > 2 ? std::strtol(argv[2], &rest, 10) : 96;
  if (argc > 3 || is_bad_bound || size < ranks || size > 1024 || (argc > 2 && *rest != 0)) {
    throw std::invalid_argument(
        "usage: heat [BOUND [SIZE]], with a bound above 0, and a size from the number of ranks to "
        "1024");
  }
  const Slab slab{static_cast<int>(size), rank, ranks};
  const Field exact = solve(slab, qcomm::Uncompressed{}, "exact");
  const Field close = solve(slab, qcomm::ErrorBounded{.absolute = bound}, "compressed");
  const double error = largest_difference(slab, exact, close);
  if (rank == 0)
    std::printf("largest error after %d steps: %.3g, with halos within %g\n", steps, error, bound);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const Kokkos::ScopeGuard kokkos{argc, argv};
    run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "heat: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
