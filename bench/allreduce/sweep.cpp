#include <algorithm>
#include <iostream>

#include "allreduce/contender.hpp"
#include "allreduce/parts.hpp"
#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

struct Row {
  const Contender* contender;
  std::size_t planned_samples = 0;
  std::vector<double> samples = {};
  double error = 0;
  std::optional<double> wire_bytes = {};  // Of one call, as a mean over the ranks.
  std::optional<double> scratch_bytes = {};
};

std::vector<Contender> make_contenders(const Settings& settings) {
  std::vector<Contender> contenders = mpi_contenders();
  for (const std::string& name : settings.stacks) {
    if (name == "gloo") {
#ifdef BENCH_HAS_GLOO
      contenders.push_back(gloo_contender(settings.gloo_interface));
#else
      if (world_rank() == 0) std::cout << "Gloo was not found at build time, so it has no row.\n";
#endif
    } else if (name != "mpi") {
      contenders.push_back(stack_contender(name, settings.message_bytes));
    }
  }
  return contenders;
}

// The first batch is not a sample. It gives the figures that do not depend on time.
Row warm_up(const Contender& contender, const Stopwatch& stopwatch, std::span<const double> exact,
            double budget) {
  const auto calls = static_cast<double>(stopwatch.batch.calls);
  const double sent_before = contender.usage ? contender.usage().wire_bytes : 0;
  Row row{.contender = &contender,
          .planned_samples = samples_within(budget, stopwatch.sample(contender) * calls)};
  const auto result = stopwatch.values.first(stopwatch.batch.total_length());
  // A sum over the ranks keeps a NaN, which MPI_MAX may drop.
  row.error = over_ranks(MPI_SUM, relative_squared_error(result, exact)) / world_size();
  if (contender.usage) {
    const Usage usage = contender.usage();
    row.wire_bytes = over_ranks(MPI_SUM, usage.wire_bytes - sent_before) / world_size() / calls;
    row.scratch_bytes = over_ranks(MPI_MAX, usage.scratch_bytes);
  }
  return row;
}

// The contenders take turns, so that a slow spell of the machine falls on all of them.
void take_samples(std::vector<Row>& rows, const Stopwatch& stopwatch) {
  for (bool more = true; more;) {
    more = false;
    for (Row& row : rows) {
      if (row.samples.size() == row.planned_samples) continue;
      row.samples.push_back(stopwatch.sample(*row.contender));
      more = true;
    }
  }
}

double best_mpi_seconds(const std::vector<Row>& rows) {
  std::vector<double> times;
  for (const Row& row : rows) {
    if (row.contender->name.starts_with("mpi-")) times.push_back(median(row.samples));
  }
  return *std::min_element(times.begin(), times.end());
}

void print_rows(const std::vector<Row>& rows, std::size_t bytes, const Settings& settings) {
  const std::string ranks = std::to_string(world_size());
  Report report(settings.link + ", " + ranks + " ranks, " + size_name(bytes),
                "sweep/" + settings.link + "/" + ranks + "/" + size_name(bytes),
                {{"seconds", "time", Unit::seconds},
                 {"speedup", "speed-up", Unit::factor},
                 {"error", "error", Unit::error},
                 {"wire_ratio", "wire ratio", Unit::factor},
                 {"wire_limit_seconds", "wire limit", Unit::seconds},
                 {"scratch_bytes", "scratch", Unit::bytes}},
                settings.figures_file);
  // No allreduce of plain floats sends less than this from its average rank.
  const double least_bytes = 2.0 * static_cast<double>(bytes) * (world_size() - 1) / world_size();
  const double mpi_seconds = best_mpi_seconds(rows);
  for (const Row& row : rows) {
    const double seconds = median(row.samples);
    std::optional<double> ratio;
    std::optional<double> limit;
    if (row.wire_bytes) ratio = least_bytes / *row.wire_bytes;
    if (settings.link_bytes_per_second) {
      limit = row.wire_bytes.value_or(least_bytes) / *settings.link_bytes_per_second;
    }
    report.add(row.contender->name,
               {seconds, mpi_seconds / seconds, row.error, ratio, limit, row.scratch_bytes});
  }
}

}  // namespace

void run_sweep(const Settings& settings) {
  const std::vector<Contender> contenders = make_contenders(settings);
  if (world_rank() == 0 && contenders.back().usage) {
    std::cout << '\n' << contenders.back().name << " is " << contenders.back().description << '\n';
  }
  std::size_t longest = 0;
  for (const std::size_t bytes : settings.sizes) {
    longest = std::max(longest, Batch::of_bytes(bytes).total_length());
  }
  const std::vector<double> exact = exact_sum(world_size(), longest);
  const std::vector<float> input = gaussian(world_rank(), longest);
  std::vector<float> values(longest);

  for (const std::size_t bytes : settings.sizes) {
    const Stopwatch stopwatch{Batch::of_bytes(bytes), input, values,
                              settings.link_bytes_per_second.has_value()};
    std::vector<Row> rows;
    rows.reserve(contenders.size());
    for (const Contender& contender : contenders) {
      rows.push_back(warm_up(contender, stopwatch, exact, settings.seconds));
    }
    take_samples(rows, stopwatch);
    if (world_rank() == 0) print_rows(rows, bytes, settings);
  }
  // Gloo reports a peer that closes its sockets early as an error.
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace bench
