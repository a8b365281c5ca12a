#include <mpi.h>

#include <cstddef>
#include <qcomm/transports/mpi.hpp>
#include <vector>

#include "mpi/world.hpp"
#include "support/catch.hpp"
#include "support/embedding_world.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("An embedding exchange gives the same bits over MPI as over threads") {
  std::vector<std::size_t> sizes{900, 3, 0, 250, 40};
  sizes.resize(static_cast<std::size_t>(size_of()));
  const auto rank = static_cast<std::size_t>(rank_in());
  const World<float> start{mixed_tables(), sizes, GENERATE(false, true)};
  World<float> expected = start;
  expected.on_host(both_ways<float>);
  const MpiTransport transport{MPI_COMM_WORLD};
  for (const auto& exchange : {host_exchange<float>(start.settings, transport),
                               device_exchange(start.settings, transport)}) {
    World<float> world = start;
    both_ways(*exchange, world.batches[rank]);
    CHECK(world.has_bits_of(expected, rank));
  }
}

}  // namespace
}  // namespace qcomm::test
