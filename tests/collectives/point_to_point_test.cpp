#include <Kokkos_Core.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <list>
#include <new>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <random>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/kernels/shared.hpp"

#ifndef QCOMM_GPU
#include "device/nccl_double/ranks.hpp"
#endif

namespace qcomm::test {
namespace {

using Any = qcomm::AnyCompressor;
using Link = PointToPoint<Any, ThreadTransport>;
using Floats = std::vector<float>;

/// What `receiver` returns on rank 1, while rank 0 runs `sender`. A third rank makes no call.
template <class Sender, class Receiver>
auto across(const char* stack, const Sender& sender, const Receiver& receiver) {
  return by_rank(3, [&](const ThreadTransport& transport) {
    Link link{Any{stack}, transport};
    if (transport.rank() == 0) sender(link);
    return transport.rank() == 1 ? receiver(link) : decltype(receiver(link)){};
  })[1];
}

/// Each rank starts two sends to each neighbour on a ring, and their receives, in an order of its
/// own. It waits in another. `place` gives the buffer that stands for some values.
template <class AnyLink, class Place>
std::vector<Floats> exchange_halos(AnyLink& link, int rank, int ranks, const Place& place) {
  std::vector<Floats> all(8);
  std::vector<int> order{0, 1, 2, 3, 4, 5, 6, 7};
  std::mt19937 random{static_cast<unsigned>(rank)};
  std::ranges::shuffle(order, random);
  std::vector<qcomm::Request> requests;
  for (const int call : order) {
    const int slot = call % 4;
    const std::size_t count = slot < 2 ? 30000 : 3;
    const int step = slot % 2 == 0 ? 1 : ranks - 1;
    Floats& values = all[static_cast<std::size_t>(call)] =
        call < 4 ? ramp(rank + slot, count) : Floats(count);
    requests.push_back(
        call < 4
            ? link.start_send(place(values), (rank + step) % ranks, {.slot = slot})
            : link.start_receive(place(values), (rank + ranks - step) % ranks, {.slot = slot}));
  }
  std::ranges::shuffle(requests, random);
  for (qcomm::Request& request : requests) request.wait();
  return all;
}

void check_halos(const std::vector<std::vector<Floats>>& results) {
  const auto ranks = static_cast<int>(results.size());
  for (int rank = 0; rank < ranks; ++rank) {
    for (int slot = 0; slot < 4; ++slot) {
      const int from = (rank + (slot % 2 == 0 ? ranks - 1 : 1)) % ranks;
      CHECK(results[static_cast<std::size_t>(rank)][4 + static_cast<std::size_t>(slot)] ==
            ramp(from + slot, slot < 2 ? 30000 : 3));
    }
  }
}

/// Runs out of memory on a tensor of one value.
struct ShortOfMemory {
  static constexpr bool staged = true;

  [[nodiscard]] std::string describe() const { return "ShortOfMemory"; }

