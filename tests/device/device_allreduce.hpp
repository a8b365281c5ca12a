#pragma once

#include "device/space.hpp"
#include "support/any_allreduce.hpp"

#ifdef QCOMM_TEST_NCCL
#include <qcomm/transports/detail/nccl_transport.hpp>
#endif

namespace qcomm::test {

/// Reduces a copy of the caller's memory on the device, on an instance of its own.
AnyAllreduce device_allreduce(const Stack& stack, const AnyTransport& transport);

/// The same for all collectives, for float and the types of `device_compressors()`.
std::unique_ptr<AnyCollectives> device_collectives(const Stack& stack,
                                                   const AnyTransport& transport);

#ifdef QCOMM_TEST_NCCL
using DeviceNccl = detail::BasicNcclTransport<DeviceSpace>;

AnyAllreduce device_allreduce(const Stack& stack, const DeviceNccl& transport);
std::unique_ptr<AnyCollectives> device_collectives(const Stack& stack, const DeviceNccl& transport);
#endif

}  // namespace qcomm::test
