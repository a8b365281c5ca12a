// Uses one thing from each library that reaches it through the exporter.

#include <Kokkos_Macros.hpp>
#include <cstdlib>
#include <qcomm/core/shape.hpp>

#ifdef WITH_MPI
#include <mpi.h>
#endif

int main() {
#ifdef WITH_MPI
  int version = 0;
  int subversion = 0;
  if (MPI_Get_version(&version, &subversion) != MPI_SUCCESS) return EXIT_FAILURE;
#endif
  return qcomm::Shape{2, 3}.dimensions() == 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
