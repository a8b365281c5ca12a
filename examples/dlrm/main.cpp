// Trains a recommendation model whose embedding tables are split across MPI ranks.

#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>

#include "clicks.hpp"
#include "exchange.hpp"
#include "options.hpp"
#include "ranks.hpp"
#include "trainer.hpp"

namespace dlrm {
namespace {

Clicks choose_clicks(const Options& options) {
  if (!options.data) return generate_clicks(options.samples.value_or(usual_sample_count));
  return read_criteo(*options.data,
                     options.samples.value_or(std::numeric_limits<std::size_t>::max()));
}

/// Ranks on different hosts may have found different files under one name.
void require_same_count(const Clicks& clicks) {
  unsigned long long first = clicks.samples.size();
  MPI_Bcast(&first, 1, MPI_UNSIGNED_LONG_LONG, 0, MPI_COMM_WORLD);
  if (first == clicks.samples.size()) return;
  throw std::runtime_error("rank 0 read " + std::to_string(first) + " samples, and another " +
                           std::to_string(clicks.samples.size()));
}

void print_score(std::size_t epoch, Score score) {
  std::printf("epoch %zu: held-out log-loss %.4f AUC ", epoch, score.log_loss);
  if (std::isnan(score.auc)) {
    std::puts("undefined");
  } else {
    std::printf("%.4f\n", score.auc);
  }
  std::fflush(stdout);
}

void print_traffic(const Traffic& traffic) {
  for (const Flow& flow : {traffic.forward, traffic.backward}) {
    std::printf(" %12.3f %9.3f %7.1f", flow.raw_bytes / 1e6, flow.wire_bytes / 1e6,
                flow.wire_bytes > 0 ? flow.ratio() : 0);
  }
  std::printf("\n");
}

void report_traffic(const Tables& tables, const Exchange& exchange, bool prints) {
  if (prints) {
    std::printf("\nMB that left a rank, added over ranks, in training and scoring.\n");
    std::printf("The last line counts every id and header.\n");
    std::printf("%20s %30s %30s\n", "", "rows", "gradients");
    std::printf("%-5s %8s %5s", "table", "rows", "owner");
    for (int i = 0; i < 2; ++i) std::printf(" %12s %9s %7s", "as float32", "sent", "ratio");
    std::printf("\n");
  }
  for (std::size_t t = 0; t < table_count; ++t) {
    const Traffic traffic = total_over_ranks(exchange.table_traffic[t]);
    if (!prints) continue;
    std::printf("%-5s %8zu %5d", tables[t].name.c_str(), tables[t].rows, tables[t].owner);
    print_traffic(traffic);
  }
  const Traffic total = total_over_ranks(exchange.traffic);
  if (!prints) return;
  std::printf("%-20s", "all");
  print_traffic(total);
}

void train(const Clicks& clicks, Options options, bool prints) {
  Trainer trainer{clicks, options.batch, /*seed=*/0};
  options.compression.tighten_steps = options.epochs * trainer.steps_per_epoch() / 2;
  const auto exchange = qcomm_exchange(trainer.tables(), options.compression);
  for (std::size_t epoch = 1; epoch <= options.epochs; ++epoch) {
    for (std::size_t i = 0; i < trainer.steps_per_epoch(); ++i) trainer.step(*exchange);
    const Score score = trainer.evaluate(*exchange);
    if (prints) print_score(epoch, score);
  }

  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > 1) {
    report_traffic(trainer.tables(), *exchange, prints);
  } else {
    std::puts("One rank sends nothing. Start several with mpirun.");
  }
}

int run(std::span<char* const> arguments) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Options options;
  Clicks clicks;
  const auto prepare = [&] {
    options = parse_options(arguments);
    if (!options.help) clicks = choose_clicks(options);
  };
  if (!demo::succeeds_everywhere("dlrm", prepare) ||
      !demo::succeeds_everywhere("dlrm", [&] { require_same_count(clicks); })) {
    return EXIT_FAILURE;
  }
  if (options.help) {
    if (rank == 0) std::fputs(usage, stdout);
    return EXIT_SUCCESS;
  }

  if (rank == 0) {
    std::printf("Data: %s (%zu samples to train on, %zu held out)\n", clicks.name.c_str(),
                clicks.for_training(), clicks.held_out());
    std::printf("Model: %zu tables of width %zu, batch %zu\n\n", table_count, width, options.batch);
  }
  train(clicks, options, rank == 0);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace dlrm

int main(int argc, char** argv) { return demo::main_on_ranks("dlrm", argc, argv, dlrm::run); }
