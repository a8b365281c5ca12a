// What a Deadline computes, and how long that takes on the virtual clock.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <limits>
#include <qcomm/qcomm.hpp>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"
#include "support/user_compressors.hpp"

namespace qcomm::test {
namespace {

using namespace std::chrono_literals;

std::size_t index_of(const SimulatedTransport& net) { return static_cast<std::size_t>(net.rank()); }

double largest_error(const std::vector<float>& result, const Buffers<float>& inputs) {
  double largest = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    double mean = 0;
    for (const auto& input : inputs) mean += input[i] / static_cast<double>(inputs.size());
    largest = std::max(largest, std::abs(result[i] - mean));
  }
  return largest;
}

TEST_CASE("With no loss, any length is exact on any number of ranks, in both forms") {
  const int ranks = GENERATE(1, 2, 3, 6);
  const Deadline deadline{.limit = 60s, .group_size = ranks == 6 ? GENERATE(0, 2, 3) : 0};
  const auto flaws = by_rank(ranks, [&](const ThreadTransport& transport) {
    Allreduce allreduce{Uncompressed{}, deadline, transport};
    int found = 0;
    for (const std::size_t count : {0U, 1U, 2U, 7U, 1001U, 100'000U}) {
      found += sum_ramp(allreduce, transport.rank(), count) == ramp_sum(ranks, count) ? 0 : 1;
    }
    // A mean does not overflow, NaN arrives, and lists of tensors work.
    std::vector<double> large(300, std::numeric_limits<double>::max() / 2);
    std::vector<double> small(5, transport.rank() == ranks - 1 ? std::nan("") : 1.0);
    found += allreduce.mean(std::array{std::span{large}, std::span{small}}).contributors != ranks;
    found += std::abs(large[299] / std::numeric_limits<double>::max() - 0.5) < 1e-15 ? 0 : 1;
    found += std::isnan(small[4]) ? 0 : 1;
    allreduce.close();
    return found;
  });
  CHECK(std::ranges::max(flaws) == 0);
}

TEST_CASE("Each chunk is scaled by its real number of contributors") {
  const Deadline deadline{.limit = 1s, .group_size = GENERATE(0, 2)};
  simulate(4, {.loss = 0.2}, [&](SimulatedTransport& net) {
    Allreduce allreduce{Uncompressed{}, deadline, net};
    std::vector<float> x(50'000, 3);
    CHECK(allreduce.mean(x).lost > 0.1);
    CHECK(x == std::vector<float>(x.size(), 3));
    CHECK(allreduce.sum(x).contributors < 4);
    CHECK(x == std::vector<float>(x.size(), 12));
  });
}

TEST_CASE("Owners rotate") {
  simulate(4, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{Uncompressed{}, Deadline{.limit = 10ms, .strict = true}, net};
    std::vector<float> x(4096);
    allreduce.sum(x);
    if (net.rank() == 1) return;
    std::vector<std::size_t> starts;
    for (int call = 0; call < 4; ++call) {
      allreduce.sum(x);
      for (const Interval gap : allreduce.missing()) starts.push_back(gap.begin);
    }
    CHECK(starts == std::vector<std::size_t>{2048, 3072, 0, 1024});
  });
}

TEST_CASE("Loss costs round trips, not the limit, and a learned limit cuts off a slow rank") {
  const auto slowest_call = [](double loss) {
    double slowest = 0;
    simulate(4, {.loss = loss, .bytes_per_second = 25e6}, [&](SimulatedTransport& net) {
      Allreduce allreduce{Uncompressed{}, Deadline{.warm_up = 3}, net};
      std::vector<float> x(1 << 17, 1);
      for (int call = 0; call < 12; ++call) {
        const double start = net.now();
        const Outcome outcome = allreduce.mean(x);
        if (call < 3 || loss == 0) CHECK(outcome.lost == 0);
        if (call > 4) slowest = std::max(slowest, net.now() - start);
      }
      if (net.rank() == 0) net.sleep(0.1);
      CHECK(allreduce.mean(x).lost > 0.18);
    });
    return slowest;
  };
  const double wire = 1.5 * (1 << 19) / 25e6;
  CHECK(slowest_call(0) < 1.08 * wire);
  CHECK(slowest_call(0.01) < 1.25 * wire);
}

TEST_CASE("After the first call, none waits for a message that must arrive") {
  // At this loss such a message is often delayed by 0.2 s, and packets are resent much sooner.
  simulate(4, {.seed = GENERATE(1U, 2U, 3U), .loss = 0.2}, [](SimulatedTransport& net) {
    Allreduce allreduce{Uncompressed{}, Deadline{.tolerated_loss = 1, .warm_up = 3}, net};
    for (std::size_t call = 0; call < 40; ++call) {
      std::vector<float> x(std::size_t{300} << call % 5, 1);
      const double start = net.now();
      allreduce.mean(x);
      if (call > 1) CHECK(net.now() - start < 0.2);
    }
  });
}

TEST_CASE("Compressors keep their error, and their bits do not depend on the packets") {
  const auto inputs = gaussian<float>(3, 5001);
  const auto check = [&](const auto& compressor, double tolerance) {
    Buffers<float> results;
    for (const std::size_t bytes : {700U, 9000U}) {
      simulate(3, {.packet_bytes = bytes}, [&](SimulatedTransport& net) {
        std::vector<float> x = inputs[index_of(net)];
        Allreduce{compressor, Deadline{}, net}.mean(x);
        CHECK(largest_error(x, inputs) < tolerance);
        results.push_back(x);
      });
    }
    for (const auto& x : results) CHECK(same_bits(x, results[0]));
  };
  check(Hadamard{BlockQuantizer{}}, 0.04);
  check(Truncated{}, 1e-3);
}

TEST_CASE("Hadamard spreads a burst over all entries") {
  auto inputs = gaussian<float>(4, 1 << 16);
  for (std::size_t i = 0; i < inputs[1].size(); i += 997) inputs[1][i] = 400;
  const auto worst_error = [&](const auto& compressor) {
    int sent = 0;  // Rank 1 loses 12 of its 192 chunks in a row.
    const auto burst = [&](int from, int, std::vector<std::byte>& packet) {
      if (from != 1 || packet[0] != std::byte(detail::PacketKind::up)) return true;
      ++sent;
      return sent <= 20 || sent > 32;
    };
    return by_simulated_rank(4, {.filter = burst}, [&](SimulatedTransport& net) {
      std::vector<float> x = inputs[index_of(net)];
      CHECK(Allreduce{compressor, Deadline{.limit = 1s}, net}.mean(x).lost > 0);
      return largest_error(x, inputs);
    })[0];
  };
  CHECK(worst_error(Uncompressed{}) > 99);
  CHECK(worst_error(Hadamard{Uncompressed{}}) < 15);
}

TEST_CASE("Error feedback wins back what was lost, also after a repair") {
  const Deadline deadline{.limit = 1s,
                          .strict = GENERATE(false, true),
                          .tolerated_loss = 1,
                          .group_size = GENERATE(0, 2)};
  const auto inputs = gaussian<float>(4, 9000);
  bool loses = true;
  std::size_t sent = 0;
  const auto filter = [&](int, int, std::vector<std::byte>& packet) {
    return !loses || packet[0] != std::byte(detail::PacketKind::up) || ++sent % 4 != 0;
  };
  simulate(4, {.filter = filter}, [&](SimulatedTransport& net) {
    Allreduce allreduce{ErrorFeedback{Hadamard{BlockQuantizer{}}}, deadline, net};
    std::vector<float> total(9000);
    for (int call = 0; call < 9; ++call) {
      std::vector<float> x = call < 5 ? inputs[index_of(net)] : std::vector<float>(9000);
      if (call == 5) loses = false;
      const Outcome outcome = allreduce.mean(x);
      if (call == 0) CHECK(outcome.lost > 0.1);
      if (deadline.strict) allreduce.repair(x);
      for (std::size_t i = 0; i < x.size(); ++i) total[i] += x[i] / 5;
    }
    CHECK(largest_error(total, inputs) < 1e-5);
  });
}

TEST_CASE("After a repair, error feedback owes exactly what the repaired result lacks") {
  // Ranks that miss results misjudge what was lost, and at the lower tolerance also the skip.
  const Deadline deadline{.limit = 1s, .strict = true, .tolerated_loss = GENERATE(0.12, 1.0)};
  constexpr std::size_t count = 70'000;
  bool loses = true;
  std::uint64_t sent = 0;
  const auto filter = [&](int, int, std::vector<std::byte>& packet) {
    const bool is_result = packet[0] == std::byte(detail::PacketKind::down);
    const bool is_part = packet[0] == std::byte(detail::PacketKind::up);
    return !loses || (!is_result && !(is_part && Random{1}.bits(++sent) % 8 == 0));
  };
  simulate(2, {.filter = filter}, [&](SimulatedTransport& net) {
    Allreduce allreduce{ErrorFeedback{NOfM{}}, deadline, net};
    std::vector<float> total(count);
    for (int call = 0; call < 6; ++call) {
      std::vector<float> x(count, call < 2 ? 1.0F : 0.0F);
      allreduce.flush();
      loses = call < 2;
      allreduce.sum(x);
      CHECK(allreduce.missing().empty() == (call >= 2));
      allreduce.flush();
      loses = false;
      CHECK(!allreduce.repair(x).skip);
      for (std::size_t i = 0; i < count; ++i) total[i] += x[i];
    }
    CHECK(std::ranges::count(total, 4.0F) == std::ssize(total));
  });
}

TEST_CASE("A device gives the host's bits") {
  const auto inputs = gaussian<float>(4, 7000);
  const auto run = [&](bool on_device) {
    return by_simulated_rank(4, {.loss = 0.1}, [&](SimulatedTransport& net) {
      Allreduce allreduce{ErrorFeedback{Hadamard{BlockQuantizer{}}},
                          Deadline{.limit = 1s, .strict = true, .group_size = 2}, net};
      std::vector<float> x = inputs[index_of(net)];
      for (int call = 0; call < 2; ++call) {
        if (on_device) {
          const Mirror<float> mirror{DeviceSpace{}, x};
          allreduce.mean(mirror.view());
          mirror.fetch();
        } else {
          allreduce.mean(x);
        }
      }
      return x;
    });
  };
  CHECK(run(true) == run(false));
}

TEST_CASE("Heavy loss shrinks the window and the number of senders, and calm restores them") {
  detail::Pacer pacer;
  detail::Incast incast{640, 7};
  detail::PeerStatus status{.grant = 100};
  double now = 0;
  const auto run = [&](std::uint32_t arriving_of_100, double round_trip) {
    for (int trip = 0; trip < 20; ++trip) {
      pacer.time(status.seen + 1, now);
      status.seen += 100;
      status.received += arriving_of_100;
      pacer.hear(status, now += round_trip);
      incast.count(100, arriving_of_100);
    }
    return pacer.window();
  };
  CHECK(run(95, 1e-4) == 200);
  CHECK(incast.senders() == 7);
  CHECK(run(60, 1e-4) == 8);
  CHECK(incast.senders() == 1);
  CHECK(incast.grant(0) > 10 * incast.grant(1));
  CHECK(run(100, 1e-4) == 200);
  CHECK(incast.senders() == 7);
  CHECK(run(100, 0.02) < 50);  // A queue has built up.
}

}  // namespace
}  // namespace qcomm::test
