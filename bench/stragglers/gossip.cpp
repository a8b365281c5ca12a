#include <chrono>
#include <iostream>
#include <thread>

#include "allreduce/world.hpp"
#include "parallel_sgd/fit.hpp"
#include "stragglers/parts.hpp"
#include "support/report.hpp"

namespace bench {

void run_gossip(const StragglerSettings& settings) {
  constexpr int steps = 200;
  const Kokkos::ScopeGuard kokkos;
  const Kokkos::DefaultHostExecutionSpace space;
  Report report{
      "Regression: the parameters' RMSE, and the steps a second of the ranks but the first",
      "regression",
      {{"rmse", "rmse", Unit::number}, {"steps_per_second", "steps/s", Unit::number}},
      settings.figures_file};
  // Averages that wait give the same model at any pace, so they do not sleep.
  const auto measure = [&](const std::string& name, double difference, sgd::Combine combine,
                           int slowdown = 1) {
    const bool sleeps = combine == sgd::Combine::gossip;
    const int own = world_rank() == 0 ? slowdown : 1;
    const auto pause = [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds{sleeps ? 20 * own : 0});
    };
    double rmse = 0;
    double rate = 0;
    for (int seed = 1; seed <= settings.seeds; ++seed) {
      const sgd::Problem problem{.difference = difference,
                                 .seed = static_cast<std::uint64_t>(seed)};
      const sgd::Fit fit = sgd::fit(space, problem, combine, steps / own, pause);
      rmse += fit.rmse / settings.seeds;
      rate += over_ranks(MPI_SUM, world_rank() == 0 ? 0 : steps / fit.seconds) /
              (world_size() - 1) / settings.seeds;
    }
    report.add(name, {rmse, sleeps ? std::optional{rate} : std::nullopt});
    return std::pair{rmse, rate};
  };
  measure("identical/final", 0, sgd::Combine::final_average);
  measure("identical/periodic", 0, sgd::Combine::periodic_averages);
  measure("identical/gossip", 0, sgd::Combine::gossip);
  const double final = measure("different/final", 1.5, sgd::Combine::final_average).first;
  const double periodic = measure("different/periodic", 1.5, sgd::Combine::periodic_averages).first;
  const auto [rmse, rate] = measure("different/gossip", 1.5, sgd::Combine::gossip);
  const double slowed = measure("different/gossip-straggler", 1.5, sgd::Combine::gossip, 4).second;
  show_figure(settings.figures_file, "consensus_rmse_ratio", rmse / final);
  show_figure(settings.figures_file, "gossip_over_periodic", rmse / periodic);
  show_figure(settings.figures_file, "throughput_kept", slowed / rate);
}

}  // namespace bench
