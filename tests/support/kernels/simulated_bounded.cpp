#include "support/kernels/shared.hpp"

#ifdef QCOMM_TEST_SIMULATED
namespace qcomm::detail {

QCOMM_FOR_BOTH_TYPES(QCOMM_BOUNDED, template, test::DeviceSpace)

}  // namespace qcomm::detail
#endif
