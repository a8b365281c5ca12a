#include <mpi.h>

#include <cstdio>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, qcomm::ScatterReduce{},
                             qcomm::MpiTransport{MPI_COMM_WORLD}};

  std::vector<float> x(1'000'000, 1.5F);
  allreduce.sum(x);  // was MPI_Allreduce(MPI_IN_PLACE, x.data(), n, MPI_FLOAT, MPI_SUM, comm)

  std::printf("sum %.1f, sent %.1f MB\n", x[0], double(allreduce.stats().wire_bytes) / 1e6);
  MPI_Finalize();
}
