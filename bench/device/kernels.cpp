// Compiled by nvcc and never run: the kernels whose instructions `scripts/bench device` counts.

#include <qcomm/compressors/block_quantizer.hpp>

#ifdef QCOMM_GPU
namespace qcomm::detail {

template void launch_tiles(const GpuSpace&, const AddValuesKernel<BlockFormat<float>>&,
                           std::size_t);
template void launch_tiles(const GpuSpace&, const DecodeKernel<BlockFormat<float>>&, std::size_t);

}  // namespace qcomm::detail
#endif
