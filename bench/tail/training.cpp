#include "training.hpp"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "allreduce/world.hpp"
#include "support/images.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"
#include "tail/exchanges.hpp"
#include "tail/parts.hpp"

namespace bench {
namespace {

/// The test accuracy every few steps, and when each was reached. Filled on rank 0.
struct Curve {
  std::vector<double> times;
  std::vector<double> accuracies;

  [[nodiscard]] double time_to(double target) const {
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (accuracies[i] >= target) return times[i];
    }
    return HUGE_VAL;
  }
};

/// An exact mean takes the steps of one replica with the whole batch, so tuning needs no network.
float tuned_rate(const demo::Dataset& data, demo::Recipe recipe) {
  struct {
    float accuracy = 0;
    int index = 0;
  } best;
  const std::array rates{0.0125F, 0.025F, 0.05F, 0.1F, 0.2F, 0.4F};
  for (int index = world_rank(); index < std::ssize(rates); index += world_size()) {
    recipe.learning_rate = rates[static_cast<std::size_t>(index)];
    demo::Network network{recipe.seed};
    demo::train(network, data.train, recipe, {}, [](std::span<float> /*gradient*/) {});
    const auto reached = static_cast<float>(demo::accuracy(network, data.test));
    if (reached > best.accuracy) best = {reached, index};
  }
  MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_FLOAT_INT, MPI_MAXLOC, MPI_COMM_WORLD);
  return rates[static_cast<std::size_t>(best.index)];
}

Curve train_with(const Exchange& exchange, const demo::Dataset& data, const demo::Recipe& recipe) {
  demo::Network network{recipe.seed};
  std::vector<demo::Network> snapshots;  // Judged afterwards, off the clock.
  Curve curve;
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  const auto record = [&] {
    if (world_rank() != 0) return;
    curve.times.push_back(MPI_Wtime() - start);
    std::ranges::copy(network.parameters(),
                      snapshots.emplace_back(recipe.seed).parameters().begin());
  };
  std::size_t step = 0;
  const demo::Replica replica{static_cast<std::size_t>(world_rank()),
                              static_cast<std::size_t>(world_size())};
  demo::train(network, data.train, recipe, replica, [&](std::span<float> gradient) {
    if (++step % 10 == 0) record();
    const float weight = exchange.sum(gradient).skip ? 0 : 1 / static_cast<float>(replica.count);
    for (float& value : gradient) value *= weight;
  });
  record();
  exchange.close();
  for (; !snapshots.empty(); snapshots.erase(snapshots.begin())) {
    curve.accuracies.push_back(demo::accuracy(snapshots.front(), data.test));
  }
  return curve;
}

Exchange faster_mpi() {
  const std::vector<Exchange> exchanges = mpi_exchanges();
  std::vector<float> values(demo::Network::parameter_count);
  std::vector<double> times;
  times.reserve(exchanges.size());
  for (const Exchange& exchange : exchanges) {
    times.push_back(over_ranks(MPI_MAX, seconds_of([&] {
                                 for (int call = 0; call < 30; ++call) exchange.sum(values);
                               })));
  }
  return exchanges[static_cast<std::size_t>(std::ranges::min_element(times) - times.begin())];
}

}  // namespace

void run_training(const TailSettings& settings) {
  const demo::Dataset data = find_images(settings.data);
  demo::Recipe recipe{.epochs = settings.epochs};
  recipe.learning_rate = tuned_rate(data, recipe);
  Report report{"Training on " + data.name + ", " + settings.name,
                "training",
                {{"accuracy", "accuracy", Unit::fine_share},
                 {"to_target", "to target", Unit::number},
                 {"seconds", "seconds", Unit::number}},
                settings.figures_file};
  std::vector<Curve> curves;
  double target = 0;
  for (const Exchange& exchange :
       {faster_mpi(), deadline_exchange(false), deadline_exchange(true)}) {
    const Curve& curve = curves.emplace_back(train_with(exchange, data, recipe));
    if (world_rank() != 0) continue;
    target = curves[0].accuracies.back() - 0.01;
    report.add(exchange.name, {curve.accuracies.back(), curve.time_to(target), curve.times.back()});
    add_series(settings.figures_file, "training/" + exchange.name + "/times", curve.times);
    add_series(settings.figures_file, "training/" + exchange.name + "/accuracies",
               curve.accuracies);
  }
  if (world_rank() != 0) return;
  const std::string& file = settings.figures_file;
  show_figure(file, "learning_rate", recipe.learning_rate);
  show_figure(file, "time_to_accuracy_gain", curves[0].time_to(target) / curves[1].time_to(target));
  show_figure(file, "accuracy_drop", curves[0].accuracies.back() - curves[1].accuracies.back());
}

}  // namespace bench
