#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/exec/gpu_runtime.hpp>

#ifndef QCOMM_GPU
#error "qcomm/transports/nccl.hpp needs a Kokkos that was built with CUDA or HIP."
#else

#include <qcomm/transports/detail/nccl_transport.hpp>

namespace qcomm {

/// A `StreamTransport` that moves device memory through NCCL, or RCCL under HIP, on a stream of its
/// own, in order with the collective's instance. Each rank needs a GPU of its own. Copies share one
/// private communicator: the calls of collectives that share one take turns.
///
/// Every rank must construct it, in one of three ways:
/// - `NcclTransport{comm}` from an `ncclComm_t`. It throws `InvalidArgument` if that is null, or is
///   not on Kokkos's device.
/// - `NcclTransport{id, rank, size}` from an `ncclUniqueId`. It throws `InvalidArgument` unless
///   `rank` is from 0 to `size - 1`.
/// - `nccl_over_mpi(comm)` from an MPI communicator.
///
/// Each throws `TransportError` if NCCL fails, and takes `NcclOptions` as a last argument. Those
/// have a `timeout`, a `message_bytes` and a `native_sum`, as `MpiOptions` do, but the timeout
/// covers all the work that is queued on the instance, the program's own included.
using NcclTransport = detail::BasicNcclTransport<detail::GpuSpace>;

}  // namespace qcomm

#endif
