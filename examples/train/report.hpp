#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "dataset.hpp"
#include "methods.hpp"
#include "options.hpp"
#include "training.hpp"

namespace demo {

/// What came of training once.
struct Run {
  double accuracy = 0;
  double bytes_sent = 0;  ///< The mean over ranks.
  Timing timing;
};

/// A method's runs, one for each seed.
struct Row {
  Method method;
  std::vector<Run> runs;
};

void print_plan(const Dataset& dataset, const Options& options, std::size_t ranks);

/// A run's line of progress grows by a loss each epoch, which reads well in a log too.
void print_start(const Method& method, const Recipe& recipe);
void print_loss(double loss);
void print_finish(const Run& run);

void print_table(std::span<const Row> rows);

}  // namespace demo
