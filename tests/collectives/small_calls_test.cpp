// Calls whose values travel with the agreement.

#include <cstddef>
#include <limits>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {
namespace {

struct BothWays {
  std::vector<double> long_way;
  std::vector<double> short_way;
};

/// Parts of uneven length, one of them empty.
int uneven(int part, int of, int length) {
  return (part + of) % 4 == 1 ? 0 : length + (part + 2 * of) % 3;
}

/// A collective's first call takes the long way unless it is tiny. Loading the earlier state lets a
/// second call repeat it, with the same random numbers.
BothWays call_both_ways(Kind kind, const std::string& stack, Type type, int length,
                        const ThreadTransport& transport) {
  const int rank = transport.rank();
  Settings settings{.operation = length % 2 == 0 ? Operation::sum : Operation::mean, .root = 1};
  int sent = 0;
  int received = 0;
  for (int part = 0; part < transport.size(); ++part) {
    sent += settings.counts.emplace_back(uneven(part, kind == Kind::all_to_all ? rank : 0, length));
    received += settings.receive_counts.emplace_back(uneven(rank, part, length));
  }
  const int own = uneven(rank, 0, length);
  if (kind == Kind::allreduce || kind == Kind::broadcast) sent = received = length;
  if (kind == Kind::reduce_scatter) received = own;
  if (kind == Kind::all_gather) received = std::exchange(sent, own);

  const auto layout = [type](int count) {
    return Layout{.tensors = {{static_cast<std::size_t>(count)}}, .type = type};
  };
  std::vector<double> values =
      gaussian_values(static_cast<std::size_t>(sent), static_cast<std::uint64_t>(rank));
  if (sent > 200 && rank == 1) values[200] = std::numeric_limits<double>::infinity();
  const auto collective = make_collective(kind, stack, transport);
  const Saved start = collective->save();
  const auto call = [&] {
    collective->load(start);
    Argument input{layout(sent), values};
    Argument output{
        layout(received),
        kind == Kind::broadcast ? values : std::vector<double>(static_cast<std::size_t>(received))};
    collective->call(settings, input, output);
    return output.values();
  };
  return {call(), call()};
}

}  // namespace

TEST_CASE("A small call gives the bits of the long way") {
  const auto kind = GENERATE(Kind::allreduce, Kind::reduce_scatter, Kind::all_gather,
                             Kind::broadcast, Kind::all_to_all);
  const std::string stack =
      GENERATE("none/ring", "fp16/tree", "block(4)", "block(8)/hierarchical(2)", "qsgd(16)/tree(0)",
               "signs/tree", "adaptive(group=256)/ring");
  for (const int ranks : {2, 3, 6, 19}) {
    for (const int length : {2, 7, 300, 1501}) {
      if (ranks == 19 && length > 7) continue;
      CAPTURE(kind, stack, ranks, length);
      const Type type = length == 300 ? Type::float64 : Type::float32;
      const auto body = [&](const ThreadTransport& transport) {
        return call_both_ways(kind, stack, type, length, transport);
      };
      for (const BothWays& ways : by_rank(ranks, body))
        REQUIRE(same_bits(ways.short_way, ways.long_way));
    }
  }
}

TEST_CASE("Calls of different lengths are refused, whichever way each would take") {
  const std::vector<std::size_t> lengths{1, 3, 200, 3000, 100000};
  const auto wrong = by_rank(3, [&](const ThreadTransport& transport) {
    const int rank = transport.rank();
    qcomm::AnyAllreduce allreduce{"none", transport};
    std::string found;
    for (const std::size_t usual : lengths) {
      for (const std::size_t odd : lengths) {
        if (sum_ramp(allreduce, rank, usual) != ramp_sum(3, usual)) found += "a sum; ";
        if (odd == usual) continue;
        const std::vector<float> before = ramp(rank, rank == 1 ? odd : usual);
        std::vector<float> values = before;
        const std::string error = thrown_by([&] { allreduce.sum(values); });
        if (!error.starts_with("Mismatch") || values != before) found += "a refusal: " + error;
      }
    }
    return found;
  });
  for (const std::string& found : wrong) CHECK(found.empty());
}

TEST_CASE("Ranks that prefer different sizes of message exchange uneven parts") {
  std::vector<ThreadTransport> group = ThreadTransport::group(3, {.timeout = patience});
  struct Choosy : ThreadTransport {
    [[nodiscard]] std::size_t message_bytes(bool /*on_device*/) const {
      return rank() == 2 ? 512 : 0;
    }
  };
  const auto results = by_rank(3, [&](const ThreadTransport& threads) {
    const int rank = threads.rank();
    AllToAll all_to_all{Uncompressed{}, Choosy{group[static_cast<std::size_t>(rank)]}};
    const std::vector<int> counts =
        rank == 2 ? std::vector{100, 100, 900} : std::vector{2000, 2000, 100};
    const std::vector<float> input(rank == 2 ? 1100 : 4100, static_cast<float>(rank));
    std::vector<float> output(input.size());
    for (int call = 0; call < 2; ++call) all_to_all.exchange(input, counts, output, counts);
    std::vector<float> expected;
    for (const int count : counts) {
      const float next = expected.empty() ? 0 : expected.back() + 1;
      expected.resize(expected.size() + static_cast<std::size_t>(count), next);
    }
    return int{output == expected};
  });
  CHECK(results == std::vector{1, 1, 1});
}

}  // namespace qcomm::test
