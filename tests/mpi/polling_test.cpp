// The reducers that poll, over MPI and over UDP on loopback.

#include <mpi.h>

#include <chrono>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/udp.hpp>
#include <vector>

#include "collectives/fixtures.hpp"
#include "mpi/duplicates.hpp"
#include "mpi/world.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

/// A warm-up loses nothing, however loaded the machine is.
template <class T>
void check_deadline(const T& transport) {
  Allreduce allreduce{Uncompressed{}, Deadline{}, transport};
  for (const std::size_t count : {300'000U, 0U, 7U, 300'000U}) {
    CHECK(sum_ramp(allreduce, rank_in(), count) == ramp_sum(size_of(), count));
  }
  std::vector<float> x(rank_in() == 0 ? 10 : 12);
  if (size_of() > 1) CHECK_THAT(thrown_by([&] { allreduce.sum(x); }), contains("Mismatch"));
  CHECK(sum_ramp(allreduce, rank_in(), 999) == ramp_sum(size_of(), 999));
  CHECK(allreduce.stats().packets.truncated + allreduce.stats().packets.foreign == 0);
  allreduce.close();
}

TEST_CASE("A Deadline works over MPI, and over UDP with and without offload") {
  check_deadline(MpiTransport{MPI_COMM_WORLD, {.timeout = patience}});
  check_deadline(UdpTransport{MPI_COMM_WORLD, {.timeout = patience, .datagram_bytes = 1400}});
  check_deadline(UdpTransport{MPI_COMM_WORLD, {.timeout = patience, .offload = false}});
}

TEST_CASE("SemiAsync and Gossip lose nothing over MPI, with messages beyond the credits") {
  constexpr std::size_t count = 1'200'000;
  const MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  Allreduce allreduce{Uncompressed{}, SemiAsync{.quorum = 1, .decay = 1}, transport};
  const std::vector<float> input = ramp(rank_in(), count);
  std::vector<float> x;
  std::vector<float> total(count);
  const auto apply = [&](const Outcome& /*outcome*/ = {}) {
    for (std::size_t i = 0; i < count; i += 997) total[i] += x[i] / 4;
  };
  for (int call = 0; call < 4; ++call) {
    for (apply(allreduce.sum(x = input)); allreduce.catch_up(x);) apply();
  }
  allreduce.flush(x, apply);
  allreduce.close();

  Allreduce gossip{Uncompressed{}, Gossip{}, transport};
  x = input;
  for (int call = 0; call <= 2 * rank_in(); ++call) gossip.mean(x);
  gossip.flush(x);
  gossip.close();
  const std::vector<float> exact = ramp_sum(size_of(), count);
  for (std::size_t i = 0; i < count; i += 997) {
    REQUIRE(total[i] == exact[i]);
    REQUIRE(std::abs(x[i] * static_cast<float>(size_of()) - exact[i]) < 0.05);
  }
}

TEST_CASE("A collective that was flushed leaves no communicator behind, even without close") {
  const Duplicates duplicates{MPI_COMM_WORLD};
  const auto transport = [] { return MpiTransport{MPI_COMM_WORLD, {.timeout = patience}}; };
  std::vector<float> x;
  const auto use_deadline = [&](const auto& through) {
    Allreduce allreduce{Uncompressed{}, Deadline{}, through};
    CHECK(sum_ramp(allreduce, rank_in(), 20'000) == ramp_sum(size_of(), 20'000));
    allreduce.flush();
  };
  for (const bool takes_buffer : {false, true, false, true}) {
    {
      Allreduce allreduce{Uncompressed{}, SemiAsync{.quorum = 1}, transport()};
      for (int call = 0; call < 3; ++call) {
        for (allreduce.sum(x = ramp(rank_in(), 20'000)); allreduce.catch_up(x);) {
        }
      }
      takes_buffer ? allreduce.flush(x, [](const Outcome& /*outcome*/) {}) : allreduce.flush();
      while (allreduce.catch_up(x)) {
      }
      REQUIRE(duplicates.alive() == 1);
    }
    REQUIRE(duplicates.alive() == 0);
    {
      Allreduce gossip{Uncompressed{}, Gossip{}, transport()};
      for (int call = 0; call <= rank_in(); ++call) gossip.mean(x);
      takes_buffer ? static_cast<void>(gossip.flush(x)) : gossip.flush();
    }
    REQUIRE(duplicates.alive() == 0);
    use_deadline(transport());
    use_deadline(UdpTransport{MPI_COMM_WORLD, {.timeout = patience}});
    REQUIRE(duplicates.alive() == 0);
  }
}

TEST_CASE("A transport serves any number of ports in turn, but never two with one tag") {
  MpiTransport transport{MPI_COMM_SELF};
  Stats stats;
  const auto open_and_close = [&] {
    for (int port = 0; port < 40'000; ++port) transport.open_port(stats, false)->close();
  };
  CHECK(thrown_by(open_and_close).empty());
  const auto kept = transport.open_port(stats, false);
  CHECK_THAT(thrown_by(open_and_close), contains("still in use"));
  kept->close();
}

TEST_CASE("UDP's settings are checked on every rank") {
  const auto refusal = [](const UdpOptions& options) {
    return thrown_by([&] { UdpTransport{MPI_COMM_WORLD, options}; });
  };
  CHECK_THAT(refusal({.interface = rank_in() == 0 ? "absent0" : "lo"}),
             contains("InvalidArgument: rank 0") && contains("absent0") && contains("lo"));
  CHECK_THAT(refusal({.datagram_bytes = 100}), contains("datagram_bytes is 100"));
}

TEST_CASE("A UDP port is on loopback, and counts and drops what is not its own") {
  auto socket = std::make_unique<detail::UdpSocket>("lo");
  const sockaddr_in address = socket->address();
  CHECK(ntohl(address.sin_addr.s_addr) == INADDR_LOOPBACK);
  Stats stats;
  detail::UdpPort port{std::move(socket),
                       {{address, 77, 1400}},
                       0,
                       true,
                       MpiTransport{MPI_COMM_SELF}.open_port(stats, false),
                       stats};
  const detail::UdpSocket stranger{"lo"};
  const auto stray = [&](detail::UdpLabel label, std::size_t bytes) {
    sendto(stranger.file(), &label, bytes, 0, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
  };
  stray({77, 0}, 3);
  stray({78, 0}, 8);
  stray({77, 9}, 8);
  stray({77, 0}, 8);
  const std::vector<std::byte> own(100, std::byte{5});
  REQUIRE(port.send(0, own, {}));
  const auto packet = port.receive(port.now() + 60);
  CHECK((packet && std::ranges::equal(packet->bytes, own)));
  CHECK(stats.packets.truncated == 1);
  CHECK(stats.packets.foreign == 3);
  port.close();
}

}  // namespace
}  // namespace qcomm::test
