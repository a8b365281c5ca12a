#include <algorithm>
#include <cmath>
#include <qcomm/collectives/all_gather.hpp>
#include <qcomm/planner.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using Threads = Planner<ThreadTransport, Host>;
using Values = std::span<const float>;

constexpr int ranks = 3;
constexpr PlanOptions large{.count = 1 << 24};

/// So slow that no codec's time can matter, however loaded the machine is.
const Hardware slow_link{.ranks = ranks, .latency = 1e-4, .bandwidth = 100, .codec_bandwidth = 1e9};

std::vector<float> waves(int rank) {
  std::vector<float> values = gaussian<float>(1, 6000, 0.01, static_cast<std::uint64_t>(rank))[0];
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] += std::sin(static_cast<float>(i) / 40 + static_cast<float>(rank));
  return values;
}

struct Verdict {
  Choice choice;
  double error = 0;
  double worst = 0;
  double wire_bytes = 0;
};

/// Also checks that ranks agree, and runs the answer as a user would.
template <class Objective>
Verdict verdict(const Hardware& hardware, const Objective& objective,
                const PlanOptions& options = large) {
  const auto all = by_rank(ranks, [&](ThreadTransport& transport) {
    std::vector<float> x = waves(transport.rank());
    Verdict made{Threads{hardware, transport, {}}.choose(x, objective, options)};
    AnyAllreduce allreduce{made.choice.stack, transport, Host{}};
    allreduce.sum(x);
    const Buffers<float> inputs{waves(0), waves(1), waves(2)};
    double length = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double exact = double{inputs[0][i]} + inputs[1][i] + inputs[2][i];
      made.error += (x[i] - exact) * (x[i] - exact);
      made.worst = std::max(made.worst, std::abs(x[i] - exact));
      length += exact * exact;
    }
    made.error = std::sqrt(made.error / length);
    made.wire_bytes = static_cast<double>(allreduce.stats().wire_bytes);
    return made;
  });
  Verdict first = all[0];
  first.wire_bytes = 0;
  for (const Verdict& each : all) {
    CHECK((each.choice.stack == first.choice.stack && each.choice.reason == first.choice.reason));
    first.wire_bytes += each.wire_bytes / ranks;
  }
  return first;
}

TEST_CASE("The fastest stack keeps within its limit, and uses it") {
  for (const double limit : {1e-4, 0.05}) {
    const Verdict got = verdict(slow_link, Fastest{.error = limit});
    CHECK((got.error <= limit && got.error > limit / 3));
    CHECK(std::abs(got.choice.error / got.error - 1) < 0.01);
    CHECK(got.choice.prediction.speedup > 2);
  }
  const Verdict bounded = verdict(slow_link, Fastest{.absolute = 0.01});
  CHECK((bounded.choice.bound == 0.01 && bounded.worst <= 0.01));
  CHECK(verdict(slow_link, Fastest{.error = 0}).choice.stack.starts_with("none"));
}

TEST_CASE("Small messages on a fast link are not compressed") {
  const Hardware fast{.ranks = ranks, .latency = 1e-5, .bandwidth = 1e11, .codec_bandwidth = 1e10};
  const Choice choice = verdict(fast, Fastest{.error = 0.5}, {.count = 1000}).choice;
  CHECK(choice.stack.starts_with("none/"));
  CHECK_THAT(choice.reason,
             contains("no compression that qualifies would pay") && contains("given as numbers"));
}

TEST_CASE("A target ratio is met within 5%") {
  for (const double ratio : {3.0, 9.0}) {
    const double reached = 4.0 / 3 * 24'000 / verdict(slow_link, LeastError{ratio}, {}).wire_bytes;
    CHECK(std::abs(reached / ratio - 1) < 0.05);
  }
}

TEST_CASE("The headers of a small sample do not count against the ratio of a large call") {
  const auto stacks = by_rank(ranks, [](ThreadTransport& transport) {
    const auto sample = gaussian<float>(ranks, 64)[static_cast<std::size_t>(transport.rank())];
    return Threads{slow_link, transport, {}}.choose(sample, LeastError{3.8}, large).stack;
  });
  CHECK_THAT(stacks[0], contains("adaptive(8.25)"));
}

