#pragma once

#include <qcomm/transports/detail/mpi_calls.hpp>
#include <qcomm/transports/detail/nccl_transport.hpp>

namespace qcomm::detail {

template <class Space>
BasicNcclTransport<Space> bootstrap_nccl(MPI_Comm comm, const NcclOptions& options) {
  check_communicator("nccl_over_mpi", comm);
  int rank = 0;
  int size = 0;
  check_mpi(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(comm, &size), "MPI_Comm_size");
  // The result travels with the id, so that a failure on rank 0 is an error on every rank.
  struct {
    ncclUniqueId id;
    ncclResult_t result;
  } offer{};
  if (rank == 0) offer.result = ncclGetUniqueId(&offer.id);
  idle_barrier(comm);
  check_mpi(MPI_Bcast(&offer, int{sizeof offer}, MPI_BYTE, 0, comm), "MPI_Bcast");
  // A rank may leave a broadcast before it has passed the id on, and MPI makes no progress while
  // that rank waits in NCCL for the others.
  check_mpi(MPI_Barrier(comm), "MPI_Barrier");
  check_nccl(offer.result, "ncclGetUniqueId");
  return {offer.id, rank, size, options};
}

}  // namespace qcomm::detail
