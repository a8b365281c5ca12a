#include "support/kernels/lists.hpp"

namespace qcomm::detail {

QCOMM_BOUNDED_KERNELS(template, float)
QCOMM_BOUNDED_KERNELS(template, double)

}  // namespace qcomm::detail
