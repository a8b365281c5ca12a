// Complex elements, in every collective and in streams.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <complex>
#include <cstddef>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <span>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/kernels/shared.hpp"

namespace qcomm::test {
namespace {

using Any = qcomm::AnyCompressor;
using Z = std::complex<double>;
using Zs = std::vector<Z>;

constexpr int ranks = 3;

/// Whole numbers, which differ between the ranks, the places and the two parts.
Zs ramps(int rank, std::size_t count, std::size_t first = 0) {
  Zs values;
  for (std::size_t i = first; i < first + count; ++i)
    values.emplace_back(static_cast<double>(i) * (rank + 1),
                        -1000.0 * (rank + 1) - static_cast<double>(i % 7) * (rank + 1));
  return values;
}

Zs sums(std::size_t count, std::size_t first = 0) {
  return ramps(5, count, first);
}  // 1 + 2 + 3 is 6.

/// Each part is smooth, and the two are far apart.
Zs waves(std::size_t count) {
  Zs values;
  for (double x = 0; values.size() < count; x += 0.001)
    values.emplace_back(std::sin(x), 50 + std::cos(3 * x));
  return values;
}

double largest_error(const Zs& a, const Zs& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    largest = std::max({largest, std::abs((a[i] - b[i]).real()), std::abs((a[i] - b[i]).imag())});
  return largest;
}

/// `body` returns whether it got the right result.
template <class Body>
void check_each_stack(const Body& body) {
  for (const char* stack : {"none", "lossless", "ef+none"}) {
    INFO(stack);
    const auto run = [&](const ThreadTransport& transport) {
      return int{body(Any{stack}, transport, transport.rank())};
    };
    CHECK(by_rank(ranks, run) == std::vector<int>(ranks, 1));
  }
}

}  // namespace

TEST_CASE("Complex values are summed, alone and in lists, blocking and started") {
  check_each_stack([](const Any& stack, const ThreadTransport& transport, int rank) {
    Allreduce allreduce{stack, Ring{}, transport};
    Zs plain = ramps(rank, 600);
    allreduce.sum(plain, {.shape = {20, 30}});
    std::vector<Zs> list{ramps(rank, 5), {}, ramps(rank, 301, 5)};
    Zs joined(306);
    allreduce.sum(list, joined, {.slot = 1});
    allreduce.start_sum(list, {.slot = 1}).wait();
    return plain == sums(600) && joined == sums(306) && list[0] == sums(5) &&
           list[2] == sums(301, 5);
  });
}

TEST_CASE("Counts of complex values are counts of elements") {
  check_each_stack([](const Any& stack, const ThreadTransport& transport, int rank) {
    const std::vector<std::size_t> counts{7, 0, 300};
    const std::size_t count = counts[static_cast<std::size_t>(rank)];
    const std::size_t first = rank == 0 ? 0 : 7;
    Zs part(count);
    ReduceScatter scatter{stack, Ring{}, transport};
    scatter.sum(ramps(rank, 307), part, counts);
    bool right = part == sums(count, first);
    scatter.sum(std::vector{ramps(rank, 100), ramps(rank, 207, 100)}, part, counts, {.slot = 1});
    right = right && part == sums(count, first);

    Zs whole(307);
    AllGather{stack, Tree{}, transport}.gather(part, whole, counts);
    Zs sent = ramps(rank, 50);
    Broadcast{stack, Tree{}, transport}.broadcast(sent, 1);
    Zs exchanged = ramps(rank, 30);
    AllToAll{stack, transport}.exchange(exchanged);
    Zs expected;
    for (int from = 0; from < ranks; ++from) {
      for (const Z value : ramps(from, 10, 10 * static_cast<std::size_t>(rank)))
        expected.push_back(value);
    }
    return right && whole == sums(307) && sent == ramps(1, 50) && exchanged == expected;
  });
}

TEST_CASE("The reducers that poll take complex values") {
  const auto results = by_rank(ranks, [](const ThreadTransport& transport) {
    std::vector<Zs> values(2, ramps(transport.rank(), 200));
    Allreduce deadline{Uncompressed{}, Deadline{.limit = patience}, transport};
    deadline.sum(values[0]);
    deadline.close();
    Allreduce semi_async{Uncompressed{}, SemiAsync{.quorum = ranks}, transport};
    semi_async.sum(values[1]);
    semi_async.close();
    return values;
  });
  for (const auto& values : results) CHECK(values == std::vector<Zs>(2, sums(200)));
}

TEST_CASE("A strided View of Kokkos::complex meets a vector of std::complex") {
  check_each_stack([](const Any& stack, const ThreadTransport& transport, int rank) {
    Allreduce allreduce{stack, ScatterReduce{}, transport};
    Zs values = ramps(rank, 60);
    if (rank != 0) {
      allreduce.sum(values, {.shape = {3, 20}});
      return values == sums(60);
    }
    std::vector<Kokkos::complex<double>> memory(100);
    const Kokkos::View<Kokkos::complex<double>**, Kokkos::LayoutLeft, Kokkos::HostSpace> all{
        memory.data(), 5, 20};
    const auto rows = Kokkos::subview(all, std::pair{1, 4}, Kokkos::ALL);
    for (std::size_t i = 0; i < 60; ++i) rows(i / 20, i % 20) = values[i];
    allreduce.sum(rows, {.shape = {3, 20}});
    for (std::size_t i = 0; i < 60; ++i) values[i] = std::exchange(rows(i / 20, i % 20), 0.0);
    return values == sums(60) && std::ranges::count(memory, Kokkos::complex<double>{}) == 100;
  });
}

TEST_CASE("Complex values are summed in device memory") {
  for (const Zs& result : by_rank(ranks, [](const ThreadTransport& transport) {
         const DeviceSpace space = new_instance();
         Zs values = ramps(transport.rank(), 5000);
         const Mirror<Z> mirror{space, values};
         Allreduce{Lossless{}, Ring{}, transport, space}.sum(mirror.view());
         mirror.fetch();
         return values;
       })) {
    CHECK(result == sums(5000));
  }
}

TEST_CASE("Complex and real values are a mismatch, even if they have as many bytes") {
  for (const std::string& error : by_rank(2, [](const ThreadTransport& transport) {
         Allreduce allreduce{Uncompressed{}, Ring{}, transport};
         return thrown_by([&] {
           transport.rank() == 0 ? allreduce.sum(Zs(4)) : allreduce.sum(std::vector<double>(8));
         });
       })) {
    CHECK_THAT(error, contains("Mismatch") && contains("4 complex double") && contains("8 double"));
  }
}

TEST_CASE("The real and the imaginary parts are predicted apart, each within the bound") {
  const ErrorBounded bounded{.absolute = 1e-6};
  const Zs values = waves(20000);
  std::vector<double> planes;
  for (const Z value : values) planes.push_back(value.real());
  for (const Z value : values) planes.push_back(value.imag());
  const std::size_t apart = compress(bounded, planes).size();

  const std::vector<std::byte> stream = compress(bounded, values);
  CHECK(stream.size() <= apart + 2);
  CHECK(inspect(stream).type == ElementType::complex_float64);
  CHECK(inspect(stream).count == values.size());
  Zs restored(values.size());
  decompress(bounded, stream, restored);
  CHECK(largest_error(restored, values) <= 1e-6);
  CHECK_THROWS_WITH(decompress(bounded, stream, planes), contains("20000 complex double"));
  CHECK(max_compressed_bytes<Z>(bounded, 9) == max_compressed_bytes<double>(bounded, 18));

  const auto sent = by_rank(2, [&](const ThreadTransport& transport) {
    Broadcast broadcast{bounded, Tree{}, transport};
    Zs buffer = values;
    broadcast.broadcast(buffer, 0);
    return std::pair{broadcast.stats().wire_bytes, largest_error(buffer, values)};
  });
  CHECK(sent[0].first < apart + apart / 20);
  CHECK(sent[1].second <= 1e-6);
}

TEST_CASE("A complex View in any layout has the same stream") {
  using K = Kokkos::complex<float>;
  const Kokkos::View<K**, Kokkos::LayoutLeft, Kokkos::HostSpace> left{"left", 9, 40};
  const Kokkos::View<K**, Kokkos::LayoutRight, Kokkos::HostSpace> wide{"wide", 9, 41};
  const auto gaps = Kokkos::subview(wide, Kokkos::ALL, std::pair{1, 41});
  for (int i = 0; i < 360; ++i)
    left(i / 40, i % 40) = K{static_cast<float>(i), static_cast<float>(-i * i)};
  decompress(Lossless{}, compress(Lossless{}, left), gaps);
  Kokkos::deep_copy(left, K{});
  decompress(Lossless{}, compress(Lossless{}, gaps), left);
  for (int i = 0; i < 360; ++i) {
    REQUIRE(gaps(i / 40, i % 40) == K{static_cast<float>(i), static_cast<float>(-i * i)});
    REQUIRE(left(i / 40, i % 40) == gaps(i / 40, i % 40));
    REQUIRE(wide(i / 40, 0) == K{});
  }
}

}  // namespace qcomm::test
