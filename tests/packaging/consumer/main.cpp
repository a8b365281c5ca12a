#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <utility>
#include <vector>

#include "average.hpp"

int main() {
#ifdef WITH_MPI
  // Shows that qcomm::mpi links MPI. This call is allowed before MPI_Init.
  int version = 0;
  int subversion = 0;
  if (MPI_Get_version(&version, &subversion) != MPI_SUCCESS) return EXIT_FAILURE;
#endif

  std::vector<float> mine(1000, 1.0F);
  std::vector<float> theirs(1000, 3.0F);
  std::vector<qcomm::ThreadTransport> transports = qcomm::ThreadTransport::group(2);
  std::thread peer([&] { average(std::move(transports[1]), theirs); });
  average(std::move(transports[0]), mine);
  peer.join();

  const auto is_mean = [](float value) { return std::abs(value - 2.0F) < 0.05F; };
  if (mine != theirs || !std::ranges::all_of(mine, is_mean)) {
    std::cerr << "The mean of 1 and 3 came out as " << mine[0] << " and " << theirs[0] << ".\n";
    return EXIT_FAILURE;
  }
}
