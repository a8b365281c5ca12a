// How many latencies a call takes, on the simulated network's virtual clock.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using testing::SimulatedTransport;

constexpr double one_way = 0.01;
constexpr double line_rate = 125e6;

struct Timing {
  double latencies = 0;  ///< Of the second call, beyond the time that its bytes take.
  std::size_t scratch_bytes = 0;
  std::vector<float> result;
};

/// `make` returns a collective, and `call` uses it on two buffers of `count` values for each rank.
template <class Make, class Use>
Timing time_call(int ranks, std::size_t count, const Make& make, const Use& call,
                 double delay = one_way) {
  Timing timing;
  double seconds = 0;
  double sent = 0;
  testing::simulate(
      ranks, {.delay = delay, .bytes_per_second = line_rate}, [&](SimulatedTransport& transport) {
        auto collective = make(transport);
        std::vector<float> input = ramp(transport.rank(), count);
        std::vector<float> output(count);
        call(collective, input, output);
        transport.sleep(10 - transport.now());
        const Stats before = collective.stats();
        call(collective, input, output);
        seconds = std::max(seconds, transport.now() - 10);
        sent =
            std::max(sent, static_cast<double>(collective.stats().wire_bytes - before.wire_bytes));
        timing.scratch_bytes = std::max(timing.scratch_bytes, collective.stats().scratch_bytes);
        if (transport.rank() == 0) timing.result = output;
      });
  timing.latencies = (seconds - sent / line_rate) / delay;
  return timing;
}

Timing time_sum(const std::string& stack, int ranks, std::size_t count, double delay = one_way) {
  return time_call(
      ranks, count,
      [&](SimulatedTransport& transport) { return qcomm::AnyAllreduce{stack, transport}; },
      [](auto& allreduce, auto& input, auto& output) { allreduce.sum(input, output); }, delay);
}

/// The latencies of a scattered sum, a gather, a broadcast and an all-to-all on four ranks.
std::vector<double> time_others(std::size_t count) {
  const qcomm::AnyCompressor none{"none"};
  const auto quarter = [](std::vector<float>& whole) {
    return std::span{whole}.first(whole.size() / 4);
  };
  return {
      time_call(
          4, count, [&](auto& link) { return ReduceScatter{none, ScatterReduce{}, link}; },
          [&](auto& scatter, auto& input, auto& output) { scatter.sum(input, quarter(output)); })
          .latencies,
      time_call(
          4, count, [&](auto& link) { return AllGather{none, ScatterReduce{}, link}; },
          [&](auto& gather, auto& input, auto& output) { gather.gather(quarter(input), output); })
          .latencies,
      time_call(
          4, count, [&](auto& link) { return Broadcast{none, ScatterReduce{}, link}; },
          [](auto& broadcast, auto& input, auto& /*output*/) { broadcast.broadcast(input, 0); })
          .latencies,
      time_call(
          4, count, [&](auto& link) { return AllToAll{none, link}; },
          [](auto& all_to_all, auto& input, auto& output) { all_to_all.exchange(input, output); })
          .latencies};
}

}  // namespace

TEST_CASE("A small call takes one latency in every collective") {
  for (const std::string stack : {"none", "block(4)/ring", "qsgd(8)/tree"}) {
    CAPTURE(stack);
    CHECK(std::round(time_sum(stack, 2, 1).latencies) == 1);
    CHECK(std::round(time_sum(stack, 5, 1000).latencies) == 1);
  }
  for (const double latencies : time_others(64)) CHECK(std::round(latencies) == 1);
}

TEST_CASE("A medium call sends its first messages with the agreement") {
  CHECK(std::round(time_sum("block(8)", 2, 16384).latencies) == 2);
  CHECK(std::round(time_sum("hadamard+block(8)", 2, 16384).latencies) == 3);
  const std::vector<double> others = time_others(4096);
  CHECK(std::round(others.front()) == 1);
  CHECK(std::round(others.back()) == 1);
}

TEST_CASE("A large call keeps a long link busy, with memory in proportion to what the link holds") {
  constexpr std::size_t count = std::size_t{1} << 22;
  constexpr double held = 2 * one_way * line_rate;
  for (const std::string stack : {"none", "block(8)", "bounded(absolute=0.1)"}) {
    CAPTURE(stack);
    const Timing far = time_sum(stack, 2, count);
    const Timing near = time_sum(stack, 2, count, 1e-6);
    CHECK(far.latencies < 3.5);
    CHECK(same_bits(far.result, near.result));
    if (stack.starts_with("bounded")) continue;  // Its messages have room for their worst case.
    CHECK(static_cast<double>(far.scratch_bytes) < 4.1 * held);
    CHECK(near.scratch_bytes < 300'000);
  }
  for (const double latencies : time_others(count)) CHECK(latencies < 2.5);
}

TEST_CASE("A thousand ranks sum along trees, and a single value in three exchanges") {
  const Timing single = time_sum("none", 1024, 1);
  CHECK(std::round(single.latencies) == 3);
  CHECK(single.result == ramp_sum(1024, 1));
  const Timing tree = time_sum("none/tree", 1024, 500);
  CHECK(tree.latencies < 3 + 2 * 10 + 0.5);
  CHECK(tree.result == ramp_sum(1024, 500));
}

}  // namespace qcomm::test
