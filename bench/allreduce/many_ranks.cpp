#include "allreduce/contender.hpp"
#include "allreduce/parts.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {

void run_many_ranks(const Settings& settings) {
  constexpr int ranks = 64;
  for (const std::size_t bytes : settings.sizes) {
    const std::size_t length = bytes / sizeof(float);
    const std::vector<double> exact = exact_sum(ranks, length);
    std::vector<std::vector<float>> inputs;
    inputs.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) inputs.push_back(gaussian(rank, length));

    Report report("Threads, " + std::to_string(ranks) + " ranks, " + size_name(bytes),
                  "ranks/threads/" + std::to_string(ranks) + "/" + size_name(bytes),
                  {{"error", "error", Unit::error}}, settings.figures_file);
    for (const std::string& name : settings.stacks) {
      if (name == "mpi" || name == "gloo") continue;
      std::vector<std::vector<float>> values = inputs;
      sum_over_threads(name, values);
      double error = 0;
      for (const auto& result : values) error += relative_squared_error(result, exact) / ranks;
      report.add(name, {error});
    }
  }
}

}  // namespace bench
