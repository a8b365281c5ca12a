#include <algorithm>
#include <cmath>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

constexpr std::array graphs{Graph::ring, Graph::exponential, Graph::random};

TEST_CASE("Every graph reaches every rank") {
  for (const Graph graph : graphs) {
    for (const int ranks : {1, 2, 3, 8, 100}) {
      std::vector<int> reached{0};
      for (std::size_t i = 0; i < reached.size(); ++i) {
        for (const int peer : detail::neighbours({graph, 5}, reached[i], ranks)) {
          if (std::ranges::count(reached, peer) == 0) reached.push_back(peer);
        }
      }
      CHECK(std::ssize(reached) == ranks);
    }
  }
  CHECK(std::ranges::equal(detail::neighbours({Graph::exponential}, 6, 8), std::vector{7, 0, 2}));
  CHECK(detail::neighbours({Graph::random, 1}, 0, 50) !=
        detail::neighbours({Graph::random, 2}, 0, 50));
}

/// Ranks change their models between calls, and stop at different times.
template <class C>
void check_mass(const C& compressor, std::uint64_t first_seed, std::uint64_t schedules) {
  for (std::uint64_t seed = first_seed; seed < first_seed + schedules; ++seed) {
    CAPTURE(seed);
    Dice dice{seed};
    const int ranks = dice.one_of({1, 2, 3, 5});
    const Gossip gossip{graphs.at(seed % 3), seed};
    const auto count = dice.one_of<std::size_t>({0, 1, 300, 300});
    const Buffers<float> starts = gaussian<float>(ranks, count, 1, seed);
    std::vector<double> mass(count);
    const auto models = by_simulated_rank(ranks, dice.faults(ranks), [&](SimulatedTransport& net) {
      Allreduce allreduce{compressor, gossip, net};
      const std::vector<float>& change = starts[static_cast<std::size_t>(net.rank())];
      std::vector<float> x(count);
      const double step = dice.one_of({0.001, 0.01, 0.05});
      for (int half = 0; half < 2; ++half) {
        for (int call = 1 + dice.below(10); call > 0; --call) {
          net.sleep(dice.up_to(step));
          for (std::size_t i = 0; i < count; ++i) mass[i] += change[i], x[i] += change[i];
          REQUIRE(allreduce.mean(x).weight >= 0.25);
        }
        if (half == 0 && seed % 2 == 0) allreduce.flush();
      }
      allreduce.flush(x);
      allreduce.close();
      return x;
    });
    REQUIRE(std::ranges::count(models, models[0]) == ranks);
    double worst = 0;
    for (std::size_t i = 0; i < count; ++i)
      worst = std::max(worst, std::abs(models[0][i] - mass[i] / ranks));
    REQUIRE(worst < 1e-4);
  }
}

TEST_CASE("Mass is conserved to rounding under seeded schedules, whatever the compressor") {
  check_mass(Uncompressed{}, 0, 200);
  check_mass(Hadamard{BlockQuantizer{.bits = 4}}, 200, 100);
  check_mass(TopK{.fraction = 0.1}, 300, 100);
}

/// The largest distance of any estimate from the mean, on six ranks of which one is slow.
template <class C>
double spread(const C& compressor, Graph graph, int calls) {
  const Buffers<float> starts = gaussian<float>(6, 300);
  return std::ranges::max(by_simulated_rank(6, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{compressor, Gossip{graph}, net};
    std::vector<float> x = starts[static_cast<std::size_t>(net.rank())];
    const int slowdown = net.rank() == 0 ? 4 : 1;
    for (int call = 0; call < calls; call += slowdown) {
      net.sleep(0.01 * slowdown);
      allreduce.mean(x);
    }
    if (slowdown == 1) CHECK(net.now() < 0.0102 * calls + 0.04);
    allreduce.close();
    double worst = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      double mean = 0;
      for (const auto& start : starts) mean += start[i] / 6;
      worst = std::max(worst, std::abs(x[i] - mean));
    }
    return worst;
  }));
}

TEST_CASE("Estimates reach the mean with no flush, and nobody waits for a straggler") {
  for (const Graph graph : graphs) CHECK(spread(Uncompressed{}, graph, 160) < 1e-4);
  CHECK(spread(Hadamard{BlockQuantizer{.bits = 4}}, Graph::exponential, 160) < 1e-4);
  CHECK(spread(Hadamard{BlockQuantizer{.bits = 2}}, Graph::ring, 400) < 1e-2);
  CHECK(spread(TopK{.fraction = 0.1}, Graph::random, 600) < 1e-2);
}

