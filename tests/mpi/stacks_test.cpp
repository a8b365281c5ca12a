#include <mpi.h>

#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <vector>

#include "collectives/fixtures.hpp"
#include "mpi/world.hpp"
#include "support/catch.hpp"
#include "support/chosen.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("Staged stacks give the same bits over MPI as over threads") {
  const MpiTransport transport{MPI_COMM_WORLD, {.native_sum = NativeSum::always}};
  const auto inputs = gradients<float>(size_of(), 3000);
  std::vector<std::string> stacks = staged_stacks();
  stacks.emplace_back("ef+qsgd(8)");
  for (const std::string& stack : stacks) {
    INFO(stack);
    const auto allreduce = choose(stack, transport);
    for (const auto& expected : results_of<float>(stack, Operation::mean, {inputs, inputs})) {
      std::vector<float> values = inputs[static_cast<std::size_t>(rank_in())];
      allreduce->reduce(Operation::mean, values, {});
      CHECK(same_bits(values, expected));
    }
  }
}

TEST_CASE("Without MPI's threads, started calls go on in test, beside the program's own calls") {
  const MpiTransport transport{MPI_COMM_WORLD, {.message_bytes = 4096}};
  REQUIRE_FALSE(transport.allows_any_thread());
  Allreduce allreduce{Uncompressed{}, Hierarchical{}, transport};
  std::vector<float> first = ramp(rank_in(), 50000);
  std::vector<float> second = ramp(rank_in(), 9);
  qcomm::Request earlier = allreduce.start_sum(first);
  qcomm::Request later = allreduce.start_sum(second);
  MPI_Barrier(MPI_COMM_WORLD);
  while (!later.test()) std::this_thread::yield();
  later.wait();
  earlier.wait();
  CHECK(first == ramp_sum(size_of(), 50000));
  CHECK(second == ramp_sum(size_of(), 9));
}

}  // namespace
}  // namespace qcomm::test
