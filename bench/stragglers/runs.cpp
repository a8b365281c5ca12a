#include "stragglers/runs.hpp"

#include <algorithm>
#include <bit>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>
#include <qcomm/transports/mpi.hpp>
#include <thread>

#include "allreduce/world.hpp"

namespace bench {
namespace {

struct RealClock {
  [[nodiscard]] static double now() { return MPI_Wtime(); }
  static void sleep(double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>{seconds});
  }
};

/// One rank's model. Every gradient counts the same, however many are in its round.
template <class Clock>
struct Trainer {
  Task* task;
  const Recipe* recipe;
  const Weather* weather;
  const Clock* clock;
  int rank;
  double start = clock->now();
  std::vector<float> model = std::vector<float>(Task::layer.end());
  std::vector<float> average = model;
  std::vector<float> gradient = model;
  std::vector<std::vector<float>> checks{};
  Run run{.times = {}, .named = std::vector(recipe->rounds, -1), .losses = {}};

  /// One of `pieces` equal parts of a shard's step, which has the same images however it is cut.
  void compute(std::size_t piece, std::size_t pieces) {
    const std::size_t round = run.times.size();
    const double slowdown = (weather->stragglers(round) >> rank & 1) != 0 ? 4 : 1;
    const double end = clock->now() + slowdown * weather->step / static_cast<double>(pieces);
    const std::size_t shard = piece / pieces;
    const std::size_t images = Task::images_a_step / pieces;
    task->gradient(model, static_cast<int>(shard),
                   qcomm::Random{weather->seed}.fork(round).fork(shard), piece % pieces * images,
                   images, gradient);
    clock->sleep(end - clock->now());
  }

  void apply(float scale) {
    run.times.push_back(clock->now() - start);
    const float share = 4 / static_cast<float>(run.times.size() + 3);
    for (std::size_t i = 0; i < model.size(); ++i) {
      model[i] -= recipe->rate * scale * gradient[i];
      average[i] += share * (model[i] - average[i]);
    }
    if (run.times.size() % rounds_a_check == 0) checks.push_back(average);
  }

  void train_with_mpi() {
    while (run.times.size() < recipe->rounds) {
      compute(static_cast<std::size_t>(rank), 1);
      MPI_Allreduce(MPI_IN_PLACE, gradient.data(), static_cast<int>(gradient.size()), MPI_FLOAT,
                    MPI_SUM, MPI_COMM_WORLD);
      apply(1.0F / workers);
    }
  }

  template <class Transport>
  void train(const Transport& transport) {
    const bool shares = recipe->method == Method::shared_work;
    const float scale = shares ? 1 : 1.0F / workers;
    qcomm::Allreduce allreduce{qcomm::Uncompressed{}, recipe->reducer, transport};
    while (run.times.size() < recipe->rounds) {
      if (shares) {
        allreduce.mean_of(gradient, 4 * workers, [&](std::size_t piece) { compute(piece, 4); });
      } else {
        compute(static_cast<std::size_t>(rank), 1);
        allreduce.sum(gradient);
      }
      for (apply(scale); allreduce.catch_up(gradient);) apply(scale);
      if (run.times.size() > recipe->rounds) break;
      int& named = run.named[run.times.size() - 1] = 0;
      for (std::size_t r = 0; r < workers; ++r)
        named |= int{allreduce.paces()[r].is_straggler} << r;
    }
    allreduce.close();
    run.times.resize(recipe->rounds);
    checks.resize(recipe->rounds / rounds_a_check);
  }
};

}  // namespace

int Weather::stragglers(std::size_t round) const {
  const qcomm::Random random = qcomm::Random{~seed}.fork(round / rounds_a_move);
  const int count =
      fewest + static_cast<int>(random.bits(0) % static_cast<unsigned>(most - fewest + 1));
  unsigned slow = 0;
  for (std::uint64_t draw = 1; std::popcount(slow) < count; ++draw)
    slow |= 1U << random.bits(draw) % workers;
  return static_cast<int>(slow);
}

Run run_on_mpi(Task& task, const Recipe& recipe, const Weather& weather) {
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const RealClock clock;
  MPI_Barrier(MPI_COMM_WORLD);
  Trainer<RealClock> trainer{&task, &recipe, &weather, &clock, world_rank()};
  recipe.method == Method::synchronous ? trainer.train_with_mpi() : trainer.train(transport);
  Run& run = trainer.run;
  const int rounds = static_cast<int>(recipe.rounds);
  MPI_Allreduce(MPI_IN_PLACE, run.times.data(), rounds, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, run.named.data(), rounds, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  for (std::size_t i = 0; i < trainer.checks.size(); ++i) {
    run.losses.push_back(std::cmp_equal(i % workers, world_rank()) ? task.loss(trainer.checks[i])
                                                                   : 0);
  }
  MPI_Allreduce(MPI_IN_PLACE, run.losses.data(), static_cast<int>(run.losses.size()), MPI_DOUBLE,
                MPI_SUM, MPI_COMM_WORLD);
  return run;
}

Run run_simulated(Task& task, const Recipe& recipe, const Weather& weather) {
  using qcomm::testing::SimulatedTransport;
  Run run{.times = std::vector(recipe.rounds, HUGE_VAL), .named = {}, .losses = {}};
  const qcomm::testing::Faults network{
      .seed = weather.seed, .jitter = 1e-4, .bytes_per_second = 1e9, .packet_bytes = 32768};
  qcomm::testing::simulate(workers, network, [&](SimulatedTransport& net) {
    Trainer<SimulatedTransport> trainer{&task, &recipe, &weather, &net, net.rank()};
    trainer.train(net);
    std::ranges::transform(run.times, trainer.run.times, run.times.begin(), std::ranges::min);
    if (net.rank() != 0) return;
    for (const std::vector<float>& model : trainer.checks) run.losses.push_back(task.loss(model));
  });
  return run;
}

}  // namespace bench