TEST_CASE("Gossip gives the host's bits on a device") {
  const auto run = [](bool on_device) {
    return by_simulated_rank(3, {}, [&](SimulatedTransport& net) {
      Allreduce allreduce{TopK{.fraction = 0.1}, Gossip{}, net};
      std::vector<float> x = gaussian<float>(3, 3000)[static_cast<std::size_t>(net.rank())];
      const Mirror<float> mirror{DeviceSpace{}, x};
      for (int call = 0; call < 4; ++call) {
        net.sleep(0.01);
        on_device ? allreduce.mean(mirror.view()) : allreduce.mean(x);
      }
      on_device ? allreduce.flush(mirror.view()) : allreduce.flush(x);
      if (on_device) mirror.fetch();
      return x;
    });
  };
  CHECK(run(true) == run(false));
}

TEST_CASE("Little queues for a rank that is paused, and a dead one is named") {
  const auto errors =
      by_simulated_rank(3, {.pauses = {{1, 0.1, 5}}, .timeout = 8}, [](SimulatedTransport& net) {
        Allreduce allreduce{Uncompressed{}, Gossip{}, net};
        std::vector<float> x(100, 1);
        return thrown_by([&] {
          while (net.now() < (net.rank() == 1 ? 6 : 20)) {
            net.sleep(0.05);
            allreduce.mean(x);
          }
          CHECK(net.most_waiting() <= 8);
        });
      });
  CHECK(errors[1].empty());
  CHECK_THAT(errors[0], contains("Timeout") && contains("for rank 1;"));
  CHECK_THAT(errors[2], contains("Timeout") && contains("for rank 1;"));
}

TEST_CASE("Beside a straggler that ends long after the timeout, stable steps stay stable") {
  for (const float result : by_simulated_rank(2, {.timeout = 2}, [](SimulatedTransport& net) {
         Allreduce allreduce{Uncompressed{}, Gossip{}, net};
         std::vector<float> x(1);
         for (int step = 0; step < 200; ++step) {
           net.sleep(net.rank() == 0 ? 0.02 : 0.8);
           x[0] = 3;  // A step of rate 1.
           allreduce.mean(x);
         }
         allreduce.flush(x);
         return x[0];
       })) {
    CHECK(std::abs(result - 3) < 0.5);
  }
}

TEST_CASE("A dead rank is named, whenever it dies") {
  for (int calls = 1; calls < 8; ++calls) {
    const auto errors = by_simulated_rank(2, {.timeout = 1}, [&](SimulatedTransport& net) {
      Allreduce allreduce{Uncompressed{}, Gossip{}, net};
      std::vector<float> x(1);
      return thrown_by([&] {
        for (int call = 0; call < (net.rank() == 1 ? calls : 40); ++call) {
          net.sleep(0.05);
          allreduce.mean(x);
        }
      });
    });
    CHECK_THAT(errors[0], contains("Timeout") && contains("for rank 1;"));
  }
}

TEST_CASE("On threads, a NaN reaches every rank, and the next run is clean") {
  const auto results = by_rank(3, [](ThreadTransport& transport) {
    Allreduce allreduce{Uncompressed{}, Gossip{}, transport};
    std::vector<float> x(5, transport.rank() == 2 ? NAN : 1);
    allreduce.mean(x);
    const std::string refusal = thrown_by([&] { static_cast<void>(allreduce.save()); });
    allreduce.flush(x);
    std::vector<float> next(40'000, static_cast<float>(transport.rank()));
    for (int call = 0; call <= transport.rank(); ++call) allreduce.mean(next);
    allreduce.flush(next);
    allreduce.close();
    return std::isnan(x[4]) && !refusal.empty() ? std::abs(next.back() - 1) : 1;
  });
  CHECK(std::ranges::max(results) < 1e-6);
}

TEST_CASE("Gossip refuses a bad graph, and another length on every rank") {
  for (const std::string& error : by_simulated_rank(3, {}, [](SimulatedTransport& net) {
         CHECK_THAT(
             thrown_by([&] { Allreduce{Uncompressed{}, Gossip{static_cast<Graph>(7)}, net}; }),
             contains("graph is 7"));
         Allreduce allreduce{Uncompressed{}, Gossip{}, net};
         std::vector<float> x(10);
         allreduce.mean(x);
         if (net.rank() == 2) x.resize(11);
         return thrown_by([&] {
           allreduce.mean(x);
           allreduce.flush(x);
         });
       })) {
    CHECK_THAT(error, contains("Mismatch") && contains("10 float") && contains("11 float"));
  }
}

}  // namespace
}  // namespace qcomm::test
