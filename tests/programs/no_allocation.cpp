// A warm call allocates nothing, neither through operator new nor through Kokkos.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/testing/simulation.hpp>
#include <span>
#include <string>
#include <vector>

#include "programs/heap_hook.hpp"
#include "programs/verdict.hpp"
#include "support/any_reducer.hpp"
#include "support/kernels/shared.hpp"

namespace {

using qcomm::test::AnyReducer;
using qcomm::test::expect;

constexpr std::size_t longest = 300000;

thread_local std::size_t heap_allocations = 0;
thread_local std::size_t kokkos_allocations = 0;

void count_kokkos_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* /*label*/,
                             const void* /*pointer*/, std::uint64_t /*bytes*/) {
  ++kokkos_allocations;
}

std::size_t count_heap() { return heap_allocations; }
std::size_t count_kokkos() { return kokkos_allocations; }

/// `call(count)` must allocate for the longest count at first, and then never again.
void check_warm(const std::string& name, std::size_t (*allocations)(),
                const std::function<void(std::size_t)>& call) {
  const auto calls = [&](std::size_t length) {
    const std::size_t before = allocations();
    for (const std::size_t count : {length, length / 100, std::size_t{0}}) call(count);
    return allocations() - before;
  };
  expect(calls(longest) > 0, "the counter sees the warm-up's allocations");
  const std::size_t warm = calls(longest) + calls(longest - 999) + calls(100000);
  expect(warm == 0, name + " allocates nothing; it did " + std::to_string(warm) + " times");
}

template <class Compressor>
void check(const Compressor& compressor, const AnyReducer& reducer, std::size_t (*allocations)()) {
  qcomm::testing::run_ranks(3, [&](const qcomm::ThreadTransport& transport) {
    qcomm::Allreduce allreduce{compressor, reducer, transport};
    std::vector<float> memory(longest, 1);
    check_warm(allreduce.describe(), allocations, [&](std::size_t count) {
      const std::span values{memory.data(), count};
      allreduce.sum(values);
      allreduce.mean(values, {.shape = qcomm::Shape{count, 1}, .slot = 1});
      allreduce.flush();
    });
  });
}

void check_other_collectives(std::size_t (*allocations)()) {
  qcomm::testing::run_ranks(3, [&](const qcomm::ThreadTransport& transport) {
    const qcomm::ErrorBounded compressor{.absolute = 1e-3};
    qcomm::ReduceScatter scatter{compressor, qcomm::Ring{}, transport};
    qcomm::AllGather gather{compressor, qcomm::Tree{}, transport};
    qcomm::Broadcast broadcast{compressor, qcomm::Tree{}, transport};
    qcomm::AllToAll all_to_all{compressor, transport};
    std::vector<float> first(longest, 1);
    std::vector<float> second(longest);
    first[1] = std::numeric_limits<float>::infinity();  // A reduction has another path for it.
    check_warm("each of the other collectives", allocations, [&](std::size_t count) {
      const std::span whole{first.data(), count / 3 * 3};
      const std::span part{second.data(), count / 3};
      scatter.mean(whole, part);
      gather.gather(part, whole);
      broadcast.broadcast(whole, 1);
      all_to_all.exchange(whole, std::span{second.data(), whole.size()});
    });
  });
}

void check_rows(std::size_t (*allocations)()) {
  qcomm::testing::run_ranks(3, [&](const qcomm::ThreadTransport& transport) {
    constexpr std::size_t width = 10;
    qcomm::AllToAll all_to_all{qcomm::FrequencyAware{}, transport};
    qcomm::EmbeddingExchange exchange{
        std::vector<qcomm::Table>(2, {.rows = longest / width, .width = width}), {}, {}, transport};
    std::vector<float> weights(longest);
    std::vector<float> output(longest);
    std::vector<float> second(longest);
    std::vector<int> ids(longest / width);
    for (std::size_t i = 0; i < longest; ++i) weights[i] = qcomm::Random{1}.uniform(i % 90000);
    std::iota(ids.begin(), ids.end(), 0);
    check_warm("an exchange of rows", allocations, [&](std::size_t count) {
      const std::size_t rows = count / width / 3 * 3;
      const std::span some{output.data(), rows * width};
      all_to_all.exchange(std::span{weights}.first(some.size()), some, {.shape = {rows, width}});
      const std::span more{second.data(), some.size()};
      const qcomm::Lookup<> lookup{
          .weights = weights, .ids = std::span{ids}.first(rows), .output = some};
      exchange.forward(std::array{lookup, qcomm::Lookup<>{weights, lookup.ids, {}, more}});
      static_cast<void>(exchange.backward(std::array{some, some}));
    });
  });
}

