// Trains a linear model while the last rank is four times slower: waiting for it, going on without
// it, and taking over its work.
//
//   mpirun -n 4 stragglers

#include <mpi.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t features = 32;
constexpr int rounds = 60;

/// Learns that every parameter is 1.
struct Model {
  std::vector<float> parameters = std::vector<float>(features);
  std::vector<float> gradient = std::vector<float>(features);
  int updates = 0;

  /// Any rank can make any batch, which taking over needs.
  void compute(std::size_t batch, int rows, int slowdown) {
    std::ranges::fill(gradient, 0.0F);
    for (int row = 0; row < rows; ++row) {
      const qcomm::Random random = qcomm::Random{batch}.fork(updates).fork(row);
      const auto input = [&](std::size_t f) { return 2 * random.uniform(f) - 1; };
      float error = 0;
      for (std::size_t f = 0; f < features; ++f) error += input(f) * (parameters[f] - 1);
      for (std::size_t f = 0; f < features; ++f)
        gradient[f] += input(f) * error / static_cast<float>(rows);
    }
    std::this_thread::sleep_for(std::chrono::microseconds{rows * slowdown * 625});
  }

  void apply() {
    for (std::size_t f = 0; f < features; ++f) parameters[f] -= 0.3F * gradient[f];
    ++updates;
  }

  [[nodiscard]] double rmse() const {
    double squares = 0;
    for (const float parameter : parameters) squares += (parameter - 1) * (parameter - 1);
    return std::sqrt(squares / features);
  }
};

void train(const char* name, const qcomm::SemiAsync& reducer, bool shares_work) {
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const auto rank = static_cast<std::size_t>(transport.rank());
  const auto ranks = static_cast<std::size_t>(transport.size());
  const int slowdown = rank + 1 == ranks ? 4 : 1;
  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, reducer, transport};
  Model model;
  const double start = MPI_Wtime();
  while (model.updates < rounds) {
    if (shares_work) {
      allreduce.mean_of(model.gradient, 4 * ranks,
                        [&](std::size_t batch) { model.compute(batch, 4, slowdown); });
    } else {
      model.compute(rank, 16, slowdown);
      allreduce.mean(model.gradient);
    }
    model.apply();
    while (allreduce.catch_up(model.gradient)) model.apply();
  }
  allreduce.flush(model.gradient, [&](const qcomm::Outcome& /*outcome*/) { model.apply(); });

  const qcomm::Pace last = allreduce.paces().back();
  if (rank == 0) {
    std::printf("%-12s %.2f s, rmse %.4f; the last rank is %.1f times slower%s\n", name,
                MPI_Wtime() - start, model.rmse(), last.slowdown,
                last.is_straggler ? ": a straggler" : "");
  }
  allreduce.close();
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  train("waiting", {.staleness = 0}, false);
  train("going-on", {}, false);
  train("taking-over", {}, true);
  MPI_Finalize();
}
