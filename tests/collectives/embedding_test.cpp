#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <qcomm/detail/engine/agreement.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/embedding_world.hpp"
#include "support/isa_levels.hpp"

#ifndef QCOMM_GPU
#include "device/nccl_double/ranks.hpp"
#endif

namespace qcomm::test {
namespace {

using Sizes = std::vector<std::size_t>;
using Ids = std::vector<std::int64_t>;
using Exchange = AnyExchange<float>;

constexpr FrequencyAware unit_bounds{.cold = 1, .scale = BoundScale::absolute};

/// Rank 1 uses one table of rank 0.
World<float> one_table(const FrequencyAware& settings, const Ids& ids, std::size_t rows = 1000) {
  World<float> world{{{{.rows = rows, .width = 16}}, settings, settings}, {0, 0}};
  world.set_ids(1, 0, ids);
  return world;
}

Ids ids_below(std::size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// Rank 0's, after one call each way.
TableStats owner_stats(World<float>& world, std::size_t table = 0) {
  TableStats stats;
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    exchange.forward(batch, {});
    if (&batch == world.batches.data()) stats = exchange.table_stats(table);
  });
  return stats;
}

TEMPLATE_TEST_CASE("Rows and gradients keep their bounds in uneven batches", "", float, double) {
  const Sizes sizes = GENERATE(Sizes{50}, Sizes{3, 0}, Sizes{0, 0, 0}, Sizes{700, 1, 0, 90},
                               Sizes{5, 0, 1, 40, 2, 3, 9});
  const bool pooled = GENERATE(false, true);
  const Effort effort = GENERATE(Effort::fast, Effort::compact);
  CAPTURE(sizes, pooled);
  World<TestType> world{mixed_tables(effort), sizes, pooled};
  world.on_host(both_ways<TestType>);
  CHECK(world.judge_forward(0.05) == no_fault);
  CHECK(world.judge_backward(0.02) == no_fault);
}

TEMPLATE_TEST_CASE("A bound of 0 leaves deduplication alone, which is exact", "", float, double) {
  ExchangeSettings settings = mixed_tables();
  settings.forward = settings.backward = {.cold = 0};
  World<TestType> world{settings, {200, 300, 7}};
  world.on_host(both_ways<TestType>);
  CHECK(world.judge_forward(0) == no_fault);
  CHECK(world.judge_backward(0) == no_fault);
}

TEST_CASE("An exchange gives the same bits on every instruction set and on a device") {
  ExchangeSettings settings = mixed_tables(GENERATE(Effort::fast, Effort::compact));
  settings.forward.scale = settings.backward.scale = BoundScale::table;
  settings.forward.half_life = 1;
  const World<float> start{settings, {400, 0, 130}, GENERATE(false, true)};
  World<float> expected = start;
  expected.on_host(both_ways<float>);
  const auto check = [&](const World<float>& world) {
    for (std::size_t rank = 0; rank < 3; ++rank) CHECK(world.has_bits_of(expected, rank));
  };
  for (const detail::Isa isa : usable_isas()) {
    const ScopedIsa scope{isa};
    World<float> world = start;
    world.on_host(both_ways<float>);
    check(world);
  }
  World<float> world = start;
  const auto on_device = [&](const auto& transport) {
    both_ways(*device_exchange(settings, transport),
              world.batches[static_cast<std::size_t>(transport.rank())]);
  };
  testing::run_ranks(3, on_device, {.message_bytes = 3000});
  check(world);
#ifndef QCOMM_GPU
  world = start;
  nccl_double::run_ranks(3, {}, on_device);
  check(world);
#endif
}

TEST_CASE("Statistics by table count distinct rows, and every byte but the agreement's") {
  World<float> world{mixed_tables(), {0, 500}};
  Ids distinct = world.batches[1][0].ids;
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  std::vector<std::vector<TableStats>> tables(2);
  std::vector<Stats> totals(2);
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    const auto rank = static_cast<std::size_t>(&batch - world.batches.data());
    both_ways(exchange, batch);
    for (std::size_t t = 0; t < batch.size(); ++t) tables[rank].push_back(exchange.table_stats(t));
    totals[rank] = exchange.stats();
  });
  for (const TableStats::Traffic& traffic : {tables[0][0].forward, tables[1][0].backward}) {
    CHECK(traffic.rows == 2 * 500);
    CHECK(traffic.rows_sent == 2 * distinct.size());
    CHECK(traffic.raw_bytes == 2 * 500 * 12 * sizeof(float));
  }
  CHECK(tables[0][0].forward.bound == 0.05);
  CHECK(tables[1][0].backward.bound == 0.02);
  for (std::size_t rank = 0; rank < 2; ++rank) {
    std::uint64_t wire = 2 * 3 * detail::Fold::least_bytes<detail::Proposal>();
    std::uint64_t raw = 0;
    for (const TableStats& table : tables[rank]) {
      wire += table.forward.wire_bytes + table.backward.wire_bytes;
      raw += table.forward.raw_bytes + table.backward.raw_bytes;
    }
    CHECK(totals[rank].wire_bytes == wire);
    CHECK(totals[rank].raw_bytes == raw);
    CHECK(totals[rank].calls == 4);
  }
}

