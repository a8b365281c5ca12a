#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/embedding_world.hpp"

namespace qcomm::test {
namespace {

using Exchange = AnyExchange<float>;
using Saved = std::vector<std::byte>;

/// What `body(exchange, batch)` returns on each rank.
template <class Body>
auto on_ranks(World<float>& world, const Body& body, bool on_device = false) {
  return by_rank(static_cast<int>(world.batches.size()), [&](const ThreadTransport& transport) {
    const auto exchange = on_device ? device_exchange(world.settings, transport)
                                    : host_exchange<float>(world.settings, transport);
    return body(*exchange, world.batches[static_cast<std::size_t>(transport.rank())]);
  });
}

TEST_CASE("With the step as its slot, an exchange's memory stops growing") {
  enum Ending { backward, prefetched, reset, refused };
  const Ending ending = GENERATE(backward, prefetched, reset, refused);
  CAPTURE(ending);
  World<float> world{{{{.rows = 300, .width = 8}, {.width = 4}}}, {40, 25}};
  if (ending == refused) world.batches[1][0].ids[0] = 300;
  const auto held = on_ranks(world, [&](Exchange& exchange, Batch<float>& batch) {
    std::vector<std::size_t> bytes;
    for (int step = 0; step < 120; ++step) {
      const std::string error = thrown_by([&] { exchange.forward(batch, {.slot = step}); });
      if (error.empty() == (ending == refused)) throw Error("unexpected: " + error);
      if (ending == backward) exchange.backward(batch, {.slot = step});
      if (ending == prefetched && step >= 3) exchange.backward(batch, {.slot = step - 3});
      if (ending == reset) exchange.reset(step);
      bytes.push_back(exchange.stats().scratch_bytes);
    }
    return bytes;
  });
  for (const std::vector<std::size_t>& bytes : held) CHECK(bytes.back() == bytes[40]);
  if (ending == backward || ending == prefetched) CHECK(world.judge_backward(0.5) == no_fault);
}

TEST_CASE("A batch waits for its backward call however many others come and go") {
  World<float> first{mixed_tables(), {30, 50}};
  World<float> second{mixed_tables(), {9, 4}, true, 2};
  const auto errors = on_ranks(first, [&](Exchange& exchange, Batch<float>& batch) {
    Batch<float>& other = second.batches[static_cast<std::size_t>(&batch - first.batches.data())];
    const auto backward = [&](int slot) {
      return thrown_by([&] { exchange.backward(other, {.slot = slot}); });
    };
    exchange.forward(batch, {.slot = -1});
    for (int step = 0; step < 20; ++step) {
      exchange.forward(other, {.slot = step});
      exchange.backward(other, {.slot = step});
    }
    exchange.backward(batch, {.slot = -1});
    exchange.reset(19);
    exchange.reset(77);
    return std::vector{backward(10), backward(11), backward(19)};
  });
  CHECK(first.judge_backward(0.02) == no_fault);
  CHECK(second.judge_backward(0.02) == no_fault);
  for (const auto& error : errors) {
    CHECK_THAT(error[0], contains("InvalidArgument: ") && contains("slot 10 has no batch"));
    CHECK(error[1].empty());
    CHECK_THAT(error[2], contains("slot 19 has no batch"));
  }
}

TEST_CASE("A forward call that is refused counts no look-ups") {
  World<float> world{mixed_tables(), {30, 50, 7}};
  const auto states = on_ranks(
      world,
      [&](Exchange& exchange, Batch<float>& batch) {
        exchange.forward(batch, {});
        const Saved before = exchange.save();
        batch[1].frequencies.assign(300, -1);
        const bool is_refused = !thrown_by([&] { exchange.forward(batch, {}); }).empty();
        return std::vector{before, is_refused ? exchange.save() : Saved{}};
      },
      GENERATE(false, true));
  for (const auto& state : states) CHECK(state[0] == state[1]);
}

const ExchangeSettings three_tables{{{.name = "a, b (on rank 1)", .rows = 40, .width = 2},
                                     {.width = 3},
                                     {.rows = 900, .width = 1},
                                     {.rows = 7, .width = 4}},
                                    {.cold = 1,
                                     .scale = BoundScale::absolute,
                                     .loose_start = 2,
                                     .tighten_steps = 3,
                                     .counters = 64}};

/// In which every rank looks up rows 0 to 6 once, and row t of table t `repeats` times more.
World<float> with_hot_rows(const ExchangeSettings& settings, std::size_t ranks,
                           std::size_t repeats) {
  World<float> world{settings, std::vector<std::size_t>(ranks)};
  for (const std::size_t t : {0U, 2U, 3U}) {
    std::vector<std::int64_t> ids(7 + repeats, static_cast<std::int64_t>(t));
    std::iota(ids.begin(), ids.begin() + 7, 0);
    for (std::size_t rank = 0; rank < ranks; ++rank) world.set_ids(rank, t, ids);
  }
  return world;
}

std::vector<Saved> saved_by(std::size_t ranks, const ExchangeSettings& settings = three_tables) {
  World<float> world = with_hot_rows(settings, ranks, 30);
  return on_ranks(world, [](Exchange& exchange, Batch<float>& batch) {
    for (int step = 0; step < 3; ++step) exchange.forward(batch, {});
    return exchange.save();
  });
}

TEST_CASE("Frequencies follow their tables to other owners and numbers of ranks") {
  const std::size_t before = GENERATE(1U, 2U, 3U);
  const std::size_t after = GENERATE(2U, 3U, 5U);
  ExchangeSettings settings = three_tables;
  if (GENERATE(false, true)) settings.tables[0].owner = 1;
  CAPTURE(before, after);
  std::vector<Saved> states = saved_by(before);
  std::ranges::reverse(states);
  World<float> world = with_hot_rows(settings, after, 0);
  world.on_host([&](Exchange& exchange, Batch<float>& batch) {
    exchange.load_all(states);
    exchange.forward(batch, {});
  });
  // A hot row has had 31 uses in `3 * before` batches, and one in `after` more.
  const std::size_t uses = (93 * before + after) / (3 * before + after);
  const double hot = uses >= 16 ? 0.25 : uses >= 8 ? 0.353553 : 0.5;
  for (const std::size_t t : {0U, 2U, 3U}) {
    const std::vector<float>& bounds = world.batches[(world.owner(t) + 1) % after][t].bounds;
    CHECK_THAT(bounds[t], WithinRel(hot, 1e-4));
    CHECK_THAT(bounds[1], WithinRel(1, 1e-4));
  }
}

TEST_CASE("An exchange loads the states of other bounds, and refuses others unharmed") {
  const std::vector<Saved> states = saved_by(2);
  const auto rank_0 = [](const ExchangeSettings& settings) {
    return host_exchange<float>(settings, ThreadTransport::group(2)[0]);
  };
  const auto exchange = rank_0(three_tables);
  exchange->load_all(states);
  CHECK(exchange->save() == states[0]);

  ExchangeSettings tighter = three_tables;
  tighter.forward.cold = 0.5;
  exchange->load(saved_by(2, tighter)[0]);
  CHECK(exchange->save() == states[0]);

  ExchangeSettings other = three_tables;
  other.forward.counters = 65;
  CHECK_THROWS_WITH(exchange->load_all(saved_by(2, other)), contains("counters=65"));
  other = three_tables;
  other.tables[1].width = 30;
  CHECK_THROWS_WITH(exchange->load_all(saved_by(3, other)), contains("of width 30"));
  other = three_tables;
  other.tables[0].owner = 1;
  CHECK_THROWS_WITH(exchange->load(saved_by(2, other)[0]), contains("for other owners"));
  CHECK_THROWS_WITH(exchange->load(saved_by(3)[0]), contains("old ranks to load_all"));
  CHECK_THROWS_WITH(exchange->load_all({states[0]}), contains("every old rank"));
  CHECK(exchange->save() == states[0]);

  ExchangeSettings exact = three_tables;
  exact.forward.cold = exact.backward.cold = 0;
  CHECK_NOTHROW(rank_0(exact)->load(states[0]));
  CHECK_NOTHROW(exchange->load_all(saved_by(3, exact)));
}

}  // namespace
}  // namespace qcomm::test
