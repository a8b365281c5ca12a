#pragma once

#include <qcomm/detail/exec/gpu_runtime.hpp>

#ifndef QCOMM_GPU
#error "qcomm/transports/nccl.hpp needs a Kokkos that was built with CUDA or HIP."
#else

#include <qcomm/transports/detail/nccl_transport.hpp>

namespace qcomm {

/// Moves device memory through NCCL, or RCCL under HIP, on the stream of the collective's instance.
/// Each rank needs a GPU of its own. Construct it as `NcclTransport{comm}` from an `ncclComm_t`, as
/// `NcclTransport{id, rank, size}`, or with `nccl_over_mpi`; `NcclOptions` may follow. Copies share
/// one private communicator: collectives may share one if they are never in a call at the same
/// time.
using NcclTransport = detail::BasicNcclTransport<detail::GpuSpace>;

}  // namespace qcomm

#endif
