// Under MPI_THREAD_MULTIPLE a started call completes with no help from the program.

#include <mpi.h>

#include <chrono>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <thread>
#include <vector>

#include "programs/verdict.hpp"

int main(int argc, char** argv) {
  using qcomm::test::expect;
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  expect(level == MPI_THREAD_MULTIPLE, "this MPI has threads");
  qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::Ring{},
                             qcomm::MpiTransport{MPI_COMM_WORLD}};
  std::vector<float> values(500000, 1);
  qcomm::Request request = allreduce.start_sum(values);
  MPI_Barrier(MPI_COMM_WORLD);
  while (allreduce.stats().calls == 0) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  request.wait();
  expect(values == std::vector<float>(500000, 2), "the sum is right");
  MPI_Finalize();
}
