#pragma once

#include <qcomm/compiled/instances.hpp>

#include "device/space.hpp"

// Kernels take most of the time to compile, so the tests share one copy of each. qcomm::compiled
// has those for Kokkos's spaces, and this folder has those for the simulated device.
#if !defined(QCOMM_GPU) && !defined(QCOMM_TEST_HOST_ONLY)
#define QCOMM_TEST_SIMULATED

namespace qcomm::detail {

QCOMM_ALL_BUT_ANY(extern template, test::DeviceSpace)

}  // namespace qcomm::detail
#endif
