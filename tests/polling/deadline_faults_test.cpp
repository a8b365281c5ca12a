// What a Deadline does about slow, paused and dead ranks, bad packets and bad calls.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

using namespace std::chrono_literals;

auto connect(const SimulatedTransport& net, const Deadline& deadline) {
  return Allreduce{Uncompressed{}, deadline, net};
}

std::vector<float> own(const SimulatedTransport& net, std::size_t count = 4096) {
  return std::vector<float>(count, static_cast<float>(net.rank() + 1));
}

// Simulated ranks run one at a time, so they may assert.

TEST_CASE("Strict ranks return promptly without a sleeper, and the others wait for its shard") {
  const int sleeper = GENERATE(3, 0);
  const bool strict = GENERATE(true, false);
  const float of_present = sleeper == 3 ? 2 : 3;
  std::vector<std::vector<float>> finals;
  simulate(4, {.datagrams = GENERATE(true, false)}, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, {.limit = 100ms, .strict = strict});
    std::vector<float> x = own(net);
    allreduce.mean(x);
    if (net.rank() == sleeper) net.sleep(2);
    x = own(net);
    Outcome outcome = allreduce.mean(x);
    if (strict && net.rank() != sleeper) {
      CHECK(net.now() < 0.25);
      CHECK(std::ranges::count(x, of_present) >= 3072);
      CHECK(outcome.skip);
      CHECK(allreduce.missing().size() == 1);
      for (const Interval gap : allreduce.missing()) {
        CHECK(gap.end - gap.begin == 1024);
        CHECK(x[gap.begin] == own(net)[0]);
      }
    }
    if (strict) outcome = allreduce.repair(x);
    CHECK(net.now() > 2);
    CHECK(allreduce.missing().empty());
    CHECK(std::ranges::count(x, of_present) == 3072);
    if (!strict) CHECK(outcome.lost == 3.0 / 16);
    finals.push_back(x);

    x = own(net);
    outcome = allreduce.mean(x);
    CHECK(x == std::vector<float>(4096, 2.5F));
    CHECK(outcome.contributors == 4);
    CHECK(outcome.lost == 0);
  });
  for (const auto& x : finals) CHECK(same_bits(x, finals[0]));
}

TEST_CASE("A rank that pauses for 5 s leaves the others' memory flat, and rejoins") {
  const int paused = GENERATE(0, 2);
  const Deadline deadline{.limit = 20ms, .strict = GENERATE(true, false), .most_skips = 200};
  const Faults faults{
      .pauses = {{paused, 0.05, 5}}, .capacity = 64, .datagrams = GENERATE(true, false)};
  simulate(4, faults, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, deadline);
    std::size_t early_bytes = 0;
    std::vector<float> x;
    for (int call = 0; call < 200; ++call) {
      net.sleep(0.002);
      x = own(net, 8192);
      allreduce.mean(x);
      if (call == 10) early_bytes = allreduce.stats().scratch_bytes;
    }
    CHECK(x == std::vector<float>(8192, 2.5F));
    CHECK(allreduce.stats().scratch_bytes <= early_bytes + 2 * 64 * faults.packet_bytes);
    CHECK(net.most_waiting() <= 2 * faults.capacity);
    allreduce.close();
  });
}

TEST_CASE("A dead peer is named within the timeout, and nothing then hangs") {
  const Deadline deadline{
      .limit = 20ms, .strict = GENERATE(true, false), .group_size = GENERATE(0, 2)};
  const bool closes = GENERATE(true, false);
  simulate(4, {.datagrams = GENERATE(true, false), .timeout = 1}, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, deadline);
    std::vector<float> x = own(net);
    allreduce.mean(x);
    if (net.rank() == 2) return;
    const std::string error = thrown_by([&] {
      if (closes) allreduce.close();
      for (int call = 0; call < 100; ++call) allreduce.mean(x);
    });
    CHECK_THAT(error, contains("Timeout") && contains("for rank 2"));
    CHECK(net.now() < 1.2);
    CHECK_THAT(thrown_by([&] { allreduce.close(); }), contains("failed earlier"));
  });
}

