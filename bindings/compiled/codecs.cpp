// All other compressors.

#include <qcomm/compiled/instances.hpp>
#include <qcomm/cub_sort.hpp>

namespace qcomm::detail {
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_FIXED_RATE, template)
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_ROWS, template)
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_STAGED, template)
QCOMM_FOR_SPACES(QCOMM_WORDS, template)
}  // namespace qcomm::detail
