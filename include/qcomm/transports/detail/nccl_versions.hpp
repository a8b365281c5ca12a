#pragma once

#include <Kokkos_Macros.hpp>

#ifdef KOKKOS_ENABLE_HIP
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif

#include <qcomm/core/error.hpp>

// The calls that differ between versions. Before 2.18, which includes Debian's RCCL, a communicator
// cannot be split, and qcomm uses a blocking one: the timeout does not cover connecting to a peer.

namespace qcomm::detail::nccl {

#if defined(NCCL_VERSION_CODE) && NCCL_VERSION_CODE < 21800

inline bool in_progress(ncclResult_t /*code*/) { return false; }

inline ncclResult_t join(ncclComm_t* comm, const ncclUniqueId& id, int rank, int size) {
  return ncclCommInitRank(comm, size, id, rank);
}

inline ncclResult_t split(ncclComm_t /*parent*/, int /*rank*/, ncclComm_t* /*comm*/) {
  throw InvalidArgument(
      "NcclTransport: splitting a communicator takes NCCL or RCCL 2.18; with this older one, use "
      "nccl_over_mpi or NcclTransport{id, rank, size}");
}

inline ncclResult_t finalize(ncclComm_t /*comm*/) { return ncclSuccess; }

#else

inline bool in_progress(ncclResult_t code) { return code == ncclInProgress; }

inline ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

inline ncclResult_t join(ncclComm_t* comm, const ncclUniqueId& id, int rank, int size) {
  ncclConfig_t config = non_blocking();
  return ncclCommInitRankConfig(comm, size, id, rank, &config);
}

inline ncclResult_t split(ncclComm_t parent, int rank, ncclComm_t* comm) {
  ncclConfig_t config = non_blocking();
  return ncclCommSplit(parent, 0, rank, comm, &config);
}

inline ncclResult_t finalize(ncclComm_t comm) { return ncclCommFinalize(comm); }

#endif

}  // namespace qcomm::detail::nccl