TEST_CASE("Without ids, rows that quantize alike go once, and others take the plain path") {
  World<float> world{{{{.width = 32}}, {.cold = 0.1, .hot = 0.1, .scale = BoundScale::absolute}},
                     {0, 600}};
  std::vector<float>& weights = world.batches[0][0].weights;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    weights[i] =
        0.2F * static_cast<float>(i / 32 % 7 * (i % 32 % 3)) + 1e-6F * static_cast<float>(i);
  }
  CHECK(owner_stats(world).forward.rows_sent == 7);
  CHECK(world.judge_forward(0.1) == no_fault);
  weights = gaussian<float>(1, weights.size())[0];
  CHECK(owner_stats(world).forward.rows_sent == 600);
  CHECK(world.judge_forward(0.1) == no_fault);
}

TEST_CASE("A hot row gets the tight bound, and loses it when it cools") {
  FrequencyAware settings = unit_bounds;
  settings.half_life = 2;
  settings.counters = GENERATE(std::size_t{4096}, std::size_t{1} << 20);
  Ids hot = ids_below(50);
  hot.insert(hot.end(), 1000, 7);
  hot.insert(hot.end(), 3, 9);
  World<float> world = one_table(settings, hot, 100000);
  std::vector<std::vector<float>> bounds;
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    const bool uses = !batch[0].ids.empty();
    for (int step = 0; step < 40; ++step) {
      exchange.forward(batch, {});
      if (!uses) continue;
      bounds.push_back(batch[0].bounds);
      world.set_ids(1, 0, ids_below(50));
    }
  });
  CHECK_THAT(bounds[0][7], WithinRel(1.0 / 16, 1e-5));
  CHECK_THAT(bounds[0][9], WithinRel(0.5, 1e-5));
  CHECK_THAT(bounds[0][8], WithinRel(1, 1e-5));
  CHECK(bounds[2][7] < 0.1);  // It is remembered, though it is now used once.
  CHECK_THAT(bounds[39][7], WithinRel(1, 1e-5));
}

TEST_CASE("Counters are bounded whatever the table's size, and only ever tighten a bound") {
  FrequencyAware settings = unit_bounds;
  settings.counters = 16;
  Ids ids = ids_below(400);
  ids.insert(ids.end(), 300, 1'999'999);
  World<float> world{{{{.rows = 2'000'000, .width = 1}}, settings, settings}, {0, 0}};
  world.set_ids(1, 0, ids);
  std::size_t held = 0;
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    exchange.forward(batch, {});
    if (batch[0].ids.empty()) held = exchange.stats().scratch_bytes;
  });
  CHECK(held < 2'000'000);
  CHECK(world.judge_forward(1) == no_fault);
  CHECK(world.batches[1][0].bounds.back() <= 1.0 / 16);
}

TEST_CASE("Frequencies that the user gives take the place of the tracked ones") {
  World<float> world = one_table(unit_bounds, {0, 1, 2, 3, 3, 3, 3, 3}, 4);
  world.batches[0][0].frequencies = {1e30F, 16, 0, 1};
  owner_stats(world);
  const std::vector<float>& bounds = world.batches[1][0].bounds;
  for (std::size_t row = 0; row < 4; ++row) {
    CHECK_THAT(bounds[row], WithinRel(std::vector{1.0 / 16, 0.25, 1.0, 1.0}[row], 1e-5));
  }
  CHECK(world.judge_forward(1) == no_fault);
}

TEST_CASE("A table's bound follows the size of its rows, or the distance between them") {
  const auto bound_for = [](float scale, float shift) {
    World<float> world = one_table({}, ids_below(200));
    for (float& weight : world.batches[0][0].weights) weight = weight * scale + shift;
    world.batches[0][0].weights[3] = 1e30F;  // Not typical.
    const double bound = owner_stats(world).forward.bound;
    CHECK(world.judge_forward(bound) == no_fault);
    return bound;
  };
  const double plain = bound_for(1, 0);
  CHECK_THAT(plain, WithinRel(FrequencyAware{}.cold * 2, 0.2));
  CHECK(bound_for(0x1p-20F, 0) == plain * 0x1p-20);
  CHECK(bound_for(0.01F, 50) < plain / 50);
}

