// The parts that run ranks as threads, and measure no time.

#include "stacks/collectives.hpp"
#include "stacks/parts.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

struct Result {
  double error;
  double peers;
};

/// A table of sums of the same inputs.
class Trials {
 public:
  Trials(const std::string& part, const std::string& title, Input input, int ranks,
         std::size_t length, const StackSettings& settings)
      : report_(title + ", " + std::to_string(ranks) + " ranks as threads, " +
                    size_name(length * sizeof(float)),
                "stacks/" + part,
                {{"error", "error", Unit::error}, {"peers", "peers", Unit::count}},
                settings.figures_file),
        exact_(exact_sum(ranks, length, input)) {
    for (int rank = 0; rank < ranks; ++rank) inputs_.push_back(input(rank, length));
  }

  template <class... Settings>
  Result add(const std::string& name, std::size_t (ThreadRanks::*sum)(Settings...) const,
             Settings... settings) {
    std::vector<std::vector<float>> values = inputs_;
    const auto peers = static_cast<double>((ThreadRanks(values).*sum)(settings...));
    double error = 0;
    for (const std::vector<float>& result : values) {
      error += relative_squared_error(result, exact_) / static_cast<double>(values.size());
    }
    report_.add(name, {error, peers});
    return {error, peers};
  }

 private:
  Report report_;
  std::vector<double> exact_;
  std::vector<std::vector<float>> inputs_;
};

}  // namespace

void run_hadamard_error(const StackSettings& settings) {
  Trials trials("hadamard/threads", "Student t (3)", student_t, 8, 1U << 20U, settings);
  const Result plain = trials.add("block4", &ThreadRanks::sum_flat, 4);
  const Result rotated = trials.add("hadamard4", &ThreadRanks::sum_rotated, 4);
  add_figure(settings.figures_file, "hadamard_error", rotated.error);
  add_figure(settings.figures_file, "plain_4_bit_error", plain.error);
}

void run_hierarchical(const StackSettings& settings) {
  constexpr int bits = 8;
  constexpr int group_size = 16;
  Trials trials("hierarchical", "Gaussian, 8 bits, groups of 16", gaussian, 256, 1U << 17U,
                settings);
  const auto record = [&](const std::string& key, Result result) {
    add_figure(settings.figures_file, key + "_error", result.error);
    add_figure(settings.figures_file, key + "_peers", result.peers);
  };
  record("hierarchical", trials.add("hierarchical", &ThreadRanks::sum_in_groups, bits, group_size));
  record("hierarchical_exact_within",
         trials.add("uncompressed within", &ThreadRanks::sum_in_exact_groups, bits, group_size));
  record("scatter_reduce", trials.add("scatter-reduce", &ThreadRanks::sum_flat, bits));
}

}  // namespace bench
