#include <qcomm/testing/check_transport.hpp>
#include <qcomm/transports/mpi.hpp>

#include "support/catch.hpp"

TEST_CASE("MpiTransport passes the kit, with its optional members") {
  qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const qcomm::testing::Report report = qcomm::testing::check_transport(transport);
  INFO(report.text());
  CHECK(report.passed());
  for (const char* hook : {"receives_up_to", "wait_while", "post_sum", "hosts"}) {
    CHECK(report.ran(hook));
  }
}