TEST_CASE("The loosest bound passes, and is close to failing") {
  const auto is_close = [](Values exact, Values result) {
    return std::ranges::equal(exact, result,
                              [](float a, float b) { return std::abs(a - b) <= 0.003F; });
  };
  const Verdict got = verdict(slow_link, Loosest{is_close});
  CHECK((got.worst <= 0.00301 && got.choice.bound > 0.0025));
}

TEST_CASE("A plan for storage uses the smallest effort, and holds for the stream of a View") {
  const Kokkos::View<float***, Kokkos::LayoutLeft, Kokkos::HostSpace> field{"field", 20, 33, 27};
  for (int i = 0; i < 20 * 33 * 27; ++i) {
    const int phase = 11 * (i % 20) + 7 * (i / 20 % 33) + 5 * (i / 660);
    field.data()[i] = std::sin(0.01F * static_cast<float>(phase));
  }
  const Threads planner{ThreadTransport::group(1)[0], {}};
  const PlanOptions copy{.operation = Operation::copy};
  const auto stored = [&](const Choice& choice) {
    const AnyCompressor compressor{choice.stack};
    const std::vector<std::byte> stream = compress(compressor, field);
    // The header of this View's stream also has its strides.
    CHECK(std::abs(double(stream.size()) - double(4 * field.size()) / choice.ratio) < 16);
    CHECK_THAT(choice.stack, contains("effort=smallest"));
    std::vector<float> restored(field.size());
    decompress(compressor, stream, restored);
    double worst = 0;
    for (std::size_t i = 0; i < restored.size(); ++i)
      worst = std::max<double>(worst, std::abs(restored[i] - field.data()[i]));
    return worst;
  };
  const Choice by_ratio = planner.choose(field, LeastError{40}, copy);
  CHECK(stored(by_ratio) <= by_ratio.bound);
  CHECK(by_ratio.ratio > 39);
  const auto is_close = [](Values exact, Values result) {
    return std::ranges::equal(exact, result,
                              [](float a, float b) { return std::abs(a - b) <= 0.003F; });
  };
  CHECK(stored(planner.choose(field, Loosest{is_close}, copy)) <= 0.003F);
  CHECK(stored(planner.choose(field, Fastest{.absolute = 0.002}, copy)) <= 0.002);
  const auto is_same = [](Values exact, Values result) {
    return std::ranges::equal(exact, result);
  };
  CHECK(planner.choose(field, Loosest{is_same}, copy).stack == "lossless");
}

TEST_CASE("A plan for moving values is the same on ranks whose samples differ") {
  const auto all = by_rank(ranks, [](ThreadTransport& transport) {
    std::vector<float> sample = waves(transport.rank());
    for (float& value : sample) value *= static_cast<float>(transport.rank());
    const Threads planner{slow_link, transport, {}};
    const PlanOptions copy{.operation = Operation::copy};
    const Choice exact = planner.choose(sample, Fastest{.error = 0}, copy);
    const Choice lossy = planner.choose(sample, Fastest{.error = 0.05}, copy);
    const Choice relative = planner.assess("bounded(relative=0.01)", sample, copy);
    const auto refusal = [&](const char* stack, const PlanOptions& options) {
      return thrown_by([&] { static_cast<void>(planner.assess(stack, sample, options)); });
    };
    return std::tuple{exact.stack,
                      lossy.stack,
                      lossy.reason,
                      lossy.error,
                      relative.bound,
                      refusal("ef+signs", copy),
                      refusal("none", transport.rank() == 1 ? copy : PlanOptions{})};
  });
  CHECK((all[0] == all[1] && all[0] == all[2]));
  const auto& [exact, lossy, reason, error, bound, with_state, mixed] = all[0];
  CHECK(exact == "lossless");
  CHECK_THAT(lossy, contains("bounded") && !contains("/"));
  CHECK((error <= 0.05 && error > 0.05 / 3));
  CHECK((bound > 0.04 && bound < 0.05));
  CHECK_THAT(with_state, contains("InvalidArgument") && contains("cannot use ErrorFeedback"));
  CHECK_THAT(mixed, contains("Mismatch") && contains("in a copy"));
}

