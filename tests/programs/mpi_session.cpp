// A communicator from an MPI 4 session works without MPI_Init. With an older MPI this is skipped.

#include <mpi.h>

#include <qcomm/qcomm.hpp>
#include <qcomm/transports/udp.hpp>
#include <vector>

#include "programs/verdict.hpp"

#if MPI_VERSION >= 4 || defined(MPI_SESSION_NULL)

int main() {
  using qcomm::test::expect;
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "qcomm.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  {
    const qcomm::UdpTransport transport{comm};
    std::vector<float> values(100000, 1);
    qcomm::Allreduce allreduce{qcomm::Uncompressed{}, qcomm::Ring{}, transport};
    allreduce.sum(values);
    allreduce.start_sum(values).wait();
    qcomm::Allreduce polled{qcomm::Uncompressed{}, qcomm::Deadline{}, transport};
    polled.sum(values);
    polled.flush();
    expect(values == std::vector<float>(100000, 8), "the sums are right");
  }
  MPI_Comm_free(&comm);
  MPI_Session_finalize(&session);
}

#else

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Finalize();
  return qcomm::test::skipped;
}

#endif
