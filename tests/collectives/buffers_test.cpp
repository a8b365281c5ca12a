// The kinds of buffer that a collective takes.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <qcomm/qcomm.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using Collective = Allreduce<Uncompressed, Ring, ThreadTransport>;
using Memory = std::vector<float>;

template <class Data, class Layout = Kokkos::LayoutRight>
using View = Kokkos::View<Data, Layout, Kokkos::HostSpace>;

constexpr int ranks = 3;
constexpr std::size_t memory_size = 40;

/// Gives `call` 40 values on each rank, and checks that it sums [first, last) and touches no other.
/// Returns what it threw, which must be the same on all ranks.
std::string check_sums_part(std::size_t first, std::size_t last,
                            const std::function<void(Collective&, Memory&)>& call) {
  const auto results = by_rank(ranks, [&](const ThreadTransport& transport) {
    Collective allreduce{{}, {}, transport};
    Memory memory = ramp(transport.rank(), memory_size);
    const std::string error = thrown_by([&] { call(allreduce, memory); });
    return std::pair{memory, error};
  });
  const Memory sum = ramp_sum(ranks, memory_size);
  for (int rank = 0; rank < ranks; ++rank) {
    Memory expected = ramp(rank, memory_size);
    for (std::size_t i = first; i < last; ++i) expected[i] = sum[i];
    CHECK(results[static_cast<std::size_t>(rank)].first == expected);
    CHECK(results[static_cast<std::size_t>(rank)].second == results[0].second);
  }
  return results[0].second;
}

/// Checks that the buffer which `select` makes is summed, and lies at [first, last).
template <class Select>
void check_accepted(std::size_t first, std::size_t last, const Select& select) {
  const std::string error = check_sums_part(
      first, last, [&](Collective& allreduce, Memory& memory) { allreduce.sum(select(memory)); });
  CHECK(error.empty());
}

template <class Select>
void check_refused(const Select& select) {
  const std::string error = check_sums_part(
      0, 0, [&](Collective& allreduce, Memory& memory) { allreduce.sum(select(memory)); });
  CHECK_THAT(error, contains("InvalidArgument") && contains("may overlap"));
}

View<float**, Kokkos::LayoutLeft> by_columns(Memory& memory) {
  return View<float**, Kokkos::LayoutLeft>(memory.data(), 10, 4);
}

View<float**> by_rows(Memory& memory) { return View<float**>(memory.data(), 10, 4); }

/// Counts up to its value, so that it takes a while.
struct SlowFill {
  View<float*> values;
  int rank;

  void operator()(int i) const {
    volatile float value = 0;
    for (int step = 0; step < (i + 1) * (rank + 1); ++step) value = value + 1;
    values(i) = value;
  }
};

}  // namespace

TEMPLATE_TEST_CASE("Ranks that hold 1, 2, 3 and 4 get the sum 10 and the mean 2.5", "", float,
                   double) {
  for (const auto& seen : by_rank(4, [](const ThreadTransport& transport) {
         Collective allreduce{{}, {}, transport};
         const auto own = static_cast<TestType>(transport.rank() + 1);
         std::vector<TestType> vector{own};
         std::array<TestType, 1> array{own};
         TestType plain[1] = {own};  // NOLINT(modernize-avoid-c-arrays)
         const Outcome outcome = allreduce.sum(vector);
         allreduce.mean(array);
         allreduce.sum(plain, {.shape = Shape{1, 1}, .slot = 3});
         return std::vector<double>{vector[0], array[0], plain[0], 1.0 * outcome.contributors};
       })) {
    CHECK(seen == std::vector<double>{10, 2.5, 10, 4});
  }
}

TEST_CASE("A span is summed wherever it begins, and nothing beside it") {
  check_accepted(1, 38, [](Memory& memory) { return std::span{memory}.subspan(1, 37); });
  check_accepted(3, 5, [](Memory& memory) { return std::span{memory}.subspan<3, 2>(); });
  check_accepted(0, 0, [](Memory&) { return std::span<float>{}; });
}

