// Neither memory nor traffic grows with the steps of a run, or past the plain size with the ranks.

#include <algorithm>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("The copies of started calls stay near the bytes in flight, in any order of the calls") {
  constexpr std::size_t large = 1 << 18;
  const bool reaps_early = GENERATE(false, true);
  const auto peaks = by_rank(2, [&](const ThreadTransport& transport) {
    qcomm::AnyAllreduce allreduce{"none", transport};
    Buffers<float> tensors(21, std::vector<float>(1000));
    tensors[0].resize(large);
    std::vector<std::size_t> held;
    for (std::size_t step = 0; step < 21; ++step) {
      std::vector<qcomm::Request> requests;
      for (std::size_t t = 0; t < tensors.size(); ++t) {
        requests.push_back(allreduce.start_mean(tensors[(t + 8 * step) % tensors.size()]));
        if (!reaps_early || t % 3 != step % 3) continue;
        requests.front().wait();
        requests.erase(requests.begin());
      }
      for (qcomm::Request& request : requests) request.wait();
      held.push_back(allreduce.stats().scratch_bytes);
    }
    return std::ranges::max(held) - held.front();
  });
  CHECK(std::ranges::max(peaks) < large * sizeof(float) / 4);
}

TEST_CASE("On many ranks the busiest still sends well under the plain size") {
  constexpr std::size_t count = 1 << 16;
  constexpr int ranks = 64;
  const auto inputs = gaussian<float>(ranks, count);
  const auto stats_of = [&](const std::string& stack) {
    return by_rank(ranks, [&](const ThreadTransport& transport) {
      qcomm::AnyAllreduce allreduce{stack, transport};
      std::vector<float> values = inputs[static_cast<std::size_t>(transport.rank())];
      allreduce.mean(values);
      return allreduce.stats();
    });
  };
  const std::vector<Stats> plain = stats_of("none");
  for (const char* stack :
       {"topk(0.01)", "ef+topk(0.01)", "bounded(0.01)", "sparseqsgd", "frequency"}) {
    CAPTURE(stack);
    const std::vector<Stats> all = stats_of(stack);
    CHECK(std::ranges::max(all, {}, &Stats::wire_bytes).wire_bytes < plain[0].wire_bytes / 2);
    CHECK(std::ranges::max(all, {}, &Stats::scratch_bytes).scratch_bytes <
          (8U << 20) + 3 * count * sizeof(float));
    CHECK(std::ranges::equal(all, plain, {}, &Stats::raw_bytes, &Stats::raw_bytes));
  }
  CHECK(plain[0].raw_bytes == 2 * (count - count / ranks) * sizeof(float));
}

}  // namespace
}  // namespace qcomm::test