void check_training(std::size_t (*allocations)()) {
  qcomm::testing::run_ranks(3, [&](const qcomm::ThreadTransport& transport) {
    qcomm::Allreduce sparse{qcomm::ErrorFeedback{qcomm::Hadamard{qcomm::TopK{}}}, qcomm::Ring{},
                            transport};
    qcomm::Allreduce low{qcomm::ErrorFeedback{qcomm::LowRank{}}, qcomm::Ring{}, transport};
    std::vector<float> memory(longest, 1);
    const auto step = [&](std::size_t count) {
      const std::span values{memory.data(), count};
      sparse.mean(values, {.slot = count});
      low.mean(std::array{values.first(count / 2), values.subspan(count / 2)}, {.slot = count});
      low.start_mean(values, {.slot = count + 1}).wait();
    };
    const auto steps = [&] {
      const std::size_t before = allocations();
      for (const std::size_t count : {longest, std::size_t{999}}) step(count);
      return allocations() - before;
    };
    expect(steps() > 0, "the counter sees the warm-up's allocations");
    expect(steps() + steps() == 0, "a warm training step allocates nothing");
  });
}

/// On the simulated network, since over threads the longest queue depends on the scheduler. That
/// network allocates for each packet, so only Kokkos's memory is counted.
template <class Reducer>
void check_polling(const Reducer& reducer) {
  qcomm::testing::simulate(3, {}, [&](const qcomm::testing::SimulatedTransport& net) {
    qcomm::Allreduce allreduce{qcomm::BlockQuantizer{}, reducer, net};
    std::vector<float> values(longest / 10, 1);
    const auto calls = [&] {
      const std::size_t before = count_kokkos();
      for (int call = 0; call < 8; ++call) allreduce.mean(values);
      return count_kokkos() - before;
    };
    expect(calls() > 0, "the counter sees the warm-up's allocations");
    expect(calls() == 0, allreduce.describe() + " allocates nothing");
  });
}

void check_store(std::size_t (*allocations)()) {
  qcomm::ActivationStore store{qcomm::BlockQuantizer{.bits = 4}};
  std::vector<float> memory(longest);
  for (std::size_t i = 0; i < longest; i += 2) memory[i] = qcomm::Random{1}.uniform(i);
  check_warm("a store of activations", allocations, [&](std::size_t count) {
    const std::span values{memory.data(), count};
    qcomm::StoredTensor first = store.put(values);
    qcomm::StoredTensor second = store.put(values.first(count / 2));
    store.take(first, values);
  });
}

void check_stacks(std::size_t (*allocations)()) {
  for (const auto& reducer :
       {AnyReducer{qcomm::ScatterReduce{}}, AnyReducer{qcomm::Ring{}}, AnyReducer{qcomm::Tree{}}}) {
    check(qcomm::BlockQuantizer{}, reducer, allocations);
    check(qcomm::GlobalQsgd{.norm = qcomm::Norm::l2}, reducer, allocations);
    check(qcomm::ErrorBounded{.absolute = 1e-3, .effort = qcomm::Effort::compact}, reducer,
          allocations);
    check(qcomm::FrequencyAware{}, reducer, allocations);
    check(qcomm::AdaptiveQuantizer{}, reducer, allocations);
    check(qcomm::NOfM{}, reducer, allocations);
  }
  check_other_collectives(allocations);
  check_rows(allocations);
  check_training(allocations);
  check_store(allocations);
}

}  // namespace

void qcomm::test::before_heap_allocation() { ++heap_allocations; }

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  check_stacks(count_heap);
  // In a pass of its own, since Kokkos builds strings for a tool once one listens.
  Kokkos::Tools::Experimental::set_allocate_data_callback(count_kokkos_allocation);
  check_stacks(count_kokkos);
  check_polling(qcomm::Deadline{});
  check_polling(qcomm::SemiAsync{.staleness = 0});
}
