#include "support/targets.hpp"

#include <chrono>
#include <qcomm/testing/ranks.hpp>

#include "device/device_allreduce.hpp"

#ifndef QCOMM_GPU
#include "device/nccl_double/ranks.hpp"
#include "device/simulator/aware_transport.hpp"
#endif

namespace qcomm::test {
namespace {

constexpr std::chrono::seconds timeout{60};

// Each message costs a fence. It also shows that the size of messages changes no bit.
constexpr std::size_t message_factor = 3;

/// Every rank runs the same code, so one whose memory faults is enough.
void guard_only_the_first([[maybe_unused]] int rank) {
#ifndef QCOMM_GPU
  if (rank != 0) simulator::Arena::of_this_thread()->unguard();
#endif
}

template <class Transport>
void run_over(const Stack& stack, const Group& group, const RankBody& body) {
  testing::run_ranks(group.ranks,
                     [&](const ThreadTransport& transport) {
                       guard_only_the_first(transport.rank());
                       AnyAllreduce allreduce = device_allreduce(stack, Transport{transport});
                       body(transport.rank(), allreduce);
                     },
                     {.timeout = timeout, .message_bytes = group.message_bytes * message_factor});
}

#ifndef QCOMM_GPU
void run_over_nccl(const Stack& stack, const Group& group, const RankBody& body) {
  nccl_double::run_ranks(
      group.ranks, {.timeout = timeout, .message_bytes = group.message_bytes * message_factor},
      [&](const DeviceNccl& transport) {
        guard_only_the_first(transport.rank());
        AnyAllreduce allreduce = device_allreduce(stack, transport);
        body(transport.rank(), allreduce);
      });
}
#endif

}  // namespace

std::vector<Target> device_targets() {
#ifdef QCOMM_GPU
  // NCCL needs a GPU for each rank, so the MPI tests cover it.
  return {{"the GPU, staged over threads", run_over<ThreadTransport>}};
#else
  return {{"a simulated device, staged over threads", run_over<ThreadTransport>},
          {"a simulated device, read directly", run_over<simulator::AwareTransport>, 9},
          {"a simulated device over a double of NCCL", run_over_nccl, 9}};
#endif
}

}  // namespace qcomm::test
