#include <Kokkos_Core.hpp>
#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <string>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/embedding_world.hpp"

namespace qcomm::test {
namespace {

using Spoil = std::function<void(World<float>&)>;

/// Every rank must throw these words and keep its buffers, and the next call must work.
void check_refused(const Spoil& spoil, const std::string& words) {
  INFO(words);
  for (const bool on_device : {false, true}) {
    World<float> sound{mixed_tables(), {20, 30, 5}, true};
    World<float> spoilt = sound;
    spoil(spoilt);
    const World<float> before = spoilt;
    const auto errors = by_rank(3, [&](const ThreadTransport& transport) {
      const auto rank = static_cast<std::size_t>(transport.rank());
      const auto exchange = on_device ? device_exchange(sound.settings, transport)
                                      : host_exchange<float>(sound.settings, transport);
      std::string error = thrown_by([&] {
        exchange->forward(spoilt.batches[rank], {});
        spoilt.batches[rank] = before.batches[rank];
        exchange->backward(spoilt.batches[rank], {});
      });
      both_ways(*exchange, sound.batches[rank]);
      return error;
    });
    for (std::size_t rank = 0; rank < 3; ++rank) {
      CHECK_THAT(errors[rank], contains("InvalidArgument: ") && contains(words));
      CHECK(spoilt.has_bits_of(before, rank));
    }
    CHECK(sound.judge_forward(0.05) + sound.judge_backward(0.02) == no_fault);
  }
}

TEST_CASE("A bad argument on one rank is an error on all, and names its table") {
  check_refused([](auto& w) { w.batches[2][1].ids[1] = 300; },
                "rank 2: forward: table \"item\": the id at 1 is 300; use 0 to 299");
  check_refused([](auto& w) { w.batches[0][4].ids[3] = -1; }, "table 4: the id at 3 is -1");
  check_refused([](auto& w) { w.batches[1][0].offsets[0] = 1; }, "\"user\": the offset at 0 is 1");
  check_refused([](auto& w) { w.batches[1][0].offsets[9] = -5; }, "the offset at 9 is -5");
  check_refused([](auto& w) { w.batches[1][0].ids.push_back(0); }, "the offset at 30");
  check_refused([](auto& w) { w.batches[1][2].output.pop_back(); },
                "table 2: the buffer of output has 599 values, but 30 rows of 20 take 600");
  check_refused([](auto& w) { w.batches[1][2].bounds.pop_back(); },
                "table 2: the buffer of bounds");
  check_refused([](auto& w) { w.batches[1][1].weights.clear(); },
                "\"item\": the buffer of weights");
  check_refused([](auto& w) { w.batches[1][1].frequencies = {1}; }, "the buffer of frequencies");
  check_refused([](auto& w) { w.batches[1][1].frequencies.assign(300, -1); },
                "\"item\": the frequency of row");
  check_refused([](auto& w) { w.batches[2][3].ids = {0}; }, "\"pooled\": it has ids");
  check_refused([](auto& w) { w.resize(2, 3, 6); },
                "\"pooled\": the ranks' outputs have 56 rows in all, but its weights have 55");
  check_refused([](auto& w) { w.batches[0].pop_back(); }, "4 lookups for 5 tables");
  check_refused([](auto& w) { w.batches[2][1].gradient.clear(); },
                "rank 2: backward: table \"item\": the buffer of gradients has 0 values");
}

TEST_CASE("Ranks that disagree on a table get an error that names it and both values") {
  const auto errors_with = [](const std::function<void(ExchangeSettings&)>& change) {
    return by_rank(3, [&](const ThreadTransport& transport) {
      ExchangeSettings settings = mixed_tables();
      if (transport.rank() == 2) change(settings);
      const World<float> before{settings, {4, 4, 4}};
      World<float> world = before;
      const auto rank = static_cast<std::size_t>(transport.rank());
      const std::string error = thrown_by(
          [&] { host_exchange<float>(settings, transport)->forward(world.batches[rank], {}); });
      return world.has_bits_of(before, rank) ? error : "(written)";
    });
  };
  for (const auto& error : errors_with([](auto& s) { s.tables[1].width = 96; })) {
    CHECK_THAT(error, contains("\"item\" (300 rows of width 100") && contains("of width 96") &&
                          contains("Mismatch: "));
  }
  for (const auto& error : errors_with([](auto& s) { s.tables.pop_back(); })) {
    CHECK_THAT(error, contains("table 4 (70000 rows") && contains("no table 4"));
  }
  for (const auto& error : errors_with([](auto& s) { s.backward.cold = 0.5; })) {
    CHECK_THAT(error, contains("cold=0.02") && contains("cold=0.5"));
  }
}

TEST_CASE("Unusable tables and settings are refused at construction") {
  const auto error_of = [](const Table& table, const FrequencyAware& settings = {}) {
    return thrown_by(
        [&] { host_exchange<float>({{table}, {}, settings}, ThreadTransport::group(2)[0]); });
  };
  const Table table{.rows = 5, .width = 4};
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(error_of(table).empty());
  CHECK_THAT(error_of({.name = "a", .rows = 5}), contains("table \"a\": its width is 0"));
  CHECK_THAT(error_of({.width = 4, .owner = 2}), contains("its owner is 2; use 0 to 1"));
  CHECK_THAT(error_of({.rows = SIZE_MAX, .width = 4}), contains("no memory holds"));
  CHECK_THAT(error_of(table, {.cold = -1}), contains("cold is -1"));
  CHECK_THAT(error_of(table, {.cold = nan}), contains("cold is nan"));
  CHECK_THAT(error_of(table, {.cold = 0.1, .hot = 0.2}), contains("hot is 0.2"));
  CHECK_THAT(error_of(table, {.hot = 0}), contains("hot is 0"));
  CHECK_THAT(error_of(table, {.loose_start = 0.5}), contains("loose_start is 0.5"));
  CHECK_THAT(error_of(table, {.counters = 0}), contains("counters is 0"));
  CHECK_THAT(error_of(table, {.half_life = 0}), contains("half_life is 0"));
}

TEST_CASE("An exchange takes Views and any range of lookups, and checks its order of calls") {
  using Right = Kokkos::View<float**, Kokkos::LayoutRight, Kokkos::HostSpace>;
  EmbeddingExchange first{{{.rows = 3, .width = 2}}, {}, {}, ThreadTransport::group(1)[0]};
  auto exchange = std::move(first);
  std::vector<float> weights{0, 1, 2, 3, 4, 5};
  const std::vector<unsigned> ids{2, 0, 2};
  const Right output{"output", 3, 2};
  const auto forward = [&](const auto& to) {
    exchange.forward(std::array{Lookup<>{.weights = weights, .ids = ids, .output = to}});
  };
  CHECK_THROWS_WITH(exchange.backward(std::array{output}), contains("forward call must succeed"));
  CHECK_THROWS_WITH(forward(std::span{weights}), contains("overlap"));
  CHECK_THROWS_WITH(forward(Right{"turned", 2, 3}), contains("has 3 columns; use 2"));
  CHECK_THROWS_WITH(forward(Kokkos::subview(Right{"wide", 3, 4}, Kokkos::ALL, std::pair{0, 2})),
                    contains("table 0: the View of output with strides 4, 1 is not contiguous"));
  forward(output);
  const RowGradients<float> summed = exchange.backward(std::array{output})[0];
  CHECK(std::ranges::equal(summed.ids, std::array{0, 2}));
  CHECK(std::ranges::equal(summed.rows, std::array{0, 1, 8, 10}));
  CHECK_THROWS_WITH(exchange.backward(std::vector<std::vector<double>>(1)),
                    contains("first call's"));
  CHECK_THROWS_WITH(exchange.table_stats(1), contains("no table 1"));
  exchange.close();
  CHECK_THROWS_WITH(forward(output), contains("closed"));
  static_assert(!std::is_constructible_v<decltype(Lookup<>::ids), std::vector<int>>);
}

}  // namespace
}  // namespace qcomm::test
