// The parts that try ErrorBounded on input that is hopeless, or large.

#include <bit>
#include <cstdint>
#include <random>

#include "fields/parts.hpp"
#include "fields/round_trip.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

template <class T, class Bits>
Field random_bits(const std::string& name, const raw::Extents& extents) {
  std::size_t count = 1;
  for (const std::size_t extent : extents) count *= extent;
  std::mt19937_64 engine(count);
  std::vector<T> values(count);
  // A clear second bit keeps the values finite, and a set third bit keeps them above the bound.
  constexpr Bits second = Bits{1} << (8 * sizeof(Bits) - 2);
  for (T& value : values) {
    value = std::bit_cast<T>(static_cast<Bits>((engine() & ~second) | second >> 1U));
  }
  return {name, extents, values};
}

struct Cost {
  double compress_seconds;
  double decompress_seconds;
  double peak_bytes;  // Of the process, less the input and the output.
};

Cost cost_at(const Field& small, std::size_t bytes, const std::string& effort) {
  const Field field = repeated(small, bytes);
  raw::Values restored = blank_copy(field);
  std::vector<double> compress(5);
  std::vector<double> decompress(compress.size());
  for (std::size_t i = 0; i < compress.size(); ++i) {
    const Coder coder = qcomm_coder(field, timed_bound, effort);
    compress[i] = seconds_of(coder.compress);
    decompress[i] = seconds_of([&] { coder.decompress(restored); });
  }
  const double peak = process_bytes("VmHWM:") - 2 * field.bytes();
  verify(field, restored, timed_bound);
  return {median(compress), median(decompress), peak};
}

}  // namespace

void run_growth(const FieldSettings& settings) {
  // So far below the spacing of the values that all must be kept as they are.
  constexpr double bound = 1e-300;
  std::vector<Column> columns;
  columns.reserve(settings.efforts.size());
  for (const std::string& effort : settings.efforts) {
    columns.push_back({effort, effort, Unit::fine_share});
  }
  Report report("Growth of random bits at a bound of 1e-300, with the header", "growth", columns,
                settings.figures_file);
  for (const Field& field : {random_bits<float, std::uint32_t>("float-1d", {1'000'000}),
                             random_bits<float, std::uint32_t>("float-3d", {100, 100, 100}),
                             random_bits<double, std::uint64_t>("double-2d", {1000, 1000})}) {
    std::vector<std::optional<double>> growth;
    for (const std::string& effort : settings.efforts) {
      const Coder coder = qcomm_coder(field, bound, effort);
      growth.emplace_back(static_cast<double>(coder.compress()) / field.bytes() - 1);
      raw::Values restored = blank_copy(field);
      coder.decompress(restored);
      verify(field, restored, bound);
    }
    report.add(field.name, growth);
  }
}

void run_scale(const FieldSettings& settings) {
  if (settings.efforts.size() != 1) {
    throw std::invalid_argument("memory is measured for one effort in a process");
  }
  const std::string& effort = settings.efforts.front();
  const Field& largest = *std::ranges::max_element(settings.fields, {}, &Field::bytes);
  Report report("Scale: " + effort + ", " + largest.name + " repeated", "scale/" + effort,
                {{"compress_seconds", "compress", Unit::seconds},
                 {"decompress_seconds", "decompress", Unit::seconds},
                 {"peak_bytes", "peak", Unit::bytes},
                 {"compress_growth", "comp./first", Unit::factor},
                 {"decompress_growth", "dec./first", Unit::factor},
                 {"peak_growth", "peak/first", Unit::factor}},
                settings.figures_file);
  const double resident = process_bytes("VmRSS:");
  std::optional<Cost> first;
  // In rising order, since the peak of a process never falls.
  for (const std::size_t bytes : {std::size_t{32} << 20U, std::size_t{320} << 20U}) {
    Cost cost = cost_at(largest, bytes, effort);
    cost.peak_bytes -= resident;
    if (!first) first = cost;
    report.add(size_name(bytes), {cost.compress_seconds, cost.decompress_seconds, cost.peak_bytes,
                                  cost.compress_seconds / first->compress_seconds,
                                  cost.decompress_seconds / first->decompress_seconds,
                                  cost.peak_bytes / first->peak_bytes});
  }
}

void run_plane(const FieldSettings& settings) {
  constexpr std::size_t side = 512;
  const Field field = smooth_field(side);
  raw::Values whole = blank_copy(field);
  raw::Values plane = std::vector<float>(side * side);
  Report report("One plane of the smooth field, with 512^3 values", "plane",
                {{"whole_seconds", "whole", Unit::seconds},
                 {"plane_seconds", "plane", Unit::seconds},
                 {"share", "plane/whole", Unit::fine_share}},
                settings.figures_file);
  for (const std::string& effort : settings.efforts) {
    const Coder coder = qcomm_coder(field, timed_bound, effort);
    coder.compress();
    std::vector<double> wholes;
    std::vector<double> planes;
    for (std::size_t index = 7; index < side; index += 120) {
      wholes.push_back(seconds_of([&] { coder.decompress(whole); }));
      planes.push_back(seconds_of([&] { coder.read_plane(index, plane); }));
      const auto bytes = raw::bytes_of(plane);
      if (!std::ranges::equal(bytes,
                              raw::bytes_of(whole).subspan(index * bytes.size(), bytes.size())))
        throw std::runtime_error("a plane differs from that of the whole field");
    }
    report.add(effort, {median(wholes), median(planes), median(planes) / median(wholes)});
  }
}

}  // namespace bench
