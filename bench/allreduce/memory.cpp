#include <stdexcept>

#include "allreduce/contender.hpp"
#include "allreduce/parts.hpp"
#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {

void run_memory(const Settings& settings) {
  if (settings.stacks.size() != 1 || settings.sizes.size() != 1) {
    throw std::invalid_argument("memory is measured for one stack and one size in a process");
  }
  const std::size_t bytes = settings.sizes.front();
  const Batch batch = Batch::of_bytes(bytes);
  const std::vector<float> input = gaussian(world_rank(), batch.total_length());
  std::vector<float> values = input;
  const Stopwatch stopwatch{batch, input, values, settings.link_bytes_per_second.has_value()};

  const double resident_before = process_bytes("VmRSS:");
  const Contender stack = stack_contender(settings.stacks.front(), settings.message_bytes);
  const double warm_up = stopwatch.sample(stack) * static_cast<double>(batch.calls);
  std::vector<double> samples(samples_within(settings.seconds, warm_up));
  for (double& sample : samples) sample = stopwatch.sample(stack);
  const double growth = over_ranks(MPI_MAX, process_bytes("VmHWM:") - resident_before);
  const double scratch = over_ranks(MPI_MAX, stack.usage().scratch_bytes);
  if (world_rank() != 0) return;

  const std::string ranks = std::to_string(world_size());
  Report report("Memory: " + settings.link + ", " + ranks + " ranks, " + size_name(bytes),
                "memory/" + settings.link + "/" + ranks + "/" + size_name(bytes),
                {{"seconds", "time", Unit::seconds},
                 {"bytes_per_second", "speed", Unit::bytes_per_second},
                 {"scratch_bytes", "scratch", Unit::bytes},
                 {"resident_growth_bytes", "RSS growth", Unit::bytes}},
                settings.figures_file);
  const double seconds = median(samples);
  report.add(stack.name, {seconds, static_cast<double>(bytes) / seconds, scratch, growth});
}

}  // namespace bench
