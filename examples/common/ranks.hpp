#pragma once

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <limits>
#include <span>
#include <string>

namespace demo {

/// Runs a step on every rank. If it throws anywhere, the lowest such rank says why and all return
/// false, so that a mistake is reported once. The step must not communicate after it may throw.
template <class Step>
bool succeeds_everywhere(const char* program, const Step& step) {
  constexpr int nobody = std::numeric_limits<int>::max();
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int first_failure = nobody;
  std::string message;
  try {
    step();
  } catch (const std::exception& error) {
    first_failure = rank;
    message = error.what();
  }
  MPI_Allreduce(MPI_IN_PLACE, &first_failure, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (first_failure == rank) std::fprintf(stderr, "%s: %s\n", program, message.c_str());
  return first_failure == nobody;
}

/// Starts MPI, and returns what `run` does for the arguments after the program's name. An
/// exception ends every rank, since the others may be waiting for this one.
template <class Run>
int main_on_ranks(const char* program, int argc, char** argv, const Run& run) {
  MPI_Init(&argc, &argv);
  int status = EXIT_FAILURE;
  try {
    status = run(std::span<char* const>{argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "\n%s: %s\n", program, error.what());
    MPI_Abort(MPI_COMM_WORLD, status);
  }
  MPI_Finalize();
  return status;
}

}  // namespace demo
