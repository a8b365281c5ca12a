#include "support/kernels/shared.hpp"

#ifdef QCOMM_TEST_SIMULATED
namespace qcomm::detail {

QCOMM_FOR_BOTH_TYPES(QCOMM_ENGINE, template, test::DeviceSpace)
QCOMM_FOR_BOTH_TYPES(QCOMM_FIXED_RATE, template, test::DeviceSpace)
QCOMM_FOR_BOTH_TYPES(QCOMM_ROWS, template, test::DeviceSpace)
QCOMM_FOR_BOTH_TYPES(QCOMM_STAGED, template, test::DeviceSpace)
QCOMM_WORDS(template, test::DeviceSpace)

}  // namespace qcomm::detail
#endif
