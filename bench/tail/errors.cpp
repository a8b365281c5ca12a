#include <algorithm>
#include <cmath>
#include <iostream>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>

#include "support/numbers.hpp"
#include "support/report.hpp"
#include "tail/parts.hpp"

namespace bench {
namespace {

constexpr int ranks = 8;
constexpr std::size_t chunk = 256;  // The floats in a packet of the simulated network.
constexpr std::size_t shard_chunks = 128;
constexpr std::size_t count = ranks * shard_chunks * chunk;

/// Whether a rank's packet for a chunk of the buffer is lost.
using Drops = std::function<bool(int sender, std::size_t chunk)>;

template <class C>
std::vector<float> deadline_sum(const C& compressor, Input input, const Drops& drops) {
  // In the first call, rank r owns shard r.
  const auto filter = [&](int from, int to, std::vector<std::byte>& packet) {
    std::span<const std::byte> bytes = packet;
    qcomm::detail::PacketHead head;
    return !take(bytes, head) || head.kind != qcomm::detail::PacketKind::up ||
           !drops(from, static_cast<std::size_t>(to) * shard_chunks + head.chunk);
  };
  std::vector<float> result;
  qcomm::testing::simulate(ranks, {.filter = filter}, [&](qcomm::testing::SimulatedTransport& net) {
    std::vector<float> values = input(net.rank(), count);
    qcomm::Allreduce{compressor, qcomm::Deadline{.limit = std::chrono::seconds{1}}, net}.sum(
        values);
    result = values;
  });
  return result;
}

/// A lost packet takes a partial sum with it. As for `Deadline`, the results all arrive.
std::vector<float> ring_sum(Input input, const Drops& drops) {
  std::vector<std::vector<float>> inputs(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    inputs[static_cast<std::size_t>(rank)] = input(rank, count);
  std::vector<float> sum(count);
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t hop = 1; hop <= ranks; ++hop) {
      const std::size_t rank = (i / chunk / shard_chunks + hop) % ranks;
      sum[i] += inputs[rank][i];
      if (hop < ranks && drops(static_cast<int>(rank), i / chunk)) sum[i] = 0;
    }
  }
  return sum;
}

double worst_error(std::span<const float> result, std::span<const double> exact) {
  double worst = 0;
  for (std::size_t i = 0; i < count; ++i) worst = std::max(worst, std::abs(result[i] - exact[i]));
  return worst;
}

}  // namespace

void run_errors(const TailSettings& settings) {
  std::cout << "\nEight simulated ranks with 1 MiB each; means of eight patterns of loss\n";
  const std::vector<double> normal = exact_sum(ranks, count);
  const std::vector<double> heavy = exact_sum(ranks, count, student_t);
  double of_deadline = 0;
  double of_ring = 0;
  double plain = 0;
  double rotated = 0;
  for (int trial = 0; trial < ranks; ++trial) {
    const Drops stray = [&](int sender, std::size_t index) {
      return qcomm::Random{1}.fork(trial).fork(sender).uniform(index) < 0.01F;
    };
    of_deadline +=
        relative_squared_error(deadline_sum(qcomm::Uncompressed{}, gaussian, stray), normal);
    of_ring += relative_squared_error(ring_sum(gaussian, stray), normal);
    const Drops burst = [&](int sender, std::size_t index) {
      const std::size_t first = static_cast<std::size_t>((trial + 3) % ranks) * shard_chunks;
      return sender == trial && index >= first && index < first + count / chunk / 20;
    };
    plain += worst_error(deadline_sum(qcomm::Uncompressed{}, student_t, burst), heavy);
    rotated +=
        worst_error(deadline_sum(qcomm::Hadamard{qcomm::Uncompressed{}}, student_t, burst), heavy);
  }
  show_figure(settings.figures_file, "error_at_1_percent", of_deadline / ranks);
  show_figure(settings.figures_file, "error_over_ring", of_deadline / of_ring);
  show_figure(settings.figures_file, "hadamard_worst_error_gain", plain / rotated);
}

}  // namespace bench