TEST_CASE("Views of one to three dimensions are summed, in either layout") {
  check_accepted(0, 39, [](Memory& memory) { return View<float*>(memory.data(), 39); });
  check_accepted(0, 40, by_rows);
  check_accepted(0, 40, by_columns);
  check_accepted(0, 30, [](Memory& memory) { return View<float** [5]>(memory.data(), 2, 3); });
  check_accepted(0, 30, [](Memory& memory) {
    return View<float***, Kokkos::LayoutLeft>(memory.data(), 2, 3, 5);
  });
  check_accepted(0, 0, [](Memory&) { return View<float**>{}; });
}

TEST_CASE("A subview without gaps is summed, and nothing beside it") {
  check_accepted(8, 20, [](Memory& memory) {
    return Kokkos::subview(by_rows(memory), std::pair{2, 5}, Kokkos::ALL);
  });
  check_accepted(
      20, 30, [](Memory& memory) { return Kokkos::subview(by_columns(memory), Kokkos::ALL, 2); });
  check_accepted(13, 15, [](Memory& memory) {
    return Kokkos::subview(by_rows(memory), std::pair{3, 4}, std::pair{1, 3});
  });
}

TEST_CASE("A subview with gaps is summed, and the gaps are left alone") {
  const auto check = [](const auto& select, const auto& is_selected) {
    const Memory sum = ramp_sum(ranks, memory_size);
    const auto results = by_rank(ranks, [&](const ThreadTransport& transport) {
      Collective allreduce{{}, {}, transport};
      Memory memory = ramp(transport.rank(), memory_size);
      allreduce.sum(select(memory));
      return memory;
    });
    for (int rank = 0; rank < ranks; ++rank) {
      Memory expected = ramp(rank, memory_size);
      for (std::size_t i = 0; i < memory_size; ++i)
        expected[i] = is_selected(i) ? sum[i] : expected[i];
      CHECK(results[static_cast<std::size_t>(rank)] == expected);
    }
  };
  check(
      [](Memory& memory) {
        return Kokkos::subview(by_columns(memory), std::pair{3, 5}, Kokkos::ALL);
      },
      [](std::size_t i) { return i % 10 == 3 || i % 10 == 4; });
  check([](Memory& memory) { return Kokkos::subview(by_rows(memory), Kokkos::ALL, 1); },
        [](std::size_t i) { return i % 4 == 1; });
  check(
      [](Memory& memory) { return Kokkos::subview(by_rows(memory), Kokkos::ALL, std::pair{0, 3}); },
      [](std::size_t i) { return i % 4 != 3; });
}

TEST_CASE("A View that overlaps itself is refused on every rank, and is untouched") {
  check_refused([](Memory& memory) {
    return View<float*, Kokkos::LayoutStride>(memory.data(), Kokkos::LayoutStride(3, 0));
  });
  check_refused([](Memory& memory) {
    return View<float**, Kokkos::LayoutStride>(memory.data(), Kokkos::LayoutStride(3, 1, 3, 1));
  });
}

TEST_CASE("What a kernel fills on the instance just before the call is what is summed") {
  constexpr int count = 1000;
  for (const Memory& result : by_rank(ranks, [&](const ThreadTransport& transport) {
         const Host instance;
         Allreduce allreduce{Uncompressed{}, Ring{}, transport, instance};
         Memory memory(count, -1);
         const View<float*> values(memory.data(), count);
         Kokkos::parallel_for("test::slow_fill", Kokkos::RangePolicy<Host>(instance, 0, count),
                              SlowFill{values, transport.rank()});
         allreduce.sum(values);
         return memory;
       })) {
    CHECK(same_bits(result, ramp_sum(ranks, count)));
  }
}

}  // namespace qcomm::test
