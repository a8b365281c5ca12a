// Device memory between processes: on a GPU if Kokkos has one, else on the simulated device.

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/transports/mpi.hpp>
#include <span>
#include <vector>

#include "collectives/fixtures.hpp"
#include "device/device_allreduce.hpp"
#include "mpi/world.hpp"
#include "support/catch.hpp"
#include "support/rounds.hpp"

#ifdef QCOMM_TEST_NCCL
#include <qcomm/transports/detail/nccl_bootstrap.hpp>
#endif
#ifndef QCOMM_GPU
#include "device/nccl_double/double.hpp"
#endif

namespace {
bool may_be_broadcasting = false;
}

// MPI's profiling interface lets a program watch its calls.
extern "C" int MPI_Bcast(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  may_be_broadcasting = true;
  return PMPI_Bcast(buffer, count, datatype, root, comm);
}

extern "C" int MPI_Barrier(MPI_Comm comm) {
  may_be_broadcasting = false;
  return PMPI_Barrier(comm);
}

namespace qcomm::test {
namespace {

template <class Transport>
void check_against_host(const Transport& transport) {
  const auto inputs = gaussian<float>(size_of(), 3001);
  for (const Stack& stack : with_all_reducers(typical_compressors())) {
    INFO(stack.describe());
    std::vector<float> values = inputs[static_cast<std::size_t>(rank_in())];
    device_allreduce(stack, transport).mean(values);
    CHECK(same_bits(values, run_step({stack, {.ranks = size_of()}}, Operation::mean, inputs)));
  }
  const auto rounds = one_of_each(size_of(), 700);
  const auto own = static_cast<std::size_t>(rank_in());
  for (const AnyCompressor& compressor : device_compressors()) {
    const Stack stack{compressor, Ring{}};
    const auto expected = Rounds<float>::play({stack, {.ranks = size_of()}}, rounds);
    const auto collectives = device_collectives(stack, transport);
    for (std::size_t call = 0; call < rounds.size(); ++call) {
      CAPTURE(stack.describe(), call);
      CHECK(same_bits(Rounds<float>::play(*collectives, rounds[call][own]).output,
                      expected[call][own].output));
    }
  }
}

TEST_CASE("A device buffer is staged unless MPI is GPU-aware, and describe says which") {
  const MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience, .message_bytes = 1024}};
  CHECK_THAT(device_allreduce({}, transport).describe(),
             contains(detail::mpi_is_gpu_aware() ? "direct from device" : "staged through pinned"));
  check_against_host(transport);

  const MpiTransport direct{MPI_COMM_WORLD, {.device_memory = DeviceMemory::direct}};
  CHECK_THAT(device_allreduce({}, direct).describe(), contains("direct from device"));
}

TEST_CASE("Ranks on the host and on a device reduce together") {
  const MpiTransport transport{MPI_COMM_WORLD,
                               {.timeout = patience,
                                .native_sum = NativeSum::always,
                                .device_memory = DeviceMemory::staged}};
  const auto inputs = gaussian<float>(size_of(), 3001);
  for (const AnyCompressor& compressor : typical_compressors()) {
    const Stack stack{compressor};
    INFO(stack.describe());
    std::vector<float> values = inputs[static_cast<std::size_t>(rank_in())];
    (rank_in() % 2 == 0 ? device_allreduce(stack, transport) : AnyAllreduce{stack, transport})
        .sum(values);
    CHECK(same_bits(values, run_step({stack, {.ranks = size_of()}}, Operation::sum, inputs)));
  }
}

#ifndef QCOMM_GPU

TEST_CASE("No rank enters NCCL while it may still have to pass the id on") {
  nccl_double::peers_are_elsewhere(true);
  const DeviceNccl nccl = detail::bootstrap_nccl<DeviceSpace>(MPI_COMM_WORLD, {});
  CHECK_FALSE(may_be_broadcasting);
  nccl_double::peers_are_elsewhere(false);
}

TEST_CASE("NCCL's id, or the failure to get one, reaches every rank") {
  nccl_double::peers_are_elsewhere(true);
  const DeviceNccl nccl = detail::bootstrap_nccl<DeviceSpace>(MPI_COMM_WORLD, {});
  CHECK(nccl.rank() == rank_in());
  CHECK(nccl.size() == size_of());
  std::uint64_t first = nccl_double::last_joined_id().number;
  MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  CHECK(nccl_double::last_joined_id().number == first);

  nccl_double::refuse_ids(rank_in() == 0);
  CHECK_THROWS_WITH(detail::bootstrap_nccl<DeviceSpace>(MPI_COMM_WORLD, {}),
                    contains("ncclGetUniqueId failed"));
  nccl_double::refuse_ids(false);
  nccl_double::peers_are_elsewhere(false);
}

#elif defined(QCOMM_TEST_NCCL)

TEST_CASE("NCCL gives the host's bits") {
  // NCCL refuses two ranks on one GPU.
  std::vector<int> devices(static_cast<std::size_t>(size_of()));
  const int own = Kokkos::device_id();
  MPI_Allgather(&own, 1, MPI_INT, devices.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::ranges::sort(devices);
  if (std::ranges::adjacent_find(devices) != devices.end()) {
    WARN("NCCL was not run: there are fewer GPUs than ranks");
    return;
  }
  check_against_host(detail::bootstrap_nccl<DeviceSpace>(
      MPI_COMM_WORLD, {.timeout = patience, .message_bytes = 1024}));
}

#endif

}  // namespace
}  // namespace qcomm::test
