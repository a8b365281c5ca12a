// The pipeline under policies that are not built in, and that take every liberty of their concept.

#include <cstddef>
#include <qcomm/qcomm.hpp>
#include <string>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "reducers/binary_heaps.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"
#include "transports/mailbox.hpp"
#include "transports/one_batch.hpp"

namespace qcomm::test {
namespace {

static_assert(StreamTransport<EarliestTransport> && !HostTransport<EarliestTransport>);
static_assert(Transport<MailboxTransport> && !SummingTransport<MailboxTransport>);
static_assert(!Transport<OverThreads> && !Reducer<Uncompressed> && !Compressor<Ring>);

/// Whole, short and empty messages for a compressor that leaves out zeros.
std::vector<float> with_gaps(std::vector<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i % 1000 >= 600) values[i] = 0;
  }
  return values;
}

/// Checks exact sums of several lengths on one collective, for each reducer. `make` gets a
/// transport that asks for small messages.
template <class Make>
void check_sums(int ranks, const std::vector<std::size_t>& counts, const Make& make) {
  std::vector<AnyReducer> reducers = all_reducers();
  reducers.emplace_back(BinaryHeaps{});
  for (const AnyReducer& reducer : reducers) {
    const auto find_wrong_lengths = [&](const ThreadTransport& threads) {
      auto allreduce = make(reducer, threads);
      std::string wrong;
      for (const std::size_t count : counts) {
        std::vector<float> values = with_gaps(ramp(threads.rank(), count));
        allreduce.sum(values);
        if (values != with_gaps(ramp_sum(ranks, count))) wrong += std::to_string(count) + " ";
      }
      return wrong;
    };
    CAPTURE(ranks, reducer.describe());
    const ThreadOptions options{.timeout = patience, .message_bytes = 512};
    for (const std::string& wrong : by_rank(ranks, find_wrong_lengths, options))
      CHECK(wrong.empty());
  }
}

/// A fixed and a variable rate, both lossless.
template <class Make>
void check_both_rates(const Make& make) {
  for (const int ranks : {2, 3, 4, 7, 19}) {
    const std::vector<std::size_t> counts{0, 1, 130, 7001, 900};
    check_sums(ranks, counts, [&](const AnyReducer& reducer, const ThreadTransport& threads) {
      return make(Uncompressed{}, reducer, threads);
    });
    check_sums(ranks, counts, [&](const AnyReducer& reducer, const ThreadTransport& threads) {
      return make(Sparse{}, reducer, threads);
    });
  }
}

/// Whatever parents a test gives it. For more than ten values, it has a shard that all ranks own.
struct Broken {
  std::vector<int> parents;
  int short_shards = 1;

  [[nodiscard]] std::string describe() const { return "Broken"; }

  [[nodiscard]] int shards(int /*ranks*/, std::size_t count) const {
    return count > 10 ? 2 : short_shards;
  }

  [[nodiscard]] int parent(Shard shard, int rank) const {
    return shard.index == 0 ? parents.at(static_cast<std::size_t>(rank)) : rank;
  }
};

std::string refusal_of(const Broken& reducer) {
  return thrown_by([&] {
    const AnyAllreduce allreduce{Stack{.reducer = reducer}, ThreadTransport::group(4)[0]};
  });
}

}  // namespace

TEST_CASE("The pipeline runs on a stream transport with one batch at a time and no buffering") {
  check_both_rates([](auto compressor, const AnyReducer& reducer, const ThreadTransport& threads) {
    return Allreduce{compressor, reducer, EarliestTransport{threads}};
  });
}

TEST_CASE("The pipeline runs on a host transport that moves nothing until it is awaited") {
  check_both_rates([](auto compressor, const AnyReducer& reducer, const ThreadTransport& threads) {
    return AnyAllreduce{Stack{compressor, reducer}, LatestTransport{threads}};
  });
}

TEST_CASE("A user's transport needs only the required members, and is lent memory safely") {
  const int ranks = GENERATE(1, 2, 5);
  Mailboxes channel;
  check_sums(ranks, {0, 1, 300001}, [&](const AnyReducer& reducer, const ThreadTransport& threads) {
    return Allreduce{Uncompressed{}, reducer, MailboxTransport{channel, threads.rank(), ranks}};
  });
  CHECK(channel.unread() == 0);
}

TEST_CASE("A reducer whose parents are not one tree is refused at construction") {
  const auto parents = GENERATE(std::vector{1, 2, 3, 0},    // No owner.
                                std::vector{0, 0, 2, 2},    // Two owners.
                                std::vector{0, 0, 3, 2},    // A cycle beside the tree.
                                std::vector{0, 0, 0, 4},    // Past the last rank.
                                std::vector{0, -1, 0, 0});  // Before the first.
  CAPTURE(parents);
  CHECK_THAT(refusal_of({parents}),
             contains("InvalidArgument: Broken") && contains("one tree over ranks 0 to 3"));
}

TEST_CASE("A reducer without shards is refused at construction") {
  CHECK_THAT(refusal_of({.parents = {0, 0, 0, 0}, .short_shards = 0}),
             contains("InvalidArgument: Broken: shards is 0; use 1 or more"));
}

TEST_CASE("A reducer that is broken for some lengths refuses those calls only") {
  const auto results = by_rank(3, [](const ThreadTransport& threads) {
    AnyAllreduce allreduce{Stack{.reducer = Broken{{0, 0, 1}}}, threads};
    const std::string refusal = thrown_by([&] { sum_ramp(allreduce, threads.rank(), 11); });
    return std::pair{refusal, sum_ramp(allreduce, threads.rank(), 10)};
  });
  for (const auto& [refusal, next] : results) {
    CHECK_THAT(refusal, contains("InvalidArgument") && contains("shard 1"));
    CHECK(same_bits(next, ramp_sum(3, 10)));
  }
}

}  // namespace qcomm::test
