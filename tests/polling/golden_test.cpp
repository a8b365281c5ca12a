// The bits of the reducers that poll, as the first release gave them. Ranks are early or late by
// far more than a message takes, so that the results do not depend on how packets are scheduled.

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/simulation.hpp>
#include <span>
#include <vector>

#include "support/absorb.hpp"
#include "support/catch.hpp"
#include "support/kernels/shared.hpp"

namespace qcomm::test {
namespace {

using namespace std::chrono_literals;

constexpr int ranks = 4;

/// No arithmetic of this file rounds, but the exponents differ, so that the order of a sum shows.
std::vector<float> input_of(int rank, int call) {
  const Random random = Random{17}.fork(rank).fork(call);
  std::vector<float> values(3001);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = random.bits(i);
    const auto digits = static_cast<float>(static_cast<int>(bits >> 40) - (1 << 23));
    values[i] = std::ldexp(digits, -20 - static_cast<int>(bits % 8));
  }
  return values;
}

/// Of all ranks' results. `body(net, hash)` absorbs those of one.
template <class Body>
std::uint64_t checksum_of(const Body& body) {
  std::vector<std::uint64_t> hashes(ranks);
  testing::simulate(ranks, {}, [&](testing::SimulatedTransport& net) {
    body(net, hashes[static_cast<std::size_t>(net.rank())]);
  });
  std::uint64_t all = 0;
  for (const std::uint64_t hash : hashes) all = all * 0x100000001b3U + hash;
  return all;
}

/// Six means. The last rank sleeps for `lateness` before each call after the first.
template <class C, class R>
std::uint64_t checksum_of_calls(const C& compressor, const R& reducer, double lateness = 0) {
  return checksum_of([&](testing::SimulatedTransport& net, std::uint64_t& hash) {
    Allreduce allreduce{compressor, reducer, net};
    for (int call = 0; call < 6; ++call) {
      net.sleep(call != 0 && net.rank() == ranks - 1 ? lateness : 0);
      std::vector<float> x = input_of(net.rank(), call);
      allreduce.mean(x);
      absorb(hash, std::as_bytes(std::span{x}));
    }
    allreduce.close();
  });
}

const ErrorFeedback compressed{BlockQuantizer{.bits = 4, .seed = 11}};

TEST_CASE("Deadline gives the bits of the release") {
  CHECK(checksum_of_calls(Uncompressed{}, Deadline{.limit = 1s}) == 0x476f3b63ad930d38U);
  CHECK(checksum_of_calls(compressed, Deadline{.limit = 1s}) == 0x98c61abc1ea8a768U);
  CHECK(checksum_of_calls(compressed, Deadline{.limit = 1s, .group_size = 2}) ==
        0xf38cda48dec963e8U);
  CHECK(checksum_of_calls(compressed, Deadline{.limit = 1s, .strict = true}, 20) ==
        0x4dda3ad0a9ea2d0cU);
}

TEST_CASE("SemiAsync gives the bits of the release") {
  CHECK(checksum_of_calls(Uncompressed{}, SemiAsync{.quorum = ranks}) == 0x49ab15a099e00a50U);
  CHECK(checksum_of_calls(compressed, SemiAsync{.quorum = ranks}) == 0x0ad3e2b71a7dede0U);
  CHECK(checksum_of_calls(compressed, SemiAsync{.quorum = ranks - 1, .staleness = 2}, 5) ==
        0xf34691c452242fd0U);
}

template <class C>
std::uint64_t checksum_of_gossip(const C& compressor, Graph graph) {
  return checksum_of([&](testing::SimulatedTransport& net, std::uint64_t& hash) {
    Allreduce allreduce{compressor, Gossip{graph, 5}, net};
    std::vector<float> x = input_of(net.rank(), 0);
    for (int call = 0; call < 6; ++call) {
      allreduce.mean(x);
      absorb(hash, std::as_bytes(std::span{x}));
      net.sleep(call == 0 ? 1 + net.rank() : ranks);  // The ranks take turns.
    }
    allreduce.flush(x);
    absorb(hash, std::as_bytes(std::span{x}));
    allreduce.close();
  });
}

TEST_CASE("Gossip gives the bits of the release") {
  CHECK(checksum_of_gossip(Uncompressed{}, Graph::ring) == 0x94621d3796196c4cU);
  CHECK(checksum_of_gossip(compressed, Graph::exponential) == 0x1490877e432bf178U);
  CHECK(checksum_of_gossip(compressed, Graph::random) == 0xa9c5f01030f462bfU);
}

TEST_CASE("Adaptors and TopK give the bits of the release under the reducers that poll") {
  const Hadamard rotated{BlockQuantizer{.bits = 4}, 64, 3};
  const ErrorFeedback sparse{TopK{.fraction = 0.2}};
  CHECK(checksum_of_calls(ErrorFeedback{rotated}, Deadline{.limit = 1s}) == 0xcaf0508552854150U);
  CHECK(checksum_of_calls(rotated, Deadline{.limit = 1s, .strict = true}, 20) ==
        0xe72731ba7a0beee9U);
  CHECK(checksum_of_calls(rotated, SemiAsync{.quorum = ranks - 1, .staleness = 2}, 5) ==
        0x95e013237c108950U);
  CHECK(checksum_of_calls(sparse, SemiAsync{.quorum = ranks - 1, .staleness = 2}, 5) ==
        0x5cd4dfcdcf80db28U);
  CHECK(checksum_of_gossip(rotated, Graph::ring) == 0xf51993be69f993f8U);
  CHECK(checksum_of_gossip(sparse, Graph::exponential) == 0xb6bad52036f8c53aU);
}

}  // namespace
}  // namespace qcomm::test
