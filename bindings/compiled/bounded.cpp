// ErrorBounded, whose kernels take longest to compile.

#include <qcomm/compiled/instances.hpp>

namespace qcomm::detail {
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_BOUNDED, template)
}  // namespace qcomm::detail
