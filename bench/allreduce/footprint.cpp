#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <stdexcept>
#include <type_traits>

#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>

#include "allreduce/parts.hpp"
#include "allreduce/world.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

using Floats = std::vector<float>;
using Figures = std::map<std::string, double>;

constexpr qcomm::BlockQuantizer block8{.bits = 8};

qcomm::MpiTransport world() { return qcomm::MpiTransport{MPI_COMM_WORLD}; }

/// It repeats a short input, so that making it leaves no peak of its own.
Floats buffer_of(std::size_t count) {
  const Floats period = gaussian(world_rank(), 4099);
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = period[i % period.size()];
  return values;
}

/// By how much `work` raises the process's peak above its present memory.
double peak_of(const std::function<void()>& work) {
  const double before = process_bytes("VmRSS:");
  work();
  return process_bytes("VmHWM:") - before;
}

template <class Compressor, class Reducer, class Buffer>
void take_means(const Compressor& compressor, const Reducer& reducer, Buffer& buffer) {
  qcomm::Allreduce allreduce{compressor, reducer, world()};
  for (int call = 0; call < 2 + 2 * world_size(); ++call) {
    allreduce.mean(buffer);
    // Whole messages then arrive between two calls, as they do when steps take long.
    if constexpr (std::is_same_v<Reducer, qcomm::Gossip>) allreduce.flush();
  }
  if constexpr (std::is_same_v<Reducer, qcomm::Gossip>) allreduce.flush(buffer);
  allreduce.close();
}

Figures over_buffer(const Floats& values, const std::function<void()>& work) {
  return {
      {"peak_over_buffer", peak_of(work) / static_cast<double>(std::span{values}.size_bytes())}};
}

template <class Reducer, class Compressor = qcomm::BlockQuantizer>
auto reducer_case(Reducer reducer, Compressor compressor = block8) {
  return [=](Floats& values) {
    return over_buffer(values, [&] { take_means(compressor, reducer, values); });
  };
}

Figures gossip_list(Floats& values) {
  const std::span all{values};
  std::array list{all.first(all.size() / 3), all.subspan(all.size() / 3)};
  return over_buffer(values, [&] { take_means(block8, qcomm::Gossip{}, list); });
}

/// The state lies in many slots, so that the calls' own peak is far below that of `save`.
Figures save(Floats& values) {
  constexpr std::size_t slots = 64;
  qcomm::Allreduce allreduce{qcomm::ErrorFeedback{block8}, qcomm::ScatterReduce{}, world()};
  const std::span part{values.data(), values.size() / slots};
  for (std::size_t slot = 0; slot < slots; ++slot) allreduce.mean(part, {.slot = slot});
  std::size_t bytes = 0;
  const double peak = peak_of([&] { bytes = allreduce.save().size(); });
  return {{"peak_over_state", peak / static_cast<double>(bytes)}};
}

/// The buffer and 100 tensors of 4 KB, started in another order at each of 40 steps.
Figures started_copies(Floats& values) {
  qcomm::Allreduce allreduce{block8, qcomm::ScatterReduce{}, world()};
  std::vector<Floats> small(100, buffer_of(1000));
  std::vector<std::span<float>> tensors{small.begin(), small.end()};
  tensors.emplace_back(values);
  std::size_t in_flight = 0;
  for (const auto tensor : tensors) in_flight += tensor.size_bytes();
  std::size_t most = 0;
  for (int step = 0; step < 40; ++step) {
    std::rotate(tensors.begin(), tensors.begin() + 7, tensors.end());
    std::vector<qcomm::Request> requests;
    requests.reserve(tensors.size());
    for (auto& tensor : tensors) requests.push_back(allreduce.start_mean(tensor));
    for (auto& request : requests) request.wait();
    most = std::max<std::size_t>(most, allreduce.stats().scratch_bytes);
  }
  return {{"scratch_over_in_flight", static_cast<double>(most) / static_cast<double>(in_flight)}};
}

/// Both collectives use the same 100 slots while they are timed, and take turns.
Figures slots(Floats& values) {
  const auto make = [&](std::size_t count) {
    qcomm::Allreduce allreduce{qcomm::ErrorFeedback{block8}, qcomm::ScatterReduce{}, world()};
    for (std::size_t slot = 0; slot < count; ++slot) allreduce.mean(values, {.slot = slot});
    return allreduce;
  };
  std::array collectives{make(100), make(10'000)};
  std::array<std::vector<double>, 2> samples;
  for (std::size_t turn = 0; turn < 2000; ++turn) {
    samples[turn % 2].push_back(seconds_of(
        [&] { collectives[turn % 2].start_mean(values, {.slot = turn / 2 % 100}).wait(); }));
  }
  return {{"microseconds_with_100", 1e6 * median(samples[0])},
          {"microseconds_with_10000", 1e6 * median(samples[1])}};
}

}  // namespace

void run_footprint(const Settings& settings) {
  const std::map<std::string, std::function<Figures(Floats&)>> cases{
      {"scatter_reduce", reducer_case(qcomm::ScatterReduce{})},
      {"ring", reducer_case(qcomm::Ring{})},
      {"tree", reducer_case(qcomm::Tree{})},
      {"hierarchical", reducer_case(qcomm::Hierarchical{})},
      {"deadline", reducer_case(qcomm::Deadline{.limit = std::chrono::seconds{60}})},
      {"semi_async", reducer_case(qcomm::SemiAsync{.staleness = 0})},
      {"gossip", reducer_case(qcomm::Gossip{})},
      {"gossip_list", gossip_list},
      {"gossip_uncompressed", reducer_case(qcomm::Gossip{}, qcomm::Uncompressed{})},
      {"save", save},
      {"started_copies", started_copies},
      {"slots", slots}};
  if (settings.stacks.size() != 1 || settings.sizes.size() != 1 ||
      !cases.contains(settings.stacks.front())) {
    throw std::invalid_argument("the footprint is measured for one case and one size in a process");
  }
  const std::string& name = settings.stacks.front();
  const std::size_t bytes = settings.sizes.front();
  const std::string prefix =
      "footprint/" + std::to_string(world_size()) + "/" + size_name(bytes) + "/" + name + "/";
  Floats values = buffer_of(bytes / sizeof(float));
  for (const auto& [key, value] : cases.at(name)(values)) {
    const double most = over_ranks(MPI_MAX, value);
    if (world_rank() == 0) show_figure(settings.figures_file, prefix + key, most);
  }
}

}  // namespace bench
