// Checks five policies of one's own with the conformance kit, and then stacks them.
//
//   mpirun -n 3 custom

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <qcomm/adaptors/error_feedback.hpp>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/compressors/custom.hpp>
#include <qcomm/testing/check_compressor.hpp>
#include <qcomm/testing/check_reducer.hpp>
#include <qcomm/testing/check_transport.hpp>
#include <vector>

#include "clipped.hpp"
#include "heap.hpp"
#include "linear8.hpp"
#include "plain_mpi.hpp"
#include "ternary.hpp"

namespace {

bool check_and_run() {
  custom::PlainMpi transport;
  const bool is_first = transport.rank() == 0;
  const qcomm::Custom linear{custom::Linear8{}};
  const custom::Clipped<qcomm::Custom<custom::Linear8>> clipped{.limit = 3};

  // Every rank checks the transport. The other checks bring their own ranks, as threads.
  std::vector reports{qcomm::testing::check_transport(transport)};
  if (is_first) {
    reports.push_back(qcomm::testing::check_compressor(linear));
    reports.push_back(qcomm::testing::check_compressor(qcomm::Custom{custom::Ternary{}}));
    reports.push_back(qcomm::testing::check_compressor(clipped));
    reports.push_back(qcomm::testing::check_reducer(custom::Heap{}));
  }
  bool passed = true;
  for (const qcomm::testing::Report& report : reports) {
    if (is_first || !report.passed()) std::puts(report.text().c_str());
    passed = passed && report.passed();
  }

  // What the first step clips off arrives with the second.
  qcomm::Allreduce allreduce{qcomm::ErrorFeedback{clipped}, custom::Heap{}, transport};
  for (const float input : {5.0F, 0.0F}) {
    std::vector<float> values(1000, input);
    allreduce.mean(values);
    if (is_first) std::printf("mean of %.0f: %.1f\n", double{input}, double{values[0]});
  }
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const bool passed = check_and_run();
  MPI_Finalize();
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
