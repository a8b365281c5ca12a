#include "session.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "takeover.hpp"

namespace qcomm::run {
namespace {

/// Leaves the result on rank 0.
template <class Doubles>
void combine(Doubles& doubles, MPI_Op operation, int rank) {
  constexpr int count = sizeof(Doubles) / sizeof(double);  // NOLINT(bugprone-sizeof-expression)
  MPI_Reduce(rank == 0 ? MPI_IN_PLACE : &doubles, rank == 0 ? &doubles : nullptr, count, MPI_DOUBLE,
             operation, 0, MPI_COMM_WORLD);
}

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

}  // namespace

// Only this call is the same in the binary interfaces of Open MPI and of the others.
void Session::check_mpi() {
#ifdef OPEN_MPI
  constexpr bool is_for_open_mpi = true;
#else
  constexpr bool is_for_open_mpi = false;
#endif
  std::array<char, 16384> version{};
  int length = 0;
  PMPI_Get_library_version(version.data(), &length);
  const bool is_open_mpi =
      std::string_view{version.data()}.find("Open MPI") != std::string_view::npos;
  // A program that loads its MPI late, as Python does, gets this library's in its place.
  const auto is_loaded = [](const char* name) {
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  };
  const bool has_other = is_for_open_mpi ? is_loaded("libmpich.so.12") || is_loaded("libmpi.so.12")
                                         : is_loaded("libmpi.so.40");
  if (is_open_mpi == is_for_open_mpi && !has_other) return;
  std::fputs(
      "qcomm-run: it was built for another MPI than the program uses; build it with that MPI's "
      "compiler in MPI_CXX_COMPILER\n",
      stderr);
  std::_Exit(2);
}

void Session::begin() {
  auto* const session = new Session;  // Never deleted, since Kokkos may keep a hook into it.
  std::string options = std::to_string(session->settings.min_bytes);
  for (const std::string& stack : session->settings.stacks) options += "|" + stack;
  const auto hash = static_cast<long>(std::hash<std::string>{}(options) / 2);
  std::array extremes{hash, -hash};
  MPI_Allreduce(MPI_IN_PLACE, extremes.data(), 2, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  try {
    if (extremes[0] != -extremes[1])
      throw std::invalid_argument("every rank must have the same --stack and --min-bytes");
    check_stacks(session->settings);
  } catch (const std::exception& error) {
    if (world_rank() == 0) std::fprintf(stderr, "qcomm-run: %s\n", error.what());
    end_takeovers();
    MPI_Finalize();
    std::_Exit(2);
  }
  current = session;
}

void Session::end() {
  Session* const session = current.exchange(nullptr);
  if (session == nullptr) return;
  end_takeovers();
  const double seconds = MPI_Wtime() - session->start;
  const int rank = world_rank();
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Tallies tallies = session->observer.finish();
  for (Tally& tally : tallies) {
    if (tally.sums.candidate_bytes == 0)
      tally.candidate_seconds = seconds;  // So that it is not the least.
    combine(tally.sums, MPI_SUM, rank);
    combine(tally.largest, MPI_MAX, rank);
    combine(tally.candidate_seconds, MPI_MIN, rank);
  }
  if (rank == 0) report(session->settings, tallies, ranks, seconds);
}

}  // namespace qcomm::run
