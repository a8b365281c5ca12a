#pragma once

#include <mpi.h>

#include <functional>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>

#include "regression.hpp"

namespace sgd {

enum class Combine {
  final_average,
  periodic_averages,  ///< Every ten steps.
  gossip,             ///< At every step.
};

/// Of one rank, before the last average. Only the error is of the model that all ranks end with.
struct Fit {
  double rmse = 0;
  double seconds = 0;
  double kernel_seconds = 0;
};

/// Under gossip, ranks may take different numbers of steps. `after_step` can slow a rank down.
template <class Space>
Fit fit(
    const Space& space, const Problem& problem, Combine combine, int steps,
    const std::function<void()>& after_step = [] {}) {
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const Regression<Space> regression{space, problem, transport.rank()};
  qcomm::Allreduce average{qcomm::Uncompressed{}, qcomm::ScatterReduce{}, transport, space};
  qcomm::Allreduce gossip{qcomm::Uncompressed{}, qcomm::Gossip{}, transport, space};
  const auto& model = regression.model();
  combine == Combine::gossip ? gossip.mean(model) : average.mean(model);  // The ranks meet here.

  Fit result;
  const double start = MPI_Wtime();
  for (int step = 0; step < steps; ++step) {
    result.kernel_seconds -= MPI_Wtime();
    regression.step(step);
    result.kernel_seconds += MPI_Wtime();
    after_step();
    if (combine == Combine::gossip) gossip.mean(model);
    if (combine == Combine::periodic_averages && step % 10 == 9) average.mean(model);
  }
  result.seconds = MPI_Wtime() - start;
  combine == Combine::gossip ? gossip.flush(model) : average.mean(model);
  gossip.close();
  result.rmse = regression.rmse();
  return result;
}

}  // namespace sgd