TEST_CASE("A plan's error holds in a gather, also on the rank with the narrowest range") {
  const auto errors = by_rank(2, [](ThreadTransport& transport) {
    std::vector<float> own = waves(transport.rank());
    for (float& value : own) value *= transport.rank() == 0 ? 1.0F : 100.0F;
    const Threads planner{
        {.latency = 1e-4, .bandwidth = 100, .codec_bandwidth = 1e9}, transport, {}};
    const PlanOptions copy{.operation = Operation::copy};
    std::vector<std::pair<double, double>> planned_and_real;
    for (const Choice& choice : {planner.choose(own, Fastest{.error = 0.01}, copy),
                                 planner.choose(own, LeastError{5}, copy)}) {
      std::vector<float> all(2 * own.size());
      AllGather{AnyCompressor{choice.stack}, ScatterReduce{}, transport, Host{}}.gather(own, all);
      double error = 0;
      double length = 0;
      for (std::size_t i = 0; i < own.size(); ++i) {
        error += std::pow(all[i] - own[i], 2);
        length += std::pow(own[i], 2);
      }
      planned_and_real.emplace_back(choice.error, std::sqrt(error / length));
    }
    return planned_and_real;
  });
  for (const auto& [planned, real] : errors[0]) CHECK(real < 1.1 * planned);
  CHECK(errors[0][0].second <= 0.01);
}

TEST_CASE("Bad samples and objectives end with the same clear error on every rank") {
  const auto errors = by_rank(ranks, [](ThreadTransport& transport) {
    const Threads planner{slow_link, transport, {}};
    const bool is_odd = transport.rank() == 1;
    const std::vector<float> good = waves(transport.rank());
    std::vector<float> broken = good;
    if (is_odd) broken[7] = NAN;
    const auto refusal = [&](const std::vector<float>& sample, const auto& objective) {
      return thrown_by([&] { static_cast<void>(planner.choose(sample, objective)); });
    };
    const Fastest any{.error = 0.1};
    return std::vector{refusal({}, any),
                       refusal(std::vector(50, 2.0F), any),
                       refusal(broken, any),
                       refusal(is_odd ? std::vector{1.0F, 2.0F} : good, any),
                       refusal(good, Fastest{}),
                       refusal(good, Fastest{.error = is_odd ? -1 : 0.1}),
                       refusal(good, Fastest{.error = is_odd ? 0.2 : 0.1}),
                       thrown_by([&] {
                         Hardware own = slow_link;
                         own.latency *= is_odd ? 2 : 1;
                         static_cast<void>(Threads{own, transport, {}}.choose(good, any));
                       }),
                       refusal(good, LeastError{1e6}),
                       refusal(good, Loosest{[&](Values, Values) { return !is_odd; }}),
                       refusal(good, Loosest{[&](Values, Values) {
                                 return is_odd ? throw std::range_error{"no metric"} : true;
                               }})};
  });
  CHECK((errors[0] == errors[1] && errors[0] == errors[2]));
  const std::vector<std::string> expected{"InvalidArgument: the sample is empty",
                                          "is constant",
                                          "rank 1: the sample has nan at index 7",
                                          "Mismatch: rank 1",
                                          "no limit",
                                          "error is -1",
                                          "error <= 0.2",
                                          "Mismatch: rank 1: it asks for latency",
                                          "the nearest is",
                                          "no stack passes",
                                          "rank 1: the callback threw: no metric"};
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK_THAT(errors[0][i], contains(expected[i]));
}

TEST_CASE("A probe gives every rank the same hardware, and any stack can be assessed") {
  for (const int size : {1, 2}) {
    const auto answers = by_rank(size, [](ThreadTransport& transport) {
      const Threads planner{transport, {}};
      const std::vector<float> sample = waves(transport.rank());
      return std::tuple{planner.predict("block(4)", {1 << 20}), planner.assess("topk(0.1)", sample),
                        planner.choose(sample, Fastest{.error = 0}).stack};
    });
    const auto& [prediction, top, stack] = answers.front();
    CHECK(prediction.describe() == std::get<0>(answers.back()).describe());
    CHECK((prediction.is_probed && std::isfinite(prediction.seconds) && stack.starts_with("none")));
    CHECK((size == 1 ? top.error == 0
                     : top.error > 0.5 && top.ratio > 4 && top.prediction.seconds > 0));
  }
}

}  // namespace
}  // namespace qcomm::test
