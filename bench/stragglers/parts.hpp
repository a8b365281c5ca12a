#pragma once

#include <string>

namespace bench {

struct StragglerSettings {
  int seeds = 5;
  std::string data;  ///< A folder like Fashion-MNIST's, or empty.
  std::string figures_file;
};

/// The time to the target loss with three stragglers, and how well they are named.
void run_three(const StragglerSettings& settings);

/// The same with 0 to 3 of them.
void run_redrawn(const StragglerSettings& settings);

/// The final loss where each shard has mostly one or two classes.
void run_skewed(const StragglerSettings& settings);

/// The cost of a step with no straggler.
void run_calm(const StragglerSettings& settings);

/// The regression of examples/parallel_sgd.
void run_gossip(const StragglerSettings& settings);

}  // namespace bench
