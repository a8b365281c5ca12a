#include <mpi.h>

#include <cstdlib>
#include <iostream>

#include "allreduce/contender.hpp"
#include "allreduce/world.hpp"

namespace bench {
namespace {

// Values of Open MPI's variable coll_tuned_allreduce_algorithm.
constexpr int default_algorithm = 0;
constexpr int ring_algorithm = 4;

bool choose_algorithm(int algorithm) {
  int index = 0;
  int count = 0;
  MPI_T_cvar_handle handle{};
  if (MPI_T_cvar_get_index("coll_tuned_allreduce_algorithm", &index) != MPI_SUCCESS ||
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) != MPI_SUCCESS) {
    return false;
  }
  const bool written = MPI_T_cvar_write(handle, &algorithm) == MPI_SUCCESS;
  MPI_T_cvar_handle_free(&handle);
  return written;
}

// Open MPI reads the variable when it creates a communicator, so one run can hold both algorithms.
MPI_Comm make_ring_communicator() {
  MPI_Comm ring = MPI_COMM_NULL;
  int threading = 0;
  if (MPI_T_init_thread(MPI_THREAD_SINGLE, &threading) != MPI_SUCCESS) return ring;
  if (choose_algorithm(ring_algorithm)) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    choose_algorithm(default_algorithm);
  }
  MPI_T_finalize();
  return ring;
}

Contender mpi_contender(const std::string& name, MPI_Comm comm, bool in_place) {
  return {.name = name + (in_place ? "-in-place" : "-out-of-place"),
          .sum = [comm, in_place](std::span<const float> input, std::span<float> values) {
            MPI_Allreduce(in_place ? MPI_IN_PLACE : static_cast<const void*>(input.data()),
                          values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM, comm);
          }};
}

}  // namespace

void allow_mpi_algorithm_choice() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread exists yet.
  setenv("OMPI_MCA_coll_tuned_use_dynamic_rules", "1", 1);
}

std::vector<Contender> mpi_contenders() {
  std::vector<Contender> forms{mpi_contender("mpi-default", MPI_COMM_WORLD, true),
                               mpi_contender("mpi-default", MPI_COMM_WORLD, false)};
  if (MPI_Comm ring = make_ring_communicator(); ring != MPI_COMM_NULL) {
    forms.push_back(mpi_contender("mpi-ring", ring, true));
    forms.push_back(mpi_contender("mpi-ring", ring, false));
  } else if (world_rank() == 0) {
    std::cout << "This MPI offers no way to choose its ring, so only its default is measured.\n";
  }
  return forms;
}

}  // namespace bench
