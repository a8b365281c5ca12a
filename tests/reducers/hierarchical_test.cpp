#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <set>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

/// Says that ranks lie on the given hosts, and counts the bytes for each peer.
struct OnHosts : ThreadTransport {
  [[nodiscard]] std::span<const int> hosts() const { return labels; }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    for (const Send& send : sent == nullptr ? sends.first(0) : sends)
      (*sent)[static_cast<std::size_t>(send.peer)] += send.bytes.size();
    ThreadTransport::post(sends, receives);
  }

  std::vector<int> labels;
  std::vector<std::size_t>* sent;
};

struct Seen {
  Buffers<float> results;
  std::vector<std::size_t> sent;
};

/// A sum and a mean of ramps.
template <class C, class R>
std::vector<Seen> run_on(const std::vector<int>& hosts, const C& compressor, const R& reducer,
                         std::size_t count) {
  return by_rank(static_cast<int>(hosts.size()),
                 [&](const ThreadTransport& transport) {
                   Seen seen{Buffers<float>(2, ramp(transport.rank(), count)),
                             std::vector<std::size_t>(hosts.size())};
                   Allreduce allreduce{compressor, reducer, OnHosts{transport, hosts, &seen.sent}};
                   allreduce.sum(seen.results[0]);
                   allreduce.mean(seen.results[1]);
                   return seen;
                 },
                 {.timeout = patience, .message_bytes = 600});
}

bool is_within(const std::vector<Seen>& all, double tolerance) {
  const auto ranks = static_cast<int>(all.size());
  const std::vector<float> exact = ramp_sum(ranks, all[0].results[0].size());
  const auto close = [&](double scale) {
    return [=](double a, double b) { return std::abs(a * scale - b) <= tolerance; };
  };
  return std::ranges::all_of(all,
                             [&](const Seen& seen) { return seen.results == all[0].results; }) &&
         std::ranges::equal(all[0].results[0], exact, close(1)) &&
         std::ranges::equal(all[0].results[1], exact, close(ranks));
}

TEST_CASE("Hosts of any sizes, in any order, get the right sum and mean") {
  using Hosts = std::vector<int>;
  const Hosts hosts = GENERATE(Hosts{0}, Hosts{4, 4, 4}, Hosts{0, 1, 2}, Hosts{7, 3, 7, 3, 7, 7, 9},
                               Hosts{0, 0, 0, 1, 1, 1});
  const std::size_t count = GENERATE(0U, 1U, 5000U);
  CAPTURE(hosts, count);
  const Hierarchical exact_within{.within = Uncompressed{}};
  CHECK(is_within(run_on(hosts, Uncompressed{}, Hierarchical{}, count), 0.01));
  CHECK(is_within(run_on(hosts, Uncompressed{}, exact_within, count), 0.01));
  CHECK(is_within(run_on(hosts, GlobalQsgd{.bits = 16}, exact_within, count), 6));
}

TEST_CASE("Each level has its compressor, and only a group's sum leaves its host") {
  constexpr std::size_t count = 16384;
  const std::vector<int> hosts{0, 0, 1, 1};
  const auto all =
      run_on(hosts, GlobalQsgd{.bits = 8}, Hierarchical{.within = Uncompressed{}}, count);
  const auto a_call = [&](std::size_t peer) {
    return static_cast<double>(all[0].sent[peer]) / 2 / count;
  };
  CHECK_THAT(a_call(1), WithinAbs(4 * 0.5 + 1 * 0.5, 0.03));  // Floats up, and codes down.
  CHECK_THAT(a_call(2), WithinAbs(0.25 + 0.25, 0.03));
  CHECK_THAT(a_call(3), WithinAbs(0, 0.03));
}

TEST_CASE("Error feedback keeps the errors of both levels, with groups of different sizes") {
  constexpr int calls = 50;
  const BlockQuantizer coarse{.bits = 4, .rounding = Rounding::nearest};
  const auto inputs = gaussian<float>(5, 700);
  const auto errors = by_rank(5, [&](const ThreadTransport& transport) {
    Allreduce allreduce{ErrorFeedback{coarse}, Hierarchical{.group_size = 3, .within = coarse},
                        transport};
    std::vector<double> error(700);
    for (int call = 0; call < calls; ++call) {
      std::vector<float> values = inputs[static_cast<std::size_t>(transport.rank())];
      allreduce.mean(values);
      for (std::size_t i = 0; i < error.size(); ++i) {
        error[i] += values[i];
        for (const auto& input : inputs) error[i] -= input[i] / 5;
      }
    }
    return std::ranges::max(error, {}, [](double x) { return std::abs(x); });
  });
  CHECK(std::abs(errors[0]) < 0.6);  // That of about one call, after 50.
}

TEST_CASE("A mean over groups of different sizes does not overflow") {
  const auto results = by_rank(4, [](const ThreadTransport& transport) {
    std::vector<float> values(1000, 3e38F);
    Allreduce{Uncompressed{}, Hierarchical{.within = Uncompressed{}},
              OnHosts{transport, {0, 0, 0, 1}, nullptr}}
        .mean(values);
    return values;
  });
  CHECK(std::ranges::all_of(results[0], [](float x) { return std::abs(x / 3e38F - 1) < 1e-6; }));
}

TEST_CASE("256 ranks in groups of 16 have 30 peers each") {
  const auto schedule = Hierarchical{.group_size = 16}.place(256, {});
  std::vector<std::set<int>> peers(256);
  for (int shard = 0; shard < 256; ++shard) {
    for (int rank = 0; rank < 256; ++rank) {
      const int parent = schedule.parent({shard, 256, 256}, rank);
      if (parent == rank) continue;
      peers[static_cast<std::size_t>(rank)].insert(parent);
      peers[static_cast<std::size_t>(parent)].insert(rank);
    }
  }
  CHECK(std::ranges::all_of(peers, [](const std::set<int>& own) { return own.size() == 30; }));
  CHECK_THROWS_WITH(Hierarchical{}.place(4, {}), contains("give group_size"));
}

}  // namespace
}  // namespace qcomm::test
