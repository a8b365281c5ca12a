// What any program with MPI and Kokkos must compile.

#include <mpi.h>

#include <Kokkos_Core.hpp>

int main() { return 0; }
