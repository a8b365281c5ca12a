#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <iostream>

#include "support/main/session.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    // After a failure this rank is out of step, and the others would wait for it in a collective.
    if (qcomm::test::run_session(argc, argv, qcomm::test::OnFailure::stop) != 0) {
      int rank = 0;
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      std::cout << "The tests failed on rank " << rank << ".\n" << std::flush;
      MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
  }
  MPI_Finalize();
}