TEST_CASE("Too much loss skips the update on all ranks, and then is an error") {
  bool is_cut = false;
  const auto filter = [&](int, int, std::vector<std::byte>& packet) {
    return !is_cut || packet[0] != std::byte(detail::PacketKind::up);
  };
  simulate(3, {.filter = filter}, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, {.limit = 20ms, .most_skips = 2});
    std::vector<float> x = own(net);
    CHECK_FALSE(allreduce.mean(x).skip);
    is_cut = true;
    for (int call = 0; call < 2; ++call) {
      const Outcome outcome = allreduce.mean(x);
      CHECK(outcome.skip);
      CHECK(outcome.contributors == 1);
      CHECK_THAT(outcome.lost, WithinRel(2.0 / 3));
    }
    x = own(net);
    CHECK_THAT(thrown_by([&] { allreduce.mean(x); }),
               contains("PersistentLoss") && contains("3 calls"));
    CHECK(x == own(net));
    is_cut = false;
    CHECK_FALSE(allreduce.mean(x).skip);
  });
}

TEST_CASE("Late, duplicate, truncated and out-of-range packets are counted and dropped") {
  std::size_t seen = 0;
  const auto damage = [&](int, int, std::vector<std::byte>& packet) {
    if (packet.size() < 1000) return true;
    switch (++seen % 20) {
      case 0: packet.pop_back(); break;
      case 1: packet.resize(5); break;
      case 2: packet[offsetof(detail::PacketHead, chunk) + 2] = std::byte{9}; break;
      case 3: packet[0] = std::byte{77}; break;
      default: break;
    }
    return true;
  };
  simulate(3, {.duplication = 0.2, .jitter = 3e-3, .filter = damage}, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, {.warm_up = 10});
    for (int call = 0; call < 10; ++call)
      CHECK(sum_ramp(allreduce, net.rank(), 20000) == ramp_sum(3, 20000));
    const PacketCounts packets = allreduce.stats().packets;
    CHECK(packets.late > 0);
    CHECK(packets.duplicate > 0);
    CHECK(packets.truncated > 0);
    CHECK(packets.out_of_range > 0);
    CHECK(packets.resent > 0);
  });
}

TEST_CASE("Calls that differ throw on every rank, with both values, and the next one works") {
  const int earlier_calls = GENERATE(0, 2);
  const Deadline deadline{.limit = 1s, .group_size = GENERATE(0, 2)};
  simulate(4, {.seed = GENERATE(1U, 2U), .loss = 0.02}, [&](SimulatedTransport& net) {
    auto allreduce = connect(net, deadline);
    std::vector<float> x = own(net, 1000);
    for (int call = 0; call < earlier_calls; ++call) allreduce.mean(x);
    const std::size_t count = net.rank() == 3 ? 998 : 1000;
    x = own(net, count);
    CHECK_THAT(thrown_by([&] { allreduce.mean(x); }),
               contains("Mismatch") && contains("998 float") && contains("1000 float"));
    CHECK(x == own(net, count));
    x = own(net, 1000);
    CHECK_THAT(
        thrown_by([&] { allreduce.mean(x, {.shape = Shape{net.rank() == 1 ? 7U : 1000U}}); }),
        contains("InvalidArgument: rank 1") && contains("shape"));
    CHECK_THAT(thrown_by([&] { net.rank() == 0 ? allreduce.flush() : void(allreduce.sum(x)); }),
               contains("Mismatch") && contains("flush"));
    CHECK(x == own(net, 1000));
    CHECK(allreduce.mean(x).contributors >= 1);
    x.pop_back();
    CHECK_THAT(thrown_by([&] { allreduce.repair(x); }), contains("has just returned"));
    allreduce.close();
  });
}

TEST_CASE("Unusable settings of a Deadline are refused") {
  simulate(4, {.packet_bytes = 600}, [&](SimulatedTransport& net) {
    const auto refusal = [&](const Deadline& deadline) {
      return thrown_by([&] { connect(net, deadline); });
    };
    CHECK_THAT(refusal({.limit = 0s}), contains("limit is 0"));
    CHECK_THAT(refusal({.tolerated_loss = 2}), contains("tolerated_loss is 2"));
    CHECK_THAT(refusal({.warm_up = 0}), contains("warm_up is 0"));
    CHECK_THAT(refusal({.group_size = 3}), contains("divisor of the 4 ranks"));
    std::vector<double> wide(500);
    CHECK_THAT(thrown_by([&] { connect(net, {}).sum(wide); }), contains("a packet holds 600"));
  });
}

}  // namespace
}  // namespace qcomm::test
