#include "report.hpp"

#include <algorithm>
#include <cstdio>

namespace demo {
namespace {

Run mean_of(std::span<const Run> runs) {
  const auto count = static_cast<double>(runs.size());
  Run mean;
  for (const Run& run : runs) {
    mean.accuracy += run.accuracy / count;
    mean.bytes_sent += run.bytes_sent / count;
    mean.timing.seconds += run.timing.seconds / count;
    mean.timing.exchange_seconds += run.timing.exchange_seconds / count;
  }
  return mean;
}

void print_row(const Row& row) {
  const Run mean = mean_of(row.runs);
  std::printf("%-30s %12.2f%% %9.1f MB%c %7.2f s %9.2f s", row.method.title.c_str(),
              100 * mean.accuracy, mean.bytes_sent / 1e6,
              row.method.bytes_are_estimated ? '*' : ' ', mean.timing.seconds,
              mean.timing.exchange_seconds);
  if (row.runs.size() > 1) {
    const auto [worst, best] = std::ranges::minmax(row.runs, {}, &Run::accuracy);
    std::printf("   %.2f%% to %.2f%%", 100 * worst.accuracy, 100 * best.accuracy);
  }
  std::printf("\n");
}

}  // namespace

void print_plan(const Dataset& dataset, const Options& options, std::size_t ranks) {
  std::printf("Data:     %s (%zu training and %zu test images)\n", dataset.name.c_str(),
              dataset.train.size(), dataset.test.size());
  std::printf("Network:  %zu-%zu-%zu perceptron, %zu parameters\n", image_pixels,
              Network::hidden_units, classes, Network::parameter_count);
  std::printf("Training: ranks %zu, epochs %zu, batch %zu, seeds %zu\n", ranks,
              options.recipe.epochs, options.recipe.batch_size, options.seeds);
  std::printf("\nTraining loss after each epoch, then test accuracy:\n");
}

void print_start(const Method& method, const Recipe& recipe) {
  std::printf("%-16s seed %zu ", method.name.c_str(), static_cast<std::size_t>(recipe.seed));
  std::fflush(stdout);
}

void print_loss(double loss) {
  std::printf(" %.2f", loss);
  std::fflush(stdout);
}

void print_finish(const Run& run) { std::printf("  %.2f%%\n", 100 * run.accuracy); }

void print_table(std::span<const Row> rows) {
  const std::size_t seeds = rows.front().runs.size();
  std::printf("\n%-30s %13s %12s %10s %11s%s\n", "method", "test accuracy", "sent a rank", "time",
              "in exchange", seeds > 1 ? "   accuracy by seed" : "");
  for (const Row& row : rows) print_row(row);

  std::printf("\n");
  if (std::ranges::any_of(rows, &Method::bytes_are_estimated, &Row::method)) {
    std::printf("* MPI does not count its bytes; this is the least that it can have sent.\n");
  }
  if (seeds > 1) std::printf("Figures are means over %zu seeds.\n", seeds);
  std::printf("In every run, all ranks ended with identical parameters.\n");
}

}  // namespace demo
