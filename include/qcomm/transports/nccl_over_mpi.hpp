#pragma once

#include <qcomm/transports/detail/nccl_bootstrap.hpp>
#include <qcomm/transports/nccl.hpp>

namespace qcomm {

/// An `NcclTransport` over the ranks of an MPI communicator, each on Kokkos's device. Collective.
inline NcclTransport nccl_over_mpi(MPI_Comm comm, const NcclOptions& options = {}) {
  return detail::bootstrap_nccl<detail::GpuSpace>(comm, options);
}

}  // namespace qcomm
