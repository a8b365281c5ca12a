// Without MPI_THREAD_MULTIPLE, ranks may wait for the calls of two collectives in different orders.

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
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto make = [] {
    return qcomm::Allreduce{
        qcomm::Uncompressed{}, qcomm::ScatterReduce{},
        qcomm::MpiTransport{MPI_COMM_WORLD, {.timeout = std::chrono::seconds{30}}}};
  };
  auto first = make();
  auto second = make();
  for (const bool second_blocks : {false, true}) {
    std::vector<float> x(1000, 1);
    std::vector<float> y(1000, 2);
    if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds{200});
    qcomm::Request of_x = first.start_sum(x);
    if (second_blocks) {
      if (rank == 0) of_x.wait();
      second.sum(y);
      if (rank == 1) of_x.wait();
    } else {
      qcomm::Request of_y = second.start_sum(y);
      MPI_Barrier(MPI_COMM_WORLD);
      (rank == 0 ? of_x : of_y).wait();
      (rank == 0 ? of_y : of_x).wait();
    }
    expect(x == std::vector<float>(1000, 2) && y == std::vector<float>(1000, 4),
           "both sums are right");
  }
  qcomm::Allreduce polled{
      qcomm::Uncompressed{}, qcomm::Deadline{},
      qcomm::MpiTransport{MPI_COMM_WORLD, {.timeout = std::chrono::seconds{30}}}};
  std::vector<float> x(1000, 1);
  std::vector<float> y(1000, 1);
  polled.sum(y);
  if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds{200});
  qcomm::Request of_x = first.start_sum(x);
  if (rank == 0) of_x.wait();
  polled.sum(y);
  if (rank == 1) of_x.wait();
  expect(x[0] == 2 && y[0] == 4, "a reducer that polls advances started calls too");
  polled.close();
  MPI_Finalize();
}
