#include <algorithm>
#include <cmath>
#include <iostream>
#include <stdexcept>

#include "allreduce/timing.hpp"
#include "allreduce/world.hpp"
#include "compress_file/distortion.hpp"
#include "fields/contenders.hpp"
#include "fields/field_table.hpp"
#include "fields/parts.hpp"
#include "support/numbers.hpp"

namespace bench {
namespace {

constexpr std::size_t sum_bytes = std::size_t{64} << 20U;

struct TimedSum {
  Contender contender;
  double wire_bytes = 0;  // Of one call, as a mean over the ranks.
  double share_of_bound = 0;
  std::vector<double> samples = {};
};

const std::vector<float>& floats(const Field& field) {
  return std::get<std::vector<float>>(field.values);
}

/// Each rank starts at another slice, so that their inputs differ.
Field input_of(const Field& field, int rank) {
  return repeated(field, sum_bytes,
                  field.extents.front() * static_cast<std::size_t>(rank) /
                      static_cast<std::size_t>(world_size()));
}

/// Where any rank has the fill value, so has the sum.
std::vector<double> exact_sum_of(const Field& field) {
  std::vector<double> sum;
  for (int rank = 0; rank < world_size(); ++rank) {
    const Field input = input_of(field, rank);
    const std::vector<float>& values = floats(input);
    sum.resize(values.size());
    for (std::size_t i = 0; i < sum.size(); ++i) {
      const bool missing = field.fill && (sum[i] == *field.fill || values[i] == *field.fill);
      sum[i] = missing ? *field.fill : sum[i] + values[i];
    }
  }
  return sum;
}

/// The largest error, beyond that of rounding the result to a float.
double largest_error(std::span<const float> result, std::span<const double> exact,
                     std::optional<double> fill) {
  double largest = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    const double rounding = std::isfinite(result[i]) ? std::abs(result[i]) * 0x1p-24 : 0;
    largest = std::max(largest, raw::error_of<double>(exact[i], result[i], fill) - rounding);
  }
  return largest;
}

// The first call is not a sample. It gives the figures that do not depend on time.
TimedSum warm_up(const BoundedSum& sum, const Field& field, const Stopwatch& stopwatch,
                 std::span<const double> exact) {
  static_cast<void>(stopwatch.sample(sum.contender));
  const double allowed = timed_bound * raw::range_of(field.values, field.fill);
  const double error = over_ranks(MPI_MAX, largest_error(stopwatch.values, exact, field.fill));
  const bool holds = error <= *sum.reported_bound && *sum.reported_bound <= allowed;
  if (!holds) {
    throw std::runtime_error(field.name + ": the error of the sum is " +
                             std::to_string(error / allowed) + " of the bound asked for, and " +
                             std::to_string(*sum.reported_bound / allowed) + " was reported");
  }
  return {sum.contender, over_ranks(MPI_SUM, sum.contender.usage().wire_bytes) / world_size(),
          error == 0 ? 0 : error / allowed};
}

/// MPI's time does not depend on the values, so each form's samples are pooled over the fields.
struct MpiForm {
  Contender contender;
  std::vector<double> seconds_a_byte = {};
};

struct Measured {
  const Field* field;
  double bytes;
  std::vector<TimedSum> efforts;
};

Measured measure(const Field& field, std::vector<MpiForm>& forms, std::size_t rounds,
                 const FieldSettings& settings) {
  const std::vector<double> exact = exact_sum_of(field);
  const Field input = input_of(field, world_rank());
  std::vector<float> values(exact.size());
  const Stopwatch stopwatch{{values.size(), 1}, floats(input), values, settings.link != "shm"};
  Measured result{&field, input.bytes(), {}};
  for (const std::string& effort : settings.efforts) {
    const BoundedSum sum = bounded_sum(input, timed_bound, effort);
    result.efforts.push_back(warm_up(sum, field, stopwatch, exact));
  }
  // The contenders take turns, so that a slow spell of the machine falls on all of them. Every
  // rank gets the same times, so all stop together.
  double budget = 2 * settings.seconds * static_cast<double>(settings.efforts.size());
  for (std::size_t round = 0; round < rounds || budget > 0; ++round) {
    for (MpiForm& form : forms) {
      form.seconds_a_byte.push_back(stopwatch.sample(form.contender) / input.bytes());
      for (TimedSum& entry : result.efforts) {
        budget -= entry.samples.emplace_back(stopwatch.sample(entry.contender));
      }
    }
  }
  return result;
}

FieldRow row_of(const Measured& measured, const TimedSum& entry, const MpiForm& mpi) {
  const double seconds = median(entry.samples);
  const double mpi_seconds = median(mpi.seconds_a_byte) * measured.bytes;
  // No allreduce of plain floats sends less than this from its average rank.
  const double least_bytes = 2 * measured.bytes * (world_size() - 1) / world_size();
  return {measured.field,
          {seconds, mpi_seconds, mpi_seconds / seconds, least_bytes / entry.wire_bytes,
           entry.share_of_bound}};
}

void print_tables(const std::vector<Measured>& results, const std::vector<MpiForm>& forms,
                  const FieldSettings& settings) {
  const MpiForm& mpi = *std::ranges::min_element(
      forms, {}, [](const MpiForm& form) { return median(form.seconds_a_byte); });
  for (std::size_t i = 0; i < settings.efforts.size(); ++i) {
    const std::string& effort = settings.efforts[i];
    std::vector<FieldRow> rows;
    rows.reserve(results.size());
    for (const Measured& result : results) rows.push_back(row_of(result, result.efforts[i], mpi));
    print_with_mean(
        {"Allreduce: " + effort + ", " + settings.link + ", " + std::to_string(world_size()) +
             " ranks, 64MiB, beside " + mpi.contender.name,
         "allreduce/" + settings.link + "/" + effort,
         {{"seconds", "time", Unit::seconds},
          {"mpi_seconds", "MPI", Unit::seconds},
          {"speedup", "speed-up", Unit::factor},
          {"wire_ratio", "wire ratio", Unit::factor},
          {"error_over_bound", "error/bound", Unit::fine_share}},
         settings.figures_file},
        rows);
  }
}

}  // namespace

void run_sums(const FieldSettings& settings) {
  if (world_size() < 2) throw std::invalid_argument("this part needs mpirun and two ranks or more");
  std::vector<Field> fields = settings.fields;
  std::erase_if(fields, [](const Field& field) {
    return !std::holds_alternative<std::vector<float>>(field.values);
  });
  if (fields.empty()) {
    if (world_rank() == 0) std::cout << "\nNo field holds floats, so no Allreduce is measured.\n";
    return;
  }
  std::vector<MpiForm> forms;
  for (const Contender& form : mpi_contenders()) forms.push_back({form});
  // Each form gets three samples at least.
  const std::size_t rounds = (fields.size() + 2) / fields.size();
  std::vector<Measured> results;
  results.reserve(fields.size());
  for (const Field& field : fields) results.push_back(measure(field, forms, rounds, settings));
  if (world_rank() == 0) print_tables(results, forms, settings);
}

}  // namespace bench
