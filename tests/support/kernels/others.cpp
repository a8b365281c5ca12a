#include "support/kernels/lists.hpp"

namespace qcomm::detail {

QCOMM_TILE_KERNELS(template, float)
QCOMM_TILE_KERNELS(template, double)
QCOMM_ROW_KERNELS(template, float)
QCOMM_ROW_KERNELS(template, double)
QCOMM_STAGE_KERNELS(template, float)
QCOMM_STAGE_KERNELS(template, double)
QCOMM_WORD_KERNELS(template)

}  // namespace qcomm::detail
