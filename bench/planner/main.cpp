// One part of `scripts/bench planner`, on the ranks and links that it was started on.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <qcomm/planner.hpp>
#include <qcomm/transports/mpi.hpp>

#include "allreduce/timing.hpp"
#include "fields/field.hpp"
#include "support/numbers.hpp"
#include "support/one_part.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using Planner = qcomm::Planner<qcomm::MpiTransport, Host>;

struct Settings {
  std::string link;
  std::vector<std::size_t> sizes;
  std::string data;
  std::string raw_file;  ///< Gets a line `error VALUE` or `regret VALUE` for each case.
  std::string figures_file;
};

struct Timed {
  Contender contender;
  std::vector<double> samples{};
  double error = 0;
};

Timed timed(const std::string& stack) {
  const auto allreduce = std::make_shared<qcomm::AnyAllreduce<qcomm::MpiTransport, Host>>(
      stack, qcomm::MpiTransport{MPI_COMM_WORLD}, Host{});
  return {{stack, [allreduce](std::span<const float> /*input*/, std::span<float> values) {
             allreduce->sum(values);
           }}};
}

/// The stacks take turns, so that a slow spell of the machine falls on all of them.
void time_all(std::map<std::string, Timed>& stacks, std::size_t bytes, bool is_shaped) {
  const Batch batch = Batch::of_bytes(bytes);
  const std::vector<float> input = gaussian(world_rank(), batch.total_length());
  const std::vector<double> exact =
      exact_sum(world_size(), std::min<std::size_t>(batch.length, 1 << 18));
  std::vector<float> values(input.size());
  const Stopwatch stopwatch{batch, input, values, is_shaped};
  for (double spent = 0, turns = 0; turns < 25 && spent < 3; ++turns) {
    for (auto& [name, stack] : stacks) {
      spent += stack.samples.emplace_back(stopwatch.sample(stack.contender)) *
               static_cast<double>(batch.calls);
      stack.error = std::sqrt(relative_squared_error(std::span{values}.first(exact.size()), exact));
    }
  }
}

void run_model(const Settings& settings) {
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const double start = MPI_Wtime();
  const Planner planner{transport, Host{}};
  const double probe = over_ranks(MPI_MAX, MPI_Wtime() - start);
  const qcomm::Hardware& hardware = planner.hardware();
  std::cout << '\n'
            << settings.link << ": latency " << 1e6 * hardware.latency << " us, "
            << 8e-9 * hardware.bandwidth << " Gbit/s, copying at " << 8e-9 * hardware.copy_bandwidth
            << " Gbit/s\n";
  show_figure(settings.figures_file, settings.link + "/probe_seconds", probe);
  std::ofstream raw{world_rank() == 0 ? settings.raw_file : "", std::ios::app};
  for (const std::size_t bytes : settings.sizes) {
    const std::size_t count = bytes / sizeof(float);
    std::map<std::string, Timed> stacks;
    for (const std::string compressor : {"none", "fp16", "block(8)", "block(4)"}) {
      for (const char* const reducer : {"/scatter", "/ring", "/tree"})
        stacks[compressor + reducer] = timed(compressor + reducer);
    }
    std::map<std::string, double> predicted;
    for (const auto& [name, stack] : stacks)
      predicted[name] = planner.predict(name, {count}).seconds;
    std::map<double, std::string> chosen;
    const std::vector<float> sample = gaussian(world_rank(), std::min<std::size_t>(count, 1 << 16));
    for (const double limit : {1e-6, 1e-3, 0.02, 0.2}) {
      const qcomm::Choice choice =
          planner.choose(sample, qcomm::Fastest{.error = limit}, {.count = count});
      chosen[limit] = choice.stack;
      if (predicted.emplace(choice.stack, choice.prediction.seconds).second)
        stacks[choice.stack] = timed(choice.stack);
    }
    time_all(stacks, bytes, settings.link != "shm");

    const std::string key = settings.link + "/" + size_name(bytes);
    Report report{key,
                  key,
                  {{"seconds", "measured", Unit::seconds},
                   {"predicted", "predicted", Unit::seconds},
                   {"error", "error", Unit::error}},
                  settings.figures_file};
    for (const auto& [name, stack] : stacks) {
      report.add(name, {median(stack.samples), predicted[name], stack.error});
      raw << "error " << std::abs(predicted[name] / median(stack.samples) - 1) << '\n';
    }
    for (const auto& [limit, name] : chosen) {
      if (stacks[name].error > limit) throw std::runtime_error(name + " misses its error limit");
      double best = HUGE_VAL;
      for (const auto& [other, stack] : stacks) {
        if (stack.error <= limit) best = std::min(best, median(stack.samples));
      }
      const double regret = median(stacks[name].samples) / best;
      std::cout << "  within " << limit << ": " << name << ", regret " << regret << '\n';
      add_figure(settings.figures_file, key + "/regret/" + std::to_string(limit), regret);
      raw << "regret " << regret << '\n';
    }
  }
}

