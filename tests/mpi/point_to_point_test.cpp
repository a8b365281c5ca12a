#include <mpi.h>

#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

#include "collectives/fixtures.hpp"
#include "mpi/world.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("Ranks on a ring may all send before any receives") {
  PointToPoint link{Uncompressed{}, MpiTransport{MPI_COMM_WORLD}};
  const int next = (rank_in() + 1) % size_of();
  const int previous = (rank_in() + size_of() - 1) % size_of();
  for (const std::size_t count : {0U, 1U, 8170U, 1000000U}) {
    link.send(ramp(rank_in(), count), next);
    std::vector<float> values(count + 1);
    CHECK(link.receive(values, previous).count == count);
    values.pop_back();
    CHECK(values == ramp(previous, count));
  }
  link.close();
}

TEST_CASE("A send returns while its receiver waits for it in a call of MPI") {
  const MpiTransport transport{MPI_COMM_WORLD};
  PointToPoint link{Lossless{}, transport};
  Allreduce allreduce{Uncompressed{}, Ring{}, transport};
  const int last = size_of() - 1;
  std::vector<float> values(300000);
  qcomm::Request request;
  if (rank_in() == last) request = link.start_receive(values, 0);
  if (rank_in() == 0) link.send(ramp(0, values.size()), last);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(sum_ramp(allreduce, rank_in(), 50000) == ramp_sum(size_of(), 50000));
  if (rank_in() == last) {
    request.wait();
    CHECK(values == ramp(0, values.size()));
  }
  link.close();
}

}  // namespace
}  // namespace qcomm::test
