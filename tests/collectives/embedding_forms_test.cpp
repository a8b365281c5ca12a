#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/reducers/ring.hpp>
#include <span>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/embedding_world.hpp"

namespace qcomm::test {
namespace {

template <class T>
void transpose(std::vector<T>& values, std::size_t columns) {
  const std::vector<T> from = values;
  for (std::size_t i = 0; i < from.size(); ++i)
    values[i % columns * (from.size() / columns) + i / columns] = from[i];
}

template <class T>
void transpose(World<T>& world) {
  for (Batch<T>& batch : world.batches) {
    for (std::size_t t = 0; t < batch.size(); ++t) {
      for (std::vector<T>* values : {&batch[t].weights, &batch[t].output, &batch[t].gradient})
        transpose(*values, world.settings.tables[t].width);
    }
  }
}

TEMPLATE_TEST_CASE("Tables that lie by columns give the bits of those that lie by rows", "", float,
                   double) {
  ExchangeSettings settings = mixed_tables();
  settings.forward.scale = settings.backward.scale = BoundScale::table;
  World<TestType> expected{settings, {300, 1, 40}, GENERATE(false, true)};
  World<TestType> start = expected;
  expected.on_host(both_ways<TestType>);
  transpose(expected);
  transpose(start);
  start.settings.by_columns = true;

  World<TestType> world = start;
  world.on_host(both_ways<TestType>);
  for (std::size_t rank = 0; rank < 3; ++rank) CHECK(world.has_bits_of(expected, rank));
  if constexpr (sizeof(TestType) == 4) {
    world = start;
    testing::run_ranks(3, [&](const ThreadTransport& transport) {
      both_ways(*device_exchange(world.settings, transport),
                world.batches[static_cast<std::size_t>(transport.rank())]);
    });
    for (std::size_t rank = 0; rank < 3; ++rank) CHECK(world.has_bits_of(expected, rank));
  }
}

/// Calls `visit(element, row-major index)` for a View of three dimensions.
template <class View, class Visit>
void each(const View& view, const Visit& visit) {
  const std::size_t middle = view.extent(1);
  const std::size_t last = view.extent(2);
  for (std::size_t i = 0; i < view.size(); ++i)
    visit(view(i / (middle * last), i / last % middle, i % last), i);
}

/// Every member of a `Lookup` is a View. Returns all that each rank gets.
template <class Layout>
std::vector<std::vector<float>> results_with(std::size_t weight_planes) {
  using Values = Kokkos::View<float***, Layout, Kokkos::HostSpace>;
  return by_rank(2, [&](const ThreadTransport& transport) {
    const Values weights{"weights", weight_planes, 24 / weight_planes, 6};
    const Values frequencies{"frequencies", 2, 3, 4};
    const Kokkos::View<std::int64_t***, Layout, Kokkos::HostSpace> ids{"ids", 7, 1, 3};
    const Kokkos::View<int***, Layout, Kokkos::HostSpace> offsets{"offsets", 3, 3, 1};
    const Values output{"output", 4, 3, 4};
    const Values bounds{"bounds", 2, 2, 2};
    each(weights, [](float& x, std::size_t i) { x = std::sin(static_cast<float>(i)); });
    weights(0, 0, 1) = std::bit_cast<float>(0x7fc01234U);
    each(frequencies, [](float& x, std::size_t i) { x = static_cast<float>(i * i); });
    each(ids, [](std::int64_t& id, std::size_t i) { id = static_cast<std::int64_t>(i * 5 % 18); });
    each(offsets, [](int& offset, std::size_t i) { offset = static_cast<int>(i * i / 3); });

    EmbeddingExchange exchange{{{.rows = 24, .width = 6}}, {}, {}, transport};
    exchange.forward(std::array{Lookup<>{weights, ids, offsets, output, bounds, frequencies}});
    const std::span<const float> summed = exchange.backward(std::array{output})[0].rows;
    std::vector<float> results(summed.begin(), summed.end());
    for (const Values& view : {output, bounds})
      each(view, [&](float x, std::size_t /*index*/) { results.push_back(x); });
    return results;
  });
}

TEST_CASE("An exchange gives the same bits for LayoutLeft Views as for LayoutRight ones") {
  const std::size_t planes = GENERATE(1U, 4U);
  const auto left = results_with<Kokkos::LayoutLeft>(planes);
  const auto right = results_with<Kokkos::LayoutRight>(planes);
  for (std::size_t rank = 0; rank < 2; ++rank) CHECK(same_bits(left[rank], right[rank]));
}

TEST_CASE("The results of eight slots last together, also through forward calls and rescale") {
  using Right = Kokkos::View<float***, Kokkos::LayoutRight, Kokkos::HostSpace>;
  EmbeddingExchange exchange{{{.rows = 30, .width = 1}}, {}, {}, ThreadTransport::group(1)[0]};
  const std::vector<float> weights = ramp(0, 30);
  const Right row{"row", 1, 1, 1};
  std::vector<std::span<const RowGradients<float>>> results;
  for (int step = 0; step < 30; ++step) {
    const std::array ids{step};
    exchange.forward(std::array{Lookup<>{weights, ids, {}, row}}, {.slot = step});
    exchange.rescale(0.5);
    for (int earlier = std::max(step - 8, 0); earlier < step; ++earlier) {
      const RowGradients<float> kept = results[static_cast<std::size_t>(earlier)][0];
      CHECK(std::ranges::equal(kept.ids, std::array{earlier}));
      CHECK(std::ranges::equal(kept.rows, std::array{earlier + 1}));
    }
    results.push_back(exchange.backward(std::array{row}, {.slot = step}));
  }
  CHECK_THROWS_AS(exchange.rescale(0), InvalidArgument);
}

TEST_CASE("An exchange shares a transport with a collective that has started calls") {
  using Right = Kokkos::View<float***, Kokkos::LayoutRight, Kokkos::HostSpace>;
  constexpr std::size_t count = 100000;
  const auto results = by_rank(2, [&](const ThreadTransport& transport) {
    Allreduce allreduce{Uncompressed{}, Ring{}, transport};
    EmbeddingExchange exchange{{{.rows = 3, .width = 1}}, {.cold = 0}, {.cold = 0}, transport};
    const std::vector<float> weights{5, 6, 7};
    const std::array ids{2};
    const Right row{"row", 1, 1, 1};
    std::vector<float> first = ramp(transport.rank(), count);
    std::vector<float> second = first;
    auto before_forward = allreduce.start_sum(first);
    exchange.forward(std::array{Lookup<>{weights, ids, {}, row}});
    auto before_backward = allreduce.start_sum(second);
    const std::span<const float> summed = exchange.backward(std::array{row})[0].rows;
    before_forward.wait();
    before_backward.wait();
    return std::vector<std::vector<float>>{first, second, {summed.begin(), summed.end()}};
  });
  for (const auto& result : results) {
    CHECK(same_bits(result[0], ramp_sum(2, count)));
    CHECK(same_bits(result[1], ramp_sum(2, count)));
  }
  CHECK(results[0][2] == std::vector<float>{14});
}

}  // namespace
}  // namespace qcomm::test
