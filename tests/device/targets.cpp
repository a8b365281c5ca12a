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
void enter(const Stack& stack, const Transport& transport, const RankBody& body) {
  guard_only_the_first(transport.rank());
  AnyAllreduce allreduce = device_allreduce(stack, transport);
  body(transport.rank(), allreduce);
}

template <class Transport>
void enter(const Stack& stack, const Transport& transport, const CollectivesBody& body) {
  guard_only_the_first(transport.rank());
  body(transport.rank(), *device_collectives(stack, transport));
}

template <class Transport>
Target over_threads(const char* name, std::size_t sampling) {
  const auto run = [](const Stack& stack, const Group& group, const auto& body) {
    testing::run_ranks(
        group.ranks,
        [&](const ThreadTransport& transport) { enter(stack, Transport{transport}, body); },
        {.timeout = timeout, .message_bytes = group.message_bytes * message_factor});
  };
  return {name, run, run, sampling};
}

#ifndef QCOMM_GPU
Target over_nccl(const char* name, std::size_t sampling) {
  const auto run = [](const Stack& stack, const Group& group, const auto& body) {
    nccl_double::run_ranks(
        group.ranks, {.timeout = timeout, .message_bytes = group.message_bytes * message_factor},
        [&](const DeviceNccl& transport) { enter(stack, transport, body); });
  };
  return {name, run, run, sampling};
}
#endif

}  // namespace

std::vector<Target> device_targets() {
#ifdef QCOMM_GPU
  // NCCL needs a GPU for each rank, so the MPI tests cover it.
  return {over_threads<ThreadTransport>("the GPU, staged over threads", 1)};
#else
  return {over_threads<ThreadTransport>("a simulated device, staged over threads", 1),
          over_threads<simulator::AwareTransport>("a simulated device, read directly", 9),
          over_nccl("a simulated device over a double of NCCL", 9)};
#endif
}

std::vector<AnyCompressor> device_compressors() {
  return {BlockQuantizer{}, GlobalQsgd{.bits = 16}, ErrorBounded{.relative = 1e-3}, Sparse{}};
}

}  // namespace qcomm::test
