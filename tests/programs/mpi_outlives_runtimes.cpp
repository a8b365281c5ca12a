// Collectives are destroyed after both finalize calls. Calls made by then throw, and do not abort.

#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <optional>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;
using qcomm::test::thrown_by;
using Collective = qcomm::Allreduce<qcomm::Uncompressed, qcomm::Ring, qcomm::MpiTransport>;

std::optional<Collective> global;

void construct_transport() { const qcomm::MpiTransport transport{MPI_COMM_WORLD}; }

void expect_error(const std::string& error, const std::string& words) {
  expect(error.find(words) != std::string::npos, '"' + error + "\" says \"" + words + '"');
}

}  // namespace

int main(int argc, char** argv) {
  expect_error(thrown_by(construct_transport), "between MPI_Init and MPI_Finalize");
  MPI_Init(&argc, &argv);
  Kokkos::initialize(argc, argv);

  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  global = Collective{{}, {}, qcomm::MpiTransport{MPI_COMM_WORLD}};
  qcomm::Allreduce with_instance{qcomm::Uncompressed{}, qcomm::Ring{}, transport,
                                 Kokkos::DefaultHostExecutionSpace{}};
  std::vector<float> values(100000, 1);
  global->sum(values);
  with_instance.sum(values);
  const auto squared = static_cast<float>(transport.size() * transport.size());
  expect(values.back() == squared, "both sums are right");

  MPI_Finalize();
  expect_error(thrown_by([&] { Collective{{}, {}, transport}.sum(values); }), "after MPI_Finalize");
  expect_error(thrown_by(construct_transport), "between MPI_Init and MPI_Finalize");

  Collective source{{}, {}, transport};
  const Collective target{std::move(source)};
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the mistake under test.
  expect_error(thrown_by([&] { source.flush(); }), "moved from");

  Kokkos::finalize();
  expect_error(thrown_by([&] { global->sum(values); }), "after Kokkos::finalize");
  expect_error(thrown_by([&] { with_instance.flush(); }), "after Kokkos::finalize");
  expect(!Kokkos::is_initialized(), "Kokkos stays finalized");
  expect(values.back() == squared, "refused calls leave the buffer alone");
  expect(global->stats().calls == 1 && !with_instance.describe().empty(), "queries still answer");
}
