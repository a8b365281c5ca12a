// One part of `scripts/bench dlrm`, on the ranks and links that it was started on.

#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>

#include "allreduce/world.hpp"
#include "dlrm/parts.hpp"
#include "ranks.hpp"
#include "support/arguments.hpp"

namespace bench {
namespace {

DlrmSettings read_settings(const Arguments& arguments) {
  DlrmSettings settings{
      .generated = dlrm::generate_clicks(dlrm::usual_sample_count),
      .real = {},
      .seeds = static_cast<std::uint64_t>(parse_positive(arguments.get("--seeds", "5"))),
      .link = arguments.get("--link", "shm"),
      .figures_file = world_rank() == 0 ? arguments.get("--figures", "") : ""};
  const std::string data = arguments.get("--data", "");
  if (!data.empty()) settings.real = dlrm::read_criteo(data, dlrm::usual_sample_count);
  if (settings.clicks().for_training() < 2 * global_batch) {
    throw std::invalid_argument(data + " has too few samples for two batches of " +
                                std::to_string(global_batch));
  }
  return settings;
}

void describe_input(const DlrmSettings& settings) {
  const dlrm::Clicks& clicks = settings.clicks();
  std::cout << "Input: " << clicks.samples.size() << " samples of " << clicks.name
            << (settings.real ? ".\n" : "; --data DIR reads real ones.\n");
}

int run(int argc, char** argv) {
  // Every rank builds the same reports, and the first one's are seen.
  if (world_rank() != 0) std::cout.setstate(std::ios::badbit);
  const std::map<std::string, void (*)(const DlrmSettings&)> parts{{"input", describe_input},
                                                                   {"training", run_training},
                                                                   {"error", run_error},
                                                                   {"speed", run_speed},
                                                                   {"scale", run_scale}};
  DlrmSettings settings{};
  std::string part;
  const auto prepare = [&] {
    const Arguments arguments(argc, argv, {"--part", "--data", "--seeds", "--link", "--figures"});
    part = arguments.get("--part", "training");
    if (!parts.contains(part)) throw std::invalid_argument("there is no part '" + part + "'");
    if (part != "input" && world_size() < 2) {
      throw std::invalid_argument("this part needs mpirun and at least two ranks");
    }
    settings = read_settings(arguments);
  };
  if (!demo::succeeds_everywhere("dlrm", prepare)) return EXIT_FAILURE;
  parts.at(part)(settings);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return demo::main_on_ranks("dlrm", argc, argv,
                             [&](auto /*arguments*/) { return bench::run(argc, argv); });
}