  template <class Stage>
  void run(Stage& stage) const {
    if (!stage.inputs().empty() && stage.inputs()[0].size() == 1) throw std::bad_alloc{};
    stage.run(Signs{});
  }
};

}  // namespace

TEST_CASE("A receive's callback runs once its values are there") {
  const auto seen = by_rank(2, [](const ThreadTransport& transport) {
    Link link{Any{"lossless"}, transport};
    const int peer = 1 - transport.rank();
    Floats received(3);
    Floats in_callback(3);
    link.start_receive(received, peer)
        .then([&](const Outcome&, const std::exception_ptr& error) noexcept {
          if (!error) std::ranges::copy(received, in_callback.begin());
        });
    link.send(Floats{1, 2, static_cast<float>(peer)}, peer);
    link.close();
    return in_callback;
  });
  CHECK(seen == std::vector<Floats>{{1, 2, 0}, {1, 2, 1}});
}

TEST_CASE("A halo's calls may be started and waited for in any order") {
  for (const int ranks : {1, 2, 5}) {
    check_halos(by_rank(ranks, [&](const ThreadTransport& transport) {
      Link link{Any{"lossless"}, transport};
      auto all = exchange_halos(link, transport.rank(), ranks,
                                [](Floats& values) { return std::span{values}; });
      link.close();
      return all;
    }));
  }
}

#ifndef QCOMM_GPU
TEST_CASE("So may those in device memory, over NCCL") {
  std::vector<std::vector<Floats>> results(3);
  nccl_double::run_ranks(3, {}, [&](const DeviceNccl& transport) {
    const DeviceSpace space = new_instance();
    PointToPoint link{Lossless{}, transport, space};
    std::list<Mirror<float>> mirrors;
    results[static_cast<std::size_t>(transport.rank())] =
        exchange_halos(link, transport.rank(), 3,
                       [&](Floats& values) { return mirrors.emplace_back(space, values).view(); });
    for (const Mirror<float>& mirror : mirrors) mirror.fetch();
    link.close();
  });
  check_halos(results);
}
#endif

TEST_CASE("Messages keep their order within a slot, and a larger buffer learns their length") {
  const auto received = across(
      "none",
      [](Link& link) {
        link.send(Floats{1, 2}, 1, {.slot = 7});
        link.send(Floats{3}, 1);
        link.send(Floats{}, 1, {.slot = 7});
        link.send(Floats{4, 5, 6}, 1, {.slot = 7});
      },
      [](Link& link) {
        Floats seen;
        for (const int slot : {0, 7, 7, 7}) {
          Floats buffer(3, -1);
          seen.push_back(static_cast<float>(link.receive(buffer, 0, {.slot = slot}).count));
          seen.insert(seen.end(), buffer.begin(), buffer.end());
        }
        return seen;
      });
  CHECK(received == Floats{1, 3, -1, -1, 2, 1, 2, -1, 0, -1, -1, -1, 3, 4, 5, 6});
}

TEST_CASE("Every stack that needs no other rank gives what its stream gives") {
  const Floats values = gradients<float>(1, 5000)[0];
  for (const char* stack :
       {"fp32", "bf16", "block(4)", "qsgd(8)", "sparseqsgd", "bounded(relative=1e-3)", "frequency",
        "signs", "adaptive", "nofm(1,3)", "topk(0.1)+block(8)", "hadamard+block(8)"}) {
    INFO(stack);
    const std::vector<std::byte> stream = compress(Any{stack}, values, Shape{50, 100});
    Floats expected(values.size());
    decompress(Any{stack}, stream, expected);
    const auto [received, bound] = across(
        stack, [&](Link& link) { link.send(values, 1, {.shape = {50, 100}}); },
        [&](Link& link) {
          Floats buffer(values.size());
          const Outcome outcome = link.receive(buffer, 0);
          return std::pair{buffer, outcome.bound};
        });
    CHECK(same_bits(received, expected));
    CHECK(bound == inspect(stream).bound);
  }
  CHECK_THROWS_AS(Link(Any{"lowrank"}, ThreadTransport::group(1)[0]), InvalidArgument);
}

TEST_CASE("Error feedback keeps a residual for each peer and slot, also of a list") {
  constexpr int steps = 100;
  const std::vector<Floats> list{{1, 2, 3, 4}, {0.001F, 0.002F}};
  const auto totals = by_rank(3, [&](const ThreadTransport& transport) {
    Link link{Any{"ef+topk(0.25)"}, transport};
    Floats total(6);
    for (int step = 0; step < steps; ++step) {
      Floats buffer(6);
      if (transport.rank() == 0) {
        link.send(list, 1);
        link.send(Floats{-6, 5, -4, 3, -2, 1}, 2);
        if (step == steps / 2) link.load(link.save());
      } else {
        link.receive(buffer, 0);
      }
      for (std::size_t i = 0; i < 6; ++i) total[i] += buffer[i] / steps;
    }
    return total;
  });
  const std::vector<Floats> expected{{}, {1, 2, 3, 4, 0.001F, 0.002F}, {-6, 5, -4, 3, -2, 1}};
  for (std::size_t i = 0; i < 12; ++i)
    CHECK(std::abs(totals[1 + i / 6][i % 6] / expected[1 + i / 6][i % 6] - 1) < 0.15);
}

TEST_CASE("A slot with state takes another length only after a reset") {
  Link link{Any{"ef+signs"}, ThreadTransport::group(1)[0]};
  link.send(Floats(4), 0, {.slot = 3});
  CHECK_THROWS_WITH(link.send(Floats(5), 0, {.slot = 3}), contains("call reset(3)"));
  link.reset(3);
  CHECK(link.send(Floats(5), 0, {.slot = 3}).count == 5);
}

TEST_CASE("A send that runs out of memory ends the link only if its stack has state") {
  const std::vector<Floats> list{{1, 2}, {3}};
  PointToPoint plain{ShortOfMemory{}, ThreadTransport::group(1)[0]};
  CHECK_THROWS_WITH(plain.send(list, 0), contains("bad_alloc"));
  CHECK(plain.send(list[0], 0).count == 2);

  PointToPoint with_state{ErrorFeedback{ShortOfMemory{}}, ThreadTransport::group(1)[0]};
  CHECK_THROWS_WITH(with_state.send(list, 0), contains("bad_alloc"));
  CHECK_THROWS_WITH(with_state.send(list[0], 0, {.slot = 1}), contains("failed earlier"));
}

TEST_CASE("A message that does not suit its receive is an error, and the next one arrives") {
  const auto errors = across(
      "none",
      [](Link& link) {
        link.send(Floats(5), 1);
        link.send(std::vector<double>(2), 1);
        static_cast<void>(link.start_send(Floats(4), 1, {.shape = {3, 3}}));
        link.send(Floats{8}, 1);
      },
      [](Link& link) {
        Floats buffer(4, -1);
        std::vector<std::string> thrown;
        for (const int peer : {0, 0, 0, 3, 1, 0})
          thrown.push_back(thrown_by([&] { link.receive(buffer, peer); }));
        thrown.emplace_back(buffer == Floats{8, -1, -1, -1} ? "right" : "wrong");
        return thrown;
      });
  CHECK_THAT(errors[0], contains("Mismatch") && contains("sent 5 float") && contains("room for 4"));
  CHECK_THAT(errors[1], contains("Mismatch") && contains("sent 2 double"));
  CHECK_THAT(errors[2], contains("InvalidArgument: rank 0: send: the shape 3 x 3"));
  CHECK_THAT(errors[3], contains("InvalidArgument") && contains("the peer is 3"));
  CHECK_THAT(errors[4], contains("InvalidArgument") && contains("has sent itself nothing"));
  CHECK(errors[5].empty());
  CHECK(errors[6] == "right");
}

TEST_CASE("Other settings are a mismatch that names both") {
  const auto errors = by_rank(2, [](const ThreadTransport& transport) {
    Link link{Any{transport.rank() == 0 ? "block(4)" : "block(8)"}, transport};
    Floats values(9);
    return thrown_by(
        [&] { transport.rank() == 0 ? link.send(values, 1) : link.receive(values, 0); });
  });
  CHECK_THAT(errors[1], contains("Mismatch") && contains("bits=4") && contains("bits=8"));
}

TEST_CASE("A silent peer is a timeout, and a request may outlive its link") {
  const auto group = ThreadTransport::group(2, {.timeout = std::chrono::milliseconds{20}});
  Floats arrived(1);
  Floats never(1);
  qcomm::Request complete;
  qcomm::Request incomplete;
  {
    Link link{Any{}, group[0]};
    complete = link.start_receive(arrived, 0);
    incomplete = link.start_receive(never, 1);
    link.send(Floats{5}, 0);
    CHECK(complete.test());
    CHECK_FALSE(incomplete.test());
  }
  CHECK(complete.wait().count == 1);
  CHECK(arrived[0] == 5);
  CHECK_THROWS_AS(incomplete.wait(), TransportError);

  Link link{Any{}, group[0]};
  CHECK_THROWS_AS(link.receive(never, 1), Timeout);
  CHECK_THROWS_WITH(link.send(never, 1), contains("failed earlier"));
}

TEST_CASE("A shorter complex message fills the start of a strided View") {
  using Z = std::complex<double>;
  Link link{Any{"lossless"}, ThreadTransport::group(1)[0]};
  std::vector<Z> memory(12);
  const Kokkos::View<Z**, Kokkos::LayoutLeft, Kokkos::HostSpace> all{memory.data(), 4, 3};
  link.send(std::vector<std::vector<Z>>{{{1, 2}}, {{3, 4}, {5, 6}, {7, 8}}}, 0);
  CHECK(link.receive(Kokkos::subview(all, std::pair{1, 3}, Kokkos::ALL), 0).count == 4);
  CHECK(memory == std::vector<Z>{0, {1, 2}, {7, 8}, 0, 0, {3, 4}, 0, 0, 0, {5, 6}, 0, 0});
}

TEMPLATE_TEST_CASE("Lossless moves every 16-bit float as it is", "", Float16, BFloat16) {
  std::vector<TestType> all(65536);
  for (std::size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<std::uint16_t>(i);
  const auto received = by_rank(2, [&](const ThreadTransport& transport) {
    std::vector<TestType> values = transport.rank() == 0 ? all : std::vector<TestType>(all.size());
    Broadcast{Lossless{}, Tree{}, transport}.broadcast(values, 0);
    Link link{Any{"lossless"}, transport};
    link.send(values, 1 - transport.rank());
    link.receive(values, 1 - transport.rank());
    return values;
  });
  CHECK(std::ranges::equal(received[0], all, {}, &TestType::bits, &TestType::bits));
}

}  // namespace qcomm::test
