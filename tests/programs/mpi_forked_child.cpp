// A child of fork that exits destroys its copy of a static collective, whose worker it does not
// have.

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

#include "programs/verdict.hpp"

int main(int argc, char** argv) {
  using qcomm::test::expect;
  MPI_Init(&argc, &argv);
  static qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::ScatterReduce{},
                                    qcomm::MpiTransport{MPI_COMM_WORLD}};
  static std::vector<float> values(1000, 1);
  allreduce.start_sum(values).wait();
  static qcomm::Request in_flight = allreduce.start_sum(values);

  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    std::exit(7);
  }
  int status = 0;
  expect(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7,
         "the child ends with its own status");

  in_flight.wait();
  allreduce.start_sum(values).wait();
  expect(values == std::vector<float>(1000, 8), "the parent's collective goes on");
  MPI_Finalize();
}
