#include <qcomm/testing/check_transport.hpp>
#include <qcomm/transports/mpi.hpp>

#include "support/catch.hpp"

namespace qcomm::test {

TEST_CASE("MpiTransport passes the kit, with its optional members") {
  MpiTransport transport{MPI_COMM_WORLD};
  const testing::Report report = testing::check_transport(transport);
  INFO(report.text());
  CHECK(report.passed());
  for (const char* hook : {"receives_up_to", "wait_while", "post_sum", "hosts"}) {
    CHECK(report.ran(hook));
  }
}

}  // namespace qcomm::test
