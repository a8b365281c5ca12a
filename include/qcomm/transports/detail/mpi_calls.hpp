#pragma once

#include <mpi.h>

#include <array>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/backoff.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string_view>

// Checked forms of the MPI calls that the transports share.

namespace qcomm::detail {

__attribute__((noinline)) inline bool mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

/// Without `MPI_Init`, only a session can have made a communicator that is not predefined.
inline bool is_from_session([[maybe_unused]] MPI_Comm comm) {
#if MPI_VERSION >= 4 || defined(MPI_SESSION_NULL)  // Open MPI 5 has sessions, but not all of MPI 4.
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized == 0 && comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF &&
         comm != MPI_COMM_NULL;
#else
  return false;
#endif
}

__attribute__((noinline)) inline void check_mpi(int code, std::string_view function) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(code, words.data(), &length);
  throw TransportError(text(function, " failed: ", words.data()));
}

/// Refuses a communicator that a collective cannot run on, before MPI aborts over it.
inline void check_communicator(std::string_view transport, MPI_Comm comm) {
  if (!mpi_is_running() && !is_from_session(comm)) {
    throw InvalidArgument(text(transport, ": construct it between MPI_Init and MPI_Finalize"));
  }
  if (comm == MPI_COMM_NULL) {
    throw InvalidArgument(text(transport, ": the communicator is MPI_COMM_NULL"));
  }
  int inter = 0;
  check_mpi(MPI_Comm_test_inter(comm, &inter), "MPI_Comm_test_inter");
  if (inter != 0) {
    throw InvalidArgument(
        text(transport, ": this is an intercommunicator; use MPI_Intercomm_merge first"));
  }
}

/// Some MPIs look at their sockets only every few polls, so a pause comes after no fewer than this.
inline constexpr int fewest_polls = 16;

/// Tests a request up to `polls` times, and returns whether it is complete.
inline bool poll_request(MPI_Request& request, MPI_Status* status, int polls = fewest_polls) {
  int done = 0;
  for (; polls > 0 && done == 0; --polls) check_mpi(MPI_Test(&request, &done, status), "MPI_Test");
  return done != 0;
}

/// A barrier that frees the core while a rank is late. MPI's blocking calls keep it busy.
inline void idle_barrier(MPI_Comm comm) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(comm, &request), "MPI_Ibarrier");
  const double start = steady_seconds();
  while (!poll_request(request, MPI_STATUS_IGNORE)) pause_after(steady_seconds() - start);
}

}  // namespace qcomm::detail