/// Each rank has the field, turned by a different number of slices. The ratio is counted again, by
/// an allreduce of the chosen stack.
void run_ratios(const Settings& settings) {
  const qcomm::MpiTransport transport{MPI_COMM_WORLD};
  const Planner planner{transport, Host{}};
  Report report{
      settings.data.empty() ? "Target ratios on generated fields" : "Target ratios",
      "ratio",
      {{"4", "for 4", Unit::factor}, {"8", "for 8", Unit::factor}, {"16", "for 16", Unit::factor}},
      settings.figures_file};
  double worst = 0;
  for (const Field& whole :
       settings.data.empty() ? generated_fields() : read_fields(settings.data, false)) {
    if (whole.fill) continue;  // The planner has no objective for these.
    const Field field = repeated(whole, static_cast<std::size_t>(whole.bytes()),
                                 3 * static_cast<std::size_t>(world_rank()));
    const qcomm::Shape shape = raw::shape_of(field.extents);
    std::vector<std::optional<double>> ratios;
    for (const double target : {4.0, 8.0, 16.0}) {
      std::visit(
          [&](auto values) {
            const qcomm::Choice choice =
                planner.choose(values, qcomm::LeastError{target}, {.shape = shape});
            qcomm::AnyAllreduce allreduce{choice.stack, transport, Host{}};
            allreduce.sum(std::span{values}, {.shape = shape});
            const double ratio =
                2 * (world_size() - 1) * field.bytes() /
                over_ranks(MPI_SUM, static_cast<double>(allreduce.stats().wire_bytes));
            worst = std::max(worst, std::abs(ratio / target - 1));
            ratios.emplace_back(ratio);
          },
          field.values);
    }
    report.add(field.name, ratios);
  }
  show_figure(settings.figures_file, "worst_ratio_miss", worst);
}

void run_summary(const Settings& settings) {
  std::map<std::string, std::vector<double>> cases;
  std::ifstream raw{settings.raw_file};
  std::string kind;
  for (double value = 0; raw >> kind >> value;) cases[kind].push_back(value);
  std::cout << "\nOver all links and sizes\n";
  show_figure(settings.figures_file, "median_model_error", median(cases.at("error")));
  show_figure(settings.figures_file, "p90_model_error", percentile(cases.at("error"), 90));
  show_figure(settings.figures_file, "worst_regret", std::ranges::max(cases.at("regret")));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_one_part<Settings>(
      "planner", argc, argv,
      {{"model", run_model}, {"ratios", run_ratios}, {"summary", run_summary}},
      {"--part", "--figures", "--link", "--sizes", "--data", "--raw"},
      [](const Arguments& arguments) {
        return Settings{arguments.get("--link", "shm"),
                        parse_sizes(arguments.list("--sizes", "1MiB")),
                        arguments.get("--data", ""),
                        arguments.get("--raw", ""),
                        {}};
      });
}
