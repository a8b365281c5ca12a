// ThreadTransport, and run_ranks, which starts a thread for each of its ranks.

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <limits>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/transports/thread.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

static_assert(Transport<ThreadTransport> && HostTransport<ThreadTransport>);

template <class T>
Send send_of(int peer, const T& value) {
  return {peer, std::as_bytes(std::span{&value, 1})};
}

template <class T>
Receive receive_of(int peer, T& value) {
  return {peer, std::as_writable_bytes(std::span{&value, 1})};
}

std::string wait_for_rank(ThreadTransport& transport, int peer, int& inbox) {
  transport.post({}, std::array{receive_of(peer, inbox)});
  return thrown_by([&] { transport.wait(); });
}

}  // namespace

TEST_CASE("Each of 64 ranks hears from every rank, itself included") {
  constexpr int ranks = 64;
  const auto heard = by_rank(ranks, [](ThreadTransport& transport) {
    std::vector<int> out(ranks);
    std::vector<int> in(ranks, -1);
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < transport.size(); ++peer) {
      const auto at = static_cast<std::size_t>(peer);
      out[at] = 100 * transport.rank() + peer;
      sends.push_back(send_of(peer, out[at]));
      receives.push_back(receive_of(peer, in[at]));
    }
    transport.post(sends, receives);
    transport.wait();
    return in;
  });
  for (std::size_t to = 0; to < ranks; ++to) {
    for (std::size_t from = 0; from < ranks; ++from) {
      REQUIRE(heard[to][from] == static_cast<int>(100 * from + to));
    }
  }
}

TEST_CASE("Messages match in the order posted, however the two sides batch them") {
  auto group = ThreadTransport::group(2, {.timeout = patience});
  const std::array out{1, 2, 3};
  std::array in{0, 0, 0};
  group[1].post({}, std::array{receive_of(0, in[0])});
  group[0].post(std::array{send_of(1, out[0]), Send{1, {}}, send_of(1, out[1])}, {});
  group[0].post(std::array{send_of(1, out[2])}, {});
  group[1].post({}, std::array{Receive{0, {}}, receive_of(0, in[1]), receive_of(0, in[2])});
  for (ThreadTransport& transport : group) {
    transport.wait();
    transport.wait();
  }
  CHECK(in == out);
}

TEST_CASE("A wait completes the oldest batch only") {
  auto group = ThreadTransport::group(2, {.timeout = std::chrono::milliseconds{10}});
  const int out = 5;
  std::array in{0, 0};
  group[0].post({}, std::array{receive_of(1, in[0])});
  group[0].post({}, std::array{receive_of(1, in[1])});
  group[1].post(std::array{send_of(0, out)}, {});
  group[0].wait();
  CHECK(in[0] == 5);
  CHECK_THROWS_AS(group[0].wait(), Timeout);
}

TEST_CASE("Unequal sizes are an error on both sides, and nothing is written") {
  auto group = ThreadTransport::group(2, {.timeout = patience});
  const double out = 1;
  std::array in{7.0F, 7.0F};
  group[0].post(std::array{send_of(1, out)}, {});
  group[1].post({}, std::array{receive_of(0, in[0])});
  CHECK_THAT(thrown_by([&] { group[0].wait(); }),
             contains("TransportError") && contains("8 bytes on rank 0 and 4 on rank 1"));
  CHECK_THAT(thrown_by([&] { group[1].wait(); }),
             contains("TransportError") && contains("4 bytes on rank 1 and 8 on rank 0"));
  CHECK(in == std::array{7.0F, 7.0F});
}

TEST_CASE("A timeout names the silent rank, and not one that answered") {
  auto group = ThreadTransport::group(4, {.timeout = std::chrono::milliseconds{10}});
  const int out = 1;
  std::array in{0, 0};
  group[1].post(std::array{send_of(0, out)}, {});
  group[0].post({}, std::array{receive_of(1, in[0]), receive_of(3, in[1])});
  CHECK_THAT(thrown_by([&] { group[0].wait(); }),
             contains("Timeout") && contains("0.01 s for rank 3"));
}

