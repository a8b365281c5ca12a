// Trains a network data-parallel over MPI ranks, once for each way to average its gradients.

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "dataset.hpp"
#include "dense_layer.hpp"
#include "methods.hpp"
#include "network.hpp"
#include "options.hpp"
#include "ranks.hpp"
#include "report.hpp"
#include "training.hpp"

namespace demo {
namespace {

Replica this_replica() {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return {.rank = static_cast<std::size_t>(rank), .count = static_cast<std::size_t>(ranks)};
}

double mean_over_ranks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return value / static_cast<double>(this_replica().count);
}

Dataset choose_dataset(const Options& options) {
  if (options.data) return load_dataset(*options.data);
  if (options.generated) return generate_dataset();

  // Ranks on different hosts must not end up with different data.
  std::error_code unreadable;
  int installed = std::filesystem::exists(installed_fashion_mnist, unreadable) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &installed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (installed != 0) {
    Dataset dataset = load_dataset(installed_fashion_mnist);
    dataset.name = "Fashion-MNIST";
    return dataset;
  }
  if (this_replica().rank == 0) {
    std::printf("Fashion-MNIST is missing: install dataset-fashion-mnist, or give --data DIR.\n");
  }
  return generate_dataset();
}

void require_identical_replicas(std::span<const float> parameters, const Method& method) {
  std::vector<float> first(parameters.begin(), parameters.end());
  MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
  int differs = std::memcmp(first.data(), parameters.data(), parameters.size_bytes()) != 0 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &differs, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  if (differs != 0) {
    throw std::runtime_error("the ranks ended with different parameters under " + method.title);
  }
}

Run train_once(const Dataset& dataset, const Method& method, const Recipe& recipe) {
  const Replica replica = this_replica();
  const bool prints = replica.rank == 0;
  const auto progress = [prints](std::size_t /*epoch*/, double own_loss) {
    const double loss = mean_over_ranks(own_loss);
    if (prints) print_loss(loss);
  };

  if (prints) print_start(method, recipe);
  Network network{recipe.seed};
  const Exchange exchange = method.connect(MPI_COMM_WORLD, recipe.seed);
  MPI_Barrier(MPI_COMM_WORLD);
  const Timing timing = train(network, dataset.train, recipe, replica, exchange.average, progress);
  require_identical_replicas(network.parameters(), method);

  const Run run{.accuracy = accuracy(network, dataset.test),
                .bytes_sent = mean_over_ranks(exchange.bytes_sent()),
                .timing = {.seconds = mean_over_ranks(timing.seconds),
                           .exchange_seconds = mean_over_ranks(timing.exchange_seconds)}};
  if (prints) print_finish(run);
  return run;
}

Row train_with_each_seed(const Dataset& dataset, const Method& method, const Options& options) {
  Row row{.method = method, .runs = {}};
  Recipe recipe = options.recipe;
  recipe.averages_velocity = method.averages_velocity;
  for (; row.runs.size() < options.seeds; ++recipe.seed) {
    row.runs.push_back(train_once(dataset, method, recipe));
  }
  return row;
}

int run_demo(std::span<char* const> arguments) {
  const Replica replica = this_replica();
  Options options;
  if (!succeeds_everywhere("train", [&] { options = parse_options(arguments); }))
    return EXIT_FAILURE;
  if (options.help) {
    if (replica.rank == 0) std::fputs(usage().c_str(), stdout);
    return EXIT_SUCCESS;
  }

  Dataset dataset;
  const auto prepare = [&] {
    dataset = choose_dataset(options);
    check_batches(dataset.train, options.recipe, replica);
  };
  if (!succeeds_everywhere("train", prepare)) return EXIT_FAILURE;

  use_one_thread();
  if (replica.rank == 0) print_plan(dataset, options, replica.count);
  std::vector<Row> rows;
  rows.reserve(options.methods.size());
  for (const Method& method : options.methods) {
    rows.push_back(train_with_each_seed(dataset, method, options));
  }
  if (replica.rank == 0) print_table(rows);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) { return demo::main_on_ranks("train", argc, argv, demo::run_demo); }
