// A collective from construction to close or failure, and what it reports on the way.

#include <Kokkos_Core.hpp>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <latch>
#include <qcomm/qcomm.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"
#include "transports/counting.hpp"

namespace qcomm::test {
namespace {

std::string construction_error(const Stack& stack, int ranks = 2) {
  return thrown_by([&] { const AnyAllreduce allreduce{stack, ThreadTransport::group(ranks)[0]}; });
}

void check_setting_refused(const AnyCompressor& compressor, const std::string& words) {
  for (const int ranks : {1, 2}) {
    CHECK_THAT(construction_error({compressor}, ranks),
               contains("InvalidArgument") && contains(words));
  }
}

struct Account {
  Stats stats;
  Traffic traffic;
};

std::vector<Account> account_for_two_calls(const Stack& stack, int ranks, std::size_t count) {
  return by_rank(ranks, [&](const ThreadTransport& threads) {
    Traffic traffic;
    AnyAllreduce allreduce{stack, CountingTransport<ThreadTransport>{threads, &traffic}};
    sum_ramp(allreduce, threads.rank(), count);
    allreduce.flush();
    thrown_by([&] { sum_ramp(allreduce, 0, static_cast<std::size_t>(threads.rank())); });
    sum_ramp(allreduce, threads.rank(), count);
    return Account{allreduce.stats(), traffic};
  });
}

/// Fails in the middle of a call, as when a link breaks.
struct BreakingTransport : CountingTransport<ThreadTransport> {
  void wait() {
    if (traffic->batches > 5) throw TransportError("the cable is cut");
    inner.wait();
  }
};

}  // namespace

TEST_CASE("Invalid settings are refused at construction, with the value and the range") {
  for (const int bits : {-8, 0, 1, 3, 9, 32}) {
    const std::string value = "bits is " + std::to_string(bits);
    check_setting_refused(BlockQuantizer{.bits = bits}, value + "; use 2, 4 or 8");
    check_setting_refused(GlobalQsgd{.bits = bits}, value + "; use 4, 8 or 16");
  }
  check_setting_refused(BlockQuantizer{.rounding = static_cast<Rounding>(3)},
                        "rounding is 3; use subtractive, stochastic or nearest");
  check_setting_refused(GlobalQsgd{.dithering = static_cast<Dithering>(2)},
                        "dithering is 2; use linear or exponential");
  check_setting_refused(GlobalQsgd{.norm = static_cast<Norm>(-1)}, "norm is -1; use max or l2");
}

TEST_CASE("Settings that do not suit the ranks or the reducer are refused at construction") {
  const GlobalQsgd exponential{.bits = 4, .dithering = Dithering::exponential};
  CHECK(construction_error({GlobalQsgd{.bits = 8}}, 127).empty());
  CHECK_THAT(construction_error({GlobalQsgd{.bits = 8}}, 130),
             contains("InvalidArgument") && contains("130 ranks needs 9 bits, not 8"));
  CHECK(construction_error({exponential, Tree{}}, 16).empty());
  CHECK_THAT(construction_error({exponential, Ring{}}, 16),
             contains("15 additions deep") && contains("a shallower reducer"));
}

TEST_CASE("wire_bytes is what the transport was given, refused calls included") {
  for (const Stack& stack : with_all_reducers(typical_compressors())) {
    CAPTURE(stack.describe());
    for (const Account& account : account_for_two_calls(stack, 3, 20001)) {
      CHECK(account.stats.wire_bytes == account.traffic.sent_bytes);
      CHECK(account.stats.calls == 2);
      CHECK(account.stats.codec_seconds > 0);
      CHECK(account.stats.wait_seconds > 0);
    }
  }
}

TEST_CASE("raw_bytes is what a ring sends uncompressed, and wire_bytes follows the bits") {
  constexpr std::size_t count = std::size_t{1} << 18;
  constexpr std::size_t raw = 2 * (2 * count * sizeof(float) * 3 / 4);  // Two calls on four ranks.
  const auto check = [](const AnyCompressor& compressor, double bits_per_value) {
    for (const Account& account : account_for_two_calls({compressor, Ring{}}, 4, count)) {
      CHECK(account.stats.raw_bytes == std::size_t{raw});
      CHECK_THAT(32.0 * static_cast<double>(account.stats.wire_bytes) / raw,
                 WithinAbs(bits_per_value, 0.05));
    }
  };
  check(Uncompressed{}, 32);
  check(Fp16{}, 16);
  check(GlobalQsgd{.bits = 8}, 8);
  check(BlockQuantizer{.bits = 4}, 4 + 32.0 / 128);
}

TEST_CASE("With one rank nothing is sent and nothing changes") {
  for (const AnyCompressor& compressor : typical_compressors()) {
    AnyAllreduce allreduce{Stack{compressor}, ThreadTransport::group(1)[0]};
    const std::vector<float> input = gaussian<float>(1, 300)[0];
    std::vector<float> values = input;
    CHECK(allreduce.sum(values).contributors == 1);
    allreduce.mean(values);
    CHECK(same_bits(values, input));
    CHECK(allreduce.stats().wire_bytes == 0);
  }
}

TEST_CASE("describe names the stack, the backend and the instruction set") {
  const AnyAllreduce allreduce{Stack{BlockQuantizer{.bits = 4, .seed = 9}, Ring{}},
                               ThreadTransport::group(3)[0]};
  const std::string words = allreduce.describe();
  CHECK_THAT(words, contains("BlockQuantizer(bits=4, rounding=subtractive, seed=9) | Ring | "
                             "ThreadTransport(ranks=3)"));
  CHECK_THAT(words, contains(Kokkos::DefaultHostExecutionSpace::name()));
  CHECK_THAT(words, contains(std::string{detail::name(detail::active_isa().load())}));
}

TEST_CASE("flush returns only once every rank has called it") {
  constexpr int ranks = 20;
  std::atomic<int> arrived = 0;
  for (const int seen : by_rank(ranks, [&](const ThreadTransport& transport) {
         AnyAllreduce allreduce{Stack{}, transport};
         if (transport.rank() == 13) std::this_thread::sleep_for(std::chrono::milliseconds{30});
         ++arrived;
         allreduce.flush();
         return arrived.load();
       })) {
    CHECK(seen == ranks);
  }
}

TEST_CASE("close frees the scratch memory, may be repeated, and ends all calls") {
  struct Seen {
    Stats open;
    Stats closed;
    std::string sum;
    std::string flush;
  };
  for (const Seen& seen : by_rank(2, [](const ThreadTransport& transport) {
         AnyAllreduce allreduce{Stack{}, transport};
         sum_ramp(allreduce, transport.rank(), 1000);
         const Stats open = allreduce.stats();
         allreduce.close();
         if (transport.rank() == 0) allreduce.close();
         return Seen{open, allreduce.stats(), thrown_by([&] { sum_ramp(allreduce, 0, 1); }),
                     thrown_by([&] { allreduce.flush(); })};
       })) {
    CHECK(seen.open.scratch_bytes > 0);
    CHECK(seen.closed.scratch_bytes == 0);
    CHECK(seen.closed.calls == 1);
    CHECK_THAT(seen.sum, contains("Error") && contains("closed"));
    CHECK(seen.flush == seen.sum);
  }
}

TEST_CASE("A collective that is moved carries on where it was") {
  const auto results = by_rank(3, [](const ThreadTransport& transport) {
    using Collective = Allreduce<Uncompressed, Ring, ThreadTransport>;
    std::vector<Collective> homes;
    homes.push_back({{}, {}, transport});
    sum_ramp(homes[0], transport.rank(), 5000);
    if (transport.rank() != 0) {  // Rank 0 stays put, so it would notice a lost call number.
      Collective moved{std::move(homes[0])};
      homes = std::vector<Collective>{};
      homes.push_back({{}, {}, ThreadTransport::group(1)[0]});
      homes[0] = std::move(moved);
    }
    const std::vector<float> sum = sum_ramp(homes[0], transport.rank(), 5000);
    return std::pair{sum, homes[0].stats().calls};
  });
  for (const auto& [sum, calls] : results) {
    CHECK(same_bits(sum, ramp_sum(3, 5000)));
    CHECK(calls == 2);
  }
}

TEST_CASE("A silent rank is named in a timeout, and the collective then refuses calls") {
  const auto group = ThreadTransport::group(2, {.timeout = std::chrono::milliseconds{10}});
  AnyAllreduce allreduce{Stack{}, group[0]};
  std::vector<float> values = ramp(0, 100);
  CHECK_THAT(thrown_by([&] { allreduce.sum(values); }),
             contains("Timeout") && contains("for rank 1"));
  CHECK_THAT(thrown_by([&] { allreduce.sum(values); }),
             contains("TransportError") && contains("failed earlier") && contains("for rank 1"));
  CHECK_THROWS_AS(allreduce.flush(), TransportError);
  CHECK(same_bits(values, ramp(0, 100)));
  CHECK(allreduce.stats().calls == 0);

  AnyAllreduce latecomer{Stack{}, group[1]};
  CHECK_THROWS_AS(latecomer.sum(values), TransportError);
}

TEST_CASE("A failure in the middle of a call reaches every rank without a timeout") {
  for (const AnyReducer& reducer : all_reducers()) {
    CAPTURE(reducer.describe());
    std::latch all_failed{4};  // Keeps rank 2 from telling the others merely by ending.
    const auto errors = by_rank(4, [&](const ThreadTransport& threads) {
      Traffic traffic;
      AnyAllreduce allreduce{Stack{.reducer = reducer},
                             threads.rank() == 2
                                 ? AnyTransport{BreakingTransport{{threads, &traffic}}}
                                 : AnyTransport{threads}};
      const auto call = [&] { sum_ramp(allreduce, threads.rank(), 500000); };
      const std::string first = thrown_by(call);
      all_failed.arrive_and_wait();
      return std::pair{first, thrown_by(call)};
    });
    CHECK(errors[2].first == "TransportError: the cable is cut");
    for (const auto& [first, second] : errors) {
      CHECK_THAT(first, contains("TransportError"));
      CHECK_THAT(second, contains("TransportError") && contains("failed earlier"));
    }
  }
}

}  // namespace qcomm::test
