#pragma once

#include "support/kernels/lists.hpp"

namespace qcomm::detail {

QCOMM_TILE_KERNELS(extern template, float)
QCOMM_TILE_KERNELS(extern template, double)
QCOMM_BOUNDED_KERNELS(extern template, float)
QCOMM_BOUNDED_KERNELS(extern template, double)
QCOMM_ROW_KERNELS(extern template, float)
QCOMM_ROW_KERNELS(extern template, double)
QCOMM_STAGE_KERNELS(extern template, float)
QCOMM_STAGE_KERNELS(extern template, double)
QCOMM_WORD_KERNELS(extern template)

}  // namespace qcomm::detail
