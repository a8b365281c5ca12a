// A rank that gives up tells its peers. Each of them would otherwise throw `Timeout`.

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/transports/udp.hpp>
#include <string>

#include "collectives/fixtures.hpp"
#include "mpi/world.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

constexpr int failing = 0;

/// Rank `failing` abandons the transport, while the others are in `wait`.
template <class Wait>
void check_woken(MpiTransport& transport, const Wait& wait) {
  if (rank_in() == failing) {
    transport.abandon();
  } else {
    CHECK_THAT(thrown_by(wait),
               contains("TransportError") && contains("rank 0") && contains("has failed"));
    transport.abandon();
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// MPI may use these for as long as it runs.
std::array<std::byte, 1 << 20> bytes;
std::array<std::uint32_t, 4> words;

TEST_CASE("A wait for a rank that has abandoned its transport ends at once") {
  const bool sends = GENERATE(false, true);
  const bool is_patient = GENERATE(false, true);
  MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  check_woken(transport, [&] {
    if (sends) transport.post(std::array{Send{failing, bytes}}, {});
    if (!sends) transport.post({}, std::array{Receive{failing, bytes}});
    is_patient ? static_cast<void>(transport.wait_while([] { return true; })) : transport.wait();
  });
}

TEST_CASE("So does MPI's own allreduce") {
  if (size_of() != 2) return;  // With more, the error may name a rank that failed in consequence.
  MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  check_woken(transport, [&] {
    transport.post_sum(words);
    transport.wait();
  });
}

TEST_CASE("A port delivers what a rank sent before it gave up, and then throws") {
  const bool may_lose = GENERATE(false, true);
  UdpTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  Stats stats;
  const auto port = transport.open_port(stats, may_lose);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == failing) {
    for (int peer = 1; peer < size_of(); ++peer)
      port->send_surely(peer, std::array{std::byte{}}, {});
    transport.abandon();
  } else {
    int packets = 0;
    const std::string error = thrown_by([&] {
      for (const double end = port->now() + 60; port->now() < end;) {
        if (port->receive(end)) ++packets;
      }
    });
    CHECK_THAT(error, contains("TransportError") && contains("rank 0 has failed"));
    CHECK(packets == 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE("Ranks that do not need the one that has failed go on") {
  MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  if (rank_in() == failing) transport.abandon();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == failing) return;
  const int others = size_of() - 1;
  const std::array out{static_cast<std::byte>(rank_in() % others + 1)};
  std::array in{std::byte{}};
  transport.post(std::array{Send{rank_in() % others + 1, out}},
                 std::array{Receive{(rank_in() + others - 2) % others + 1, in}});
  transport.wait();
  CHECK(static_cast<int>(in[0]) == rank_in());
  transport.abandon();
}

}  // namespace
}  // namespace qcomm::test