TEST_CASE("A rank has ended once the last copy of its transport is gone") {
  auto group = ThreadTransport::group(3, {.timeout = std::chrono::milliseconds{10}});
  std::vector<ThreadTransport> copy{group[2]};
  int inbox = 0;
  group.pop_back();
  CHECK_THAT(wait_for_rank(group[0], 2, inbox), contains("Timeout"));
  copy.clear();
  CHECK_THAT(wait_for_rank(group[1], 2, inbox),
             contains("TransportError") && contains("rank 2, which has failed or ended"));
}

TEST_CASE("A rank that ends wakes those that wait for it") {
  std::array inboxes{0, 0, 0};
  const auto errors = by_rank(3, [&](ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    return rank == 2 ? std::string{} : wait_for_rank(transport, 2, inboxes[rank]);
  });
  CHECK_THAT(errors[0], contains("rank 2, which has failed or ended"));
  CHECK_THAT(errors[1], contains("rank 2, which has failed or ended"));
}

TEST_CASE("A port delivers what a rank sent before it abandoned the group, and then throws") {
  auto group = ThreadTransport::group(2);
  Stats stats;
  const auto open = [&](std::size_t rank) { return group[rank].open_port(stats, false); };
  const auto outlasting = open(0);
  open(1).reset();
  const std::array ports{open(0), open(1)};
  ports[1]->send_surely(0, std::array{std::byte{}}, {});
  group[1].abandon();
  CHECK(ports[0]->receive(0));
  CHECK_THROWS_WITH(ports[0]->receive(0), contains("rank 1 has failed"));
  CHECK_THROWS_WITH(open(0)->receive(0), contains("rank 1 has failed"));
  CHECK_NOTHROW(outlasting->receive(0));  // Rank 1 was done with that one.
}

TEST_CASE("A rank that throws wakes those that wait at a port") {
  std::string error;
  const auto body = [&](ThreadTransport& transport) {
    Stats stats;
    const auto port = transport.open_port(stats, false);
    if (transport.rank() == 1) throw std::logic_error("the cause");
    error = thrown_by([&] {
      for (const double end = port->now() + 60; port->now() < end;) port->receive(end);
    });
  };
  CHECK_THROWS_WITH(testing::run_ranks(2, body), "the cause");
  CHECK_THAT(error, contains("TransportError") && contains("rank 1 has failed"));
}

TEST_CASE("ThreadTransport refuses what cannot work") {
  const auto with_timeout = [](double seconds) {
    const ThreadOptions options{.timeout = std::chrono::duration<double>{seconds}};
    return thrown_by([&] { static_cast<void>(ThreadTransport::group(2, options)); });
  };
  CHECK_THAT(thrown_by([] { static_cast<void>(ThreadTransport::group(0)); }),
             contains("InvalidArgument") && contains("ranks is 0; use 1 or more"));
  CHECK_THAT(with_timeout(-2), contains("InvalidArgument") && contains("-2 s; use more than 0"));
  CHECK_THAT(with_timeout(std::numeric_limits<double>::quiet_NaN()), contains("InvalidArgument"));

  auto group = ThreadTransport::group(2);
  CHECK_THAT(thrown_by([&] { group[0].post(std::array{Send{2, {}}}, {}); }),
             contains("peer is 2; use 0 to 1"));
  CHECK_THAT(thrown_by([&] { group[0].post({}, std::array{Receive{-1, {}}}); }),
             contains("peer is -1; use 0 to 1"));
  CHECK_THAT(thrown_by([&] { group[0].wait(); }), contains("nothing to wait for"));
  group[0].abandon();
  CHECK_THROWS_AS(group[0].post({}, {}), TransportError);
}

TEST_CASE("run_ranks joins every rank, and throws the cause and not its consequences") {
  std::array inboxes{0, 0, 0, 0};
  std::atomic<int> released = 0;
  const auto body = [&](ThreadTransport& transport) {
    if (transport.rank() == 2) throw std::logic_error("the cause");
    wait_for_rank(transport, 2, inboxes[static_cast<std::size_t>(transport.rank())]);
    ++released;
    throw std::runtime_error("a consequence");
  };
  CHECK_THROWS_WITH(testing::run_ranks(4, body, {.timeout = patience}), "the cause");
  CHECK(released == 3);
}

}  // namespace qcomm::test
