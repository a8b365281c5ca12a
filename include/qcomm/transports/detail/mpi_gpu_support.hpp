#pragma once

#include <mpi.h>

#include <Kokkos_Macros.hpp>
#include <cstdlib>
#include <string_view>

#if defined(OPEN_MPI) && __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

namespace qcomm::detail {

/// Whether MPI reports that it can read the memory of Kokkos's GPU. If unknown, the answer is no:
/// staging through the host is only slower, while a wrong yes crashes.
inline bool mpi_is_gpu_aware() {
#if !defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ENABLE_HIP)
  return false;
#elif (defined(KOKKOS_ENABLE_CUDA) && defined(KOKKOS_ENABLE_IMPL_CUDA_MALLOC_ASYNC)) || \
    (defined(KOKKOS_ENABLE_HIP) && defined(KOKKOS_ENABLE_IMPL_HIP_MALLOC_ASYNC))
  return false;  // Many GPU-aware MPIs cannot share a memory pool with another process on the host.
#elif defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  return false;  // Its query tells how it was built, not what this run can do.
#elif defined(CRAY_MPICH_VERSION)
  const char* const enabled = std::getenv("MPICH_GPU_SUPPORT_ENABLED");
  return enabled != nullptr && std::string_view{enabled} == "1";
#elif defined(KOKKOS_ENABLE_CUDA) &&   \
    (defined(MPIX_GPU_SUPPORT_CUDA) || \
     (defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT))
  return MPIX_Query_cuda_support() != 0;
#elif defined(KOKKOS_ENABLE_HIP) && defined(MPIX_GPU_SUPPORT_HIP)
  return MPIX_Query_hip_support() != 0;
#elif defined(KOKKOS_ENABLE_HIP) && defined(MPIX_ROCM_AWARE_SUPPORT) && MPIX_ROCM_AWARE_SUPPORT
  return MPIX_Query_rocm_support() != 0;
#else
  return false;
#endif
}

}  // namespace qcomm::detail
