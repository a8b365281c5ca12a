#pragma once

#include <chrono>
#include <qcomm/testing/ranks.hpp>
#include <stdexcept>

#include "device/device_allreduce.hpp"
#include "device/nccl_double/double.hpp"

namespace qcomm::test::nccl_double {

/// Calls `body(transport)` on a thread for each rank. Throws if any of NCCL's rules was broken.
template <class Body>
void run_ranks(int ranks, NcclOptions options, const Body& body) {
  // NCCL tells no rank that another has thrown. Its peers must give up before CTest does, or the
  // error is never shown.
  if (options.timeout > std::chrono::minutes{1}) options.timeout = std::chrono::minutes{1};
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  testing::run_ranks(ranks, [&](const ThreadTransport& thread) {
    body(DeviceNccl{id, thread.rank(), ranks, options});
  });
  for (const std::string& rule : take_violations()) throw std::logic_error{"NCCL: " + rule};
}

}  // namespace qcomm::test::nccl_double
