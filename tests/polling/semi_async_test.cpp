#include <algorithm>
#include <cmath>
#include <numeric>
#include <qcomm/qcomm.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/schedules.hpp"

namespace qcomm::test {
namespace {

using Plain = Allreduce<Uncompressed, SemiAsync, SimulatedTransport>;

struct Trace {
  double seconds = 0;
  std::vector<Outcome> outcomes;
  std::vector<std::string> named;  ///< After each result, a letter for each rank.
  std::vector<Pace> paces;
};

/// Sixty rounds on eight ranks, whose steps take `step(rank, round)`.
Trace trace(const SemiAsync& settings, const std::function<double(int, std::size_t)>& step,
            std::size_t batches = 0) {
  return by_simulated_rank(8, {}, [&](SimulatedTransport& net) {
    Plain allreduce{{}, settings, net};
    Trace made;
    std::vector<float> x(10);
    const auto compute = [&](std::size_t /*batch*/) {
      net.sleep(step(net.rank(), made.outcomes.size()));
    };
    while (made.outcomes.size() < 60) {
      if (batches == 0) compute(0);
      std::optional outcome =
          batches == 0 ? allreduce.mean(x) : allreduce.mean_of(x, batches, compute);
      for (; outcome; outcome = allreduce.catch_up(x)) {
        made.outcomes.push_back(*outcome);
        std::string& named = made.named.emplace_back();
        for (const Pace& pace : allreduce.paces()) named += pace.is_straggler ? 'S' : '.';
      }
    }
    made.seconds = net.now();
    made.paces.assign(allreduce.paces().begin(), allreduce.paces().end());
    allreduce.close();
    return made;
  })[7];
}

double moving(int rank, std::size_t round) {
  return rank / 3 == (round < 30 ? 0 : 1) ? 0.08 : 0.02;
}

TEST_CASE("With no straggler every round has every rank, and costs no time") {
  const Trace calm = trace({}, [](int rank, std::size_t round) {
    return 0.02 + 0.002 * ((rank + static_cast<int>(round)) % 3);
  });
  CHECK(std::ranges::count(calm.outcomes, 8, &Outcome::contributors) == 60);
  CHECK(std::ranges::count(calm.named, "........") == 60);
  CHECK(calm.seconds < 60 * 0.024 * 1.02);
}

TEST_CASE("Stragglers are named within three steps, and do not set the pace") {
  const Trace slow = trace({}, moving);
  CHECK(std::count(&slow.named[3], &slow.named[30], "SSS.....") == 27);
  CHECK(std::count(&slow.named[34], &slow.named[59], "...SSS..") == 25);
  CHECK(std::abs(slow.paces[4].slowdown - 4) < 0.1);
  CHECK(slow.seconds < 60 * 0.02 + 0.25);
  CHECK(std::ranges::max(slow.outcomes, {}, &Outcome::staleness).staleness == 3);
  CHECK(trace({.staleness = 0}, moving).seconds > 60 * 0.08);
}

TEST_CASE("A fixed quorum and static backups close on their count") {
  const Trace backed = trace({.backups = 3}, moving);
  CHECK(std::ranges::count(backed.outcomes, 5, &Outcome::contributors) >= 58);
  CHECK(backed.seconds < 60 * 0.02 + 0.3);
  const Trace fixed = trace({.quorum = 7}, moving);
  CHECK(std::ranges::count_if(fixed.outcomes,
                              [](const Outcome& o) { return o.contributors >= 7; }) >= 59);
}

TEST_CASE("Fast ranks take over micro-batches in proportion to speed") {
  const Trace shared =
      trace({}, [](int rank, std::size_t round) { return moving(rank, round) / 4; }, 32);
  CHECK(shared.named[20] == "SSS.....");
  CHECK(shared.seconds < 60 * 0.031 + 0.25);
}

TEST_CASE("A rank that is fast only now and then does not lead") {
  const Trace run = trace({.quorum = 7}, [](int rank, std::size_t round) {
    return rank != 0 ? 0.02 : round % 2 == 0 ? 0.015 : 0.1;
  });
  CHECK(run.seconds < 60 * 0.02 + 0.3);
}

TEST_CASE("A take-over is waited for on a clock that has run for years") {
  simulate(4, {}, [](SimulatedTransport& net) {
    net.sleep(1e8);
    Plain allreduce{{}, {}, net};
    std::vector<float> x(1);
    for (int call = 0; call < 5; ++call) {
      allreduce.mean_of(x, 8, [&](std::size_t /*batch*/) {
        net.sleep(call == 3 && net.rank() == 3 ? 1 : 0.01);
        x[0] = 1;
      });
      CHECK(x[0] == 1);
    }
    allreduce.close();
  });
}

TEST_CASE("A report of progress spares the others their wait") {
  const auto second_round = [](bool reports) {
    return by_simulated_rank(4, {}, [&](SimulatedTransport& net) {
      Plain allreduce{{}, {}, net};
      std::vector<float> x(1);
      allreduce.sum(x);
      const double step = net.rank() == 3 ? 4 : 1;
      net.sleep(step / 8);
      if (reports) allreduce.progress(0.125);
      net.sleep(step * 7 / 8);
      allreduce.sum(x);
      const std::pair seen{net.now(), allreduce.paces()[3].remaining};
      allreduce.close();
      return seen;
    })[0];
  };
  CHECK(second_round(false).first > 1.5);
  CHECK(second_round(true).first < 1.01);
  CHECK(std::abs(second_round(true).second - 3) < 0.01);
}

TEST_CASE("While a rank is paused, the others stop at the bound and their queues stay short") {
  const auto peak = [](double pause) {
    const Faults faults{.pauses = {{2, 0.1, pause}}, .capacity = 12};
    return std::ranges::max(by_simulated_rank(4, faults, [&](SimulatedTransport& net) {
      Plain allreduce{{}, {.staleness = 3}, net};
      std::vector<float> x(5000);
      for (int results = 0; results < 30;) {
        net.sleep(0.01 + 0.001 * net.rank());
        allreduce.sum(x);
        for (++results; allreduce.catch_up(x);) ++results;
      }
      CHECK(net.most_waiting() < 12 + 8 * 4);
      const std::size_t bytes = allreduce.stats().scratch_bytes;
      allreduce.close();
      return bytes;
    }));
  };
  CHECK(peak(5) == peak(0.5));
}

/// How far the sum of all results is from that of all inputs, over the latter's length.
template <class C>
double drift(const C& compressor) {
  constexpr std::size_t calls = 24;
  const Buffers<float> inputs = gradients<float>(3, 700);
  const auto totals = by_simulated_rank(3, {}, [&](SimulatedTransport& net) {
    Allreduce allreduce{compressor, SemiAsync{.decay = 1}, net};
    std::vector<float> total(700);
    std::vector<float> x;
    const auto apply = [&](const Outcome& /*outcome*/ = {}) {
      std::ranges::transform(total, x, total.begin(), std::plus{});
    };
    for (std::size_t call = 0; call < calls; ++call) {
      net.sleep(net.rank() == 0 ? 0.03 : 0.01);
      apply(allreduce.sum(x = inputs[static_cast<std::size_t>(net.rank())]));
      while (allreduce.catch_up(x)) apply();
    }
    allreduce.flush(x, apply);
    return total;
  });
  CHECK((same_bits(totals[0], totals[1]) && same_bits(totals[0], totals[2])));
  double error = 0;
  double length = 0;
  for (std::size_t i = 0; i < 700; ++i) {
    const double exact = calls * double{inputs[0][i] + inputs[1][i] + inputs[2][i]};
    error += (totals[0][i] - exact) * (totals[0][i] - exact);
    length += exact * exact;
  }
  return std::sqrt(error / length);
}

TEST_CASE("SemiAsync composes with compressors, with fresh draws and error feedback") {
  CHECK(drift(Uncompressed{}) < 1e-6);
  CHECK(drift(Hadamard{BlockQuantizer{.bits = 4}}) < 0.03);
  CHECK(drift(GlobalQsgd{}) < 0.003);
  CHECK(drift(TopK{.fraction = 0.3}) > 0.3);
  CHECK(drift(ErrorFeedback{TopK{.fraction = 0.3}}) < 0.05);
}

TEST_CASE("SemiAsync gives the host's bits on a device") {
  const auto run = [](bool on_device) {
    return by_simulated_rank(3, {}, [&](SimulatedTransport& net) {
      Allreduce allreduce{ErrorFeedback{TopK{.fraction = 0.3}}, SemiAsync{}, net};
      std::vector<float> x = gaussian<float>(3, 3000)[static_cast<std::size_t>(net.rank())];
      const Mirror<float> mirror{DeviceSpace{}, x};
      for (int call = 0; call < 3; ++call) {
        net.sleep(net.rank() == 0 ? 0.04 : 0.01);
        on_device ? allreduce.mean(mirror.view()) : allreduce.mean(x);
      }
      allreduce.close();
      if (on_device) mirror.fetch();
      return x;
    });
  };
  CHECK(run(true) == run(false));
}

TEST_CASE("On threads, NaN stays in its result, and a flush allows another length") {
  const auto results = by_rank(3, [](ThreadTransport& transport) {
    Allreduce allreduce{Uncompressed{}, SemiAsync{.staleness = 0}, transport};
    std::vector<float> x(9, transport.rank() == 1 ? NAN : 3e38F);
    allreduce.mean(x);
    const bool has_nan = std::isnan(x[8]);
    allreduce.mean(x = std::vector(9, 3e38F));
    allreduce.flush();
    return has_nan && std::abs(x[8] - 3e38F) < 1e32F ? sum_ramp(allreduce, transport.rank(), 40'000)
                                                     : x;
  });
  CHECK(std::ranges::count(results, ramp_sum(3, 40'000)) == 3);
}

std::vector<std::string> errors_of(const std::function<void(Plain&, SimulatedTransport&)>& body) {
  return by_simulated_rank(3, {.timeout = 2}, [&](SimulatedTransport& net) {
    Plain allreduce{{}, {}, net};
    return thrown_by([&] { body(allreduce, net); });
  });
}

TEST_CASE("A callback that throws is an error on every rank") {
  for (int thrower = 0; thrower < 3; ++thrower) {
    for (const std::string& error : errors_of([&](Plain& allreduce, SimulatedTransport& net) {
           std::vector<float> x(5);
           for (int call = 0; call < 9; ++call) {
             allreduce.mean_of(x, 6, [&](std::size_t /*batch*/) {
               net.sleep(0.01);
               if (call == 4 && net.rank() == thrower) throw std::range_error{"no such batch"};
             });
           }
           allreduce.flush();
         })) {
      CHECK_THAT(error, contains("no such batch"));
    }
  }
}

TEST_CASE("A callback that throws in a flush is an error on every rank") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    simulate(3, {.seed = seed, .jitter = 2e-3, .timeout = 2}, [](SimulatedTransport& net) {
      Plain allreduce{{}, {}, net};
      std::vector<float> x(5);
      const auto apply = [&](const Outcome& /*outcome*/) {
        if (net.rank() == 2) throw std::range_error{"no room"};
      };
      const std::string error = thrown_by([&] {
        for (int call = 0; call < (net.rank() == 1 ? 2 : 1); ++call) allreduce.sum(x);
        allreduce.flush(x, apply);
      });
      CHECK_THAT(error, contains("no room"));
    });
  }
}

TEST_CASE("Another length, on the first call or later, and a dead peer are errors on every rank") {
  for (const int odd_call : {0, 3, 99}) {
    const auto errors = errors_of([&](Plain& allreduce, SimulatedTransport& net) {
      for (int call = 0; call < (odd_call == 99 && net.rank() == 1 ? 3 : 20); ++call) {
        std::vector<float> x(call == odd_call && net.rank() == 1 ? 11 : 10);
        allreduce.sum(x);
      }
    });
    for (const std::string& error : {errors[0], errors[2], errors[odd_call == 99 ? 0 : 1]}) {
      if (odd_call == 99) {
        CHECK_THAT(error, contains("Timeout") && contains("for rank 1;"));
      } else {
        CHECK_THAT(error, contains("Mismatch") && contains("10 float") && contains("11 float"));
      }
    }
  }
}

TEST_CASE("Results that are left over are never lost") {
  for (const std::string& error : errors_of([&](Plain& allreduce, SimulatedTransport& net) {
         std::vector<float> x(4);
         std::vector<float> other(5);
         for (int call = 0; call < (net.rank() == 0 ? 2 : 1); ++call)
           allreduce.sum(x = {1, 1, 1, 1});
         CHECK_THAT(thrown_by([&] { static_cast<void>(allreduce.save()); }),
                    contains("flush first"));
         allreduce.flush();
         CHECK_THAT(thrown_by([&] { allreduce.sum(other); }), contains("catch_up"));
         if (net.rank() != 0)
           CHECK_THAT(thrown_by([&] { allreduce.catch_up(other); }), contains("4 float"));
         CHECK(allreduce.catch_up(x).has_value() == (net.rank() != 0));
         CHECK(x[0] == 1);
         allreduce.load(allreduce.save());
         allreduce.sum(other);
         allreduce.close();
       })) {
    CHECK(error.empty());
  }
}

TEST_CASE("Impossible settings are refused at construction") {
  simulate(4, {}, [](SimulatedTransport& net) {
    const auto refusal = [&](const SemiAsync& settings) {
      return thrown_by([&] { const Plain allreduce{{}, settings, net}; });
    };
    CHECK_THAT(refusal({.quorum = 5}), contains("InvalidArgument: SemiAsync: quorum is 5"));
    CHECK_THAT(refusal({.quorum = -1}), contains("quorum is -1"));
    CHECK_THAT(refusal({.backups = 4}), contains("backups is 4"));
    CHECK_THAT(refusal({.quorum = 2, .backups = 1}), contains("one of them"));
    CHECK_THAT(refusal({.staleness = -1}), contains("staleness"));
    CHECK_THAT(refusal({.decay = 0}), contains("decay"));
    CHECK_THAT(refusal({.slowdown = 1}), contains("slowdown"));
    CHECK_THAT(refusal({.least_quorum = 5}), contains("least_quorum"));
  });
}

}  // namespace
}  // namespace qcomm::test
