// The quickstart with a stack from a string, for which every built-in compressor is needed.

#include <mpi.h>

#include <qcomm/any_allreduce.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  qcomm::AnyAllreduce allreduce{argc > 1 ? argv[1] : "none", qcomm::MpiTransport{MPI_COMM_WORLD}};
  std::vector<float> x(1'000'000, 1.5F);
  allreduce.sum(x);
  MPI_Finalize();
}
