// A Kokkos program hands qcomm its execution-space instance. The kernels before and after the
// collective then need no fence, because qcomm orders its work on that instance.

#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <cstdio>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>

namespace {

using Space = Kokkos::DefaultExecutionSpace;

void average_a_field(const Space& space, int rank, int ranks) {
  constexpr int size = 1'000'000;
  const Kokkos::RangePolicy<Space> all{space, 0, size};
  const Kokkos::View<double*, Space> field{"field", size};

  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, qcomm::Ring{},
                             qcomm::MpiTransport{MPI_COMM_WORLD}, space};

  Kokkos::parallel_for("fill", all, KOKKOS_LAMBDA(int i) { field(i) = (rank + 1.0) * (i % 100); });
  allreduce.mean(field);

  double largest_error = 0;
  Kokkos::parallel_reduce(
      "compare", all,
      KOKKOS_LAMBDA(int i, double& largest) {
        const double difference = field(i) - (ranks + 1.0) / 2 * (i % 100);
        const double error = difference < 0 ? -difference : difference;
        if (error > largest) largest = error;
      },
      Kokkos::Max<double>{largest_error});

  if (rank == 0) {
    const double largest_value = (ranks + 1.0) / 2 * 99;
    std::printf("%s\nlargest error: %.2f%% of the largest value\n", allreduce.describe().c_str(),
                100 * largest_error / largest_value);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  Kokkos::initialize(argc, argv);
  average_a_field(Space{}, rank, ranks);
  Kokkos::finalize();
  MPI_Finalize();
}