TEST_CASE("A table of large values gets the bound of the bulk, as far as four bits allow") {
  const auto table = [](std::size_t rows) { return Table{.rows = rows, .width = 16, .owner = 0}; };
  World<float> world{{{table(200), table(5), table(5), table(5)}}, {0, 0}};
  for (std::size_t t = 0; t < 4; ++t) {
    world.set_ids(1, t, ids_below(t == 0 ? 200 : 5));
    for (float& weight : world.batches[0][t].weights)
      weight *= std::array{1.F, 5.F, 160.F, 0.1F}[t];
  }
  const double bulk = owner_stats(world).forward.bound;
  CHECK_THAT(owner_stats(world, 1).forward.bound, WithinRel(1.15 * bulk, 0.1));
  CHECK_THAT(owner_stats(world, 2).forward.bound, WithinRel(10 * bulk, 0.3));
  CHECK_THAT(owner_stats(world, 3).forward.bound, WithinRel(bulk / 10, 0.3));
}

TEST_CASE("The schedule tightens the bounds in stages") {
  FrequencyAware settings = unit_bounds;
  settings.loose_start = 2;
  settings.tighten_steps = 8;
  World<float> world = one_table(settings, ids_below(9));
  std::vector<double> forward;
  std::vector<double> backward;
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    for (int step = 0; step < 10; ++step) {
      exchange.forward(batch, {});
      exchange.backward(batch, {});
      const TableStats stats = exchange.table_stats(0);
      batch[0].ids.empty() ? forward.push_back(stats.forward.bound)
                           : backward.push_back(stats.backward.bound);
    }
  });
  CHECK(forward == std::vector<double>{2, 2, 1.75, 1.75, 1.5, 1.5, 1.25, 1.25, 1, 1});
  CHECK(backward == forward);
}

TEST_CASE("Gradients are rounded without bias, with draws of each rank's and call's own") {
  World<float> world{{{{.rows = 64, .width = 16}}, unit_bounds, unit_bounds}, {0, 0, 0}};
  for (const std::size_t rank : {1U, 2U}) {
    world.set_ids(rank, 0, ids_below(64));
    std::vector<float>& gradient = world.batches[rank][0].gradient;
    for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = i % 2 == 0 ? 0.3F : -0.3F;
  }
  constexpr int calls = 200;
  std::vector<double> means(1024);
  double squares = 0;
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    exchange.forward(batch, {});
    for (int call = 0; call < calls; ++call) {
      exchange.backward(batch, {});
      for (std::size_t i = 0; i < batch[0].summed.size(); ++i) {
        const double error = batch[0].summed[i] * (i % 2 == 0 ? 1.0 : -1.0) - 0.6;
        means[i] += error / calls;
        squares += error * error / (calls * 1024);
      }
    }
  });
  CHECK_THAT(squares, WithinRel(2 * 0.3 * 0.7, 0.02));  // Shared draws would double it.
  CHECK(std::abs(std::accumulate(means.begin(), means.end(), 0.0) / 1024) < 0.007);
  CHECK(std::ranges::all_of(means, [](double mean) { return std::abs(mean) < 0.25; }));
}

TEST_CASE("A NaN row arrives as NaN both ways, and harms no other") {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  World<float> world = one_table({}, ids_below(100));
  world.batches[0][0].weights[5 * 16 + 2] = nan;
  world.batches[0][0].weights[6 * 16] = -std::numeric_limits<float>::infinity();
  world.batches[1][0].gradient[9 * 16 + 1] = nan;
  world.on_host(both_ways<float>);
  CHECK(world.judge_forward(0.3) == no_fault);
  float& spoilt = world.batches[0][0].summed[9 * 16 + 1];
  CHECK(std::isnan(spoilt));
  spoilt = world.batches[1][0].gradient[9 * 16 + 1] = 0;
  CHECK(world.judge_backward(0.3) == no_fault);
}

TEST_CASE("Each slot keeps its batch for its own backward call") {
  World<float> first{mixed_tables(), {30, 50}};
  World<float> second{mixed_tables(), {9, 4}, true, 2};
  first.on_host([&](Exchange& exchange, Batch<float>& batch) {
    Batch<float>& other = second.batches[static_cast<std::size_t>(&batch - first.batches.data())];
    exchange.forward(batch, {});
    exchange.forward(other, {.slot = 1});
    exchange.backward(batch, {});
    exchange.backward(other, {.slot = 1});
  });
  CHECK(first.judge_backward(0.02) == no_fault);
  CHECK(second.judge_backward(0.02) == no_fault);
}

}  // namespace
}  // namespace qcomm::test
