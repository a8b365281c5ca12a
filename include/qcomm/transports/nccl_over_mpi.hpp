#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/transports/detail/nccl_bootstrap.hpp>
#include <qcomm/transports/nccl.hpp>

namespace qcomm {

/// Returns an `NcclTransport` over the ranks of an MPI communicator, each on Kokkos's device. Every
/// rank of `comm` must call it. It throws `InvalidArgument` if MPI is not running, or `comm` is
/// null or an intercommunicator, and `TransportError` if MPI or NCCL fails.
inline NcclTransport nccl_over_mpi(MPI_Comm comm, const NcclOptions& options = {}) {
  return detail::bootstrap_nccl<detail::GpuSpace>(comm, options);
}

}  // namespace qcomm
