// Disagreement is an error, not a hang. Beyond 16 ranks the check takes a second round.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <functional>
#include <qcomm/qcomm.hpp>
#include <span>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Memory = std::vector<float>;
using Words = std::vector<std::string>;

struct Seen {
  std::string error;
  bool untouched = false;
  bool next_call_is_right = false;
};

/// One rank's part, given whether it is the odd one out.
using Part = std::function<Seen(const ThreadTransport&, bool odd)>;

/// Lets the first, a middle and the last rank be odd in turn. Every rank must throw the same error,
/// which names that rank and has all the `words`.
void check_refused(const Words& words, const Part& part) {
  for (const int ranks : {2, 3, 17, 40}) {
    for (const int odd : {0, ranks / 2, ranks - 1}) {
      CAPTURE(ranks, odd);
      const std::vector<Seen> all = by_rank(ranks, [&](const ThreadTransport& transport) {
        return part(transport, transport.rank() == odd);
      });
      const std::string& error = all[0].error;
      const std::string rank = "rank " + std::to_string(odd);
      REQUIRE_THAT(error, contains(rank + " called") || contains(rank + ":"));
      for (const std::string& word : words) REQUIRE_THAT(error, contains(word));
      for (const Seen& seen : all) {
        REQUIRE(seen.error == error);
        REQUIRE(seen.untouched);
        REQUIRE(seen.next_call_is_right);
      }
    }
  }
}

/// Makes a call that should be refused on `refusing`, and then a good one on `next`.
template <class Collective, class Function>
Seen attempt(Collective& refusing, Collective& next, const ThreadTransport& transport,
             const Function& call, std::size_t count = 300) {
  const Memory before = ramp(transport.rank(), count);
  Memory memory = before;
  return {thrown_by([&] { call(refusing, memory); }), memory == before,
          sum_ramp(next, transport.rank(), 200) == ramp_sum(transport.size(), 200)};
}

using Action = std::function<void(AnyAllreduce&, Memory&)>;

void check_calls(const Action& usual, const Action& other, const Words& words,
                 std::size_t count = 300) {
  check_refused(words, [&](const ThreadTransport& transport, bool odd) {
    AnyAllreduce allreduce{Stack{}, transport};
    return attempt(allreduce, allreduce, transport, odd ? other : usual, count);
  });
}

Action sum_with(const CallOptions& options = {}) {
  return [options](AnyAllreduce& allreduce, Memory& memory) { allreduce.sum(memory, options); };
}

Action sum_first(std::size_t count) {
  return [count](AnyAllreduce& allreduce, Memory& memory) {
    allreduce.sum(std::span{memory}.first(count));
  };
}

void check_stacks(const Stack& usual, const Stack& other, const std::string& usual_word,
                  const std::string& other_word) {
  check_refused({"Mismatch", usual_word, other_word},
                [&](const ThreadTransport& transport, bool odd) {
                  AnyAllreduce disputed{odd ? other : usual, transport};
                  AnyAllreduce agreed{Stack{}, transport};
                  return attempt(disputed, agreed, transport, sum_with());
                });
}

}  // namespace

TEST_CASE("Different lengths are refused") {
  check_calls(sum_first(409600), sum_first(409598), {"Mismatch", "409600", "409598"}, 409600);
  check_calls(sum_first(300), sum_first(0), {"Mismatch", " 300 float", " 0 float"});
}

TEST_CASE("Different element types are refused") {
  const Action sum_doubles = [](AnyAllreduce& allreduce, Memory& memory) {
    std::vector<double> doubles(memory.begin(), memory.end());
    allreduce.sum(doubles);
  };
  check_calls(sum_with(), sum_doubles, {"Mismatch", "300 float", "300 double"});
}

TEST_CASE("Different operations are refused") {
  check_calls(sum_with(), [](AnyAllreduce& allreduce, Memory& memory) { allreduce.mean(memory); },
              {"Mismatch", "called sum", "called mean"});
  check_calls(sum_with(), [](AnyAllreduce& allreduce, Memory&) { allreduce.flush(); },
              {"Mismatch", "called sum", "called flush"});
  check_calls([](AnyAllreduce& allreduce, Memory&) { allreduce.flush(); },
              [](AnyAllreduce& allreduce, Memory&) { allreduce.close(); },
              {"Mismatch", "called flush", "called close"});
}

TEST_CASE("Different shapes or slots are refused") {
  check_calls(sum_with({.shape = Shape{10, 30}}), sum_with({.shape = Shape{30, 10}}),
              {"Mismatch", "10 x 30", "30 x 10"});
  check_calls(sum_with({.slot = 3}), sum_with({.slot = 4}), {"Mismatch", "slot 3", "slot 4"});
}

TEST_CASE("Different settings are refused") {
  check_stacks({BlockQuantizer{.bits = 4}}, {BlockQuantizer{.bits = 8}}, "bits=4", "bits=8");
  check_stacks({BlockQuantizer{.seed = 1}}, {BlockQuantizer{.seed = 2}}, "seed=1", "seed=2");
  check_stacks({BlockQuantizer{.rounding = Rounding::stochastic}},
               {BlockQuantizer{.rounding = Rounding::nearest}}, "stochastic", "nearest");
  check_stacks({GlobalQsgd{}}, {GlobalQsgd{.norm = Norm::l2}}, "norm=max", "norm=l2");
  check_stacks({GlobalQsgd{}}, {GlobalQsgd{.dithering = Dithering::exponential}}, "linear",
               "exponential");
}

TEST_CASE("Different reducers are refused") {
  check_stacks({.reducer = Ring{}}, {.reducer = ScatterReduce{}}, "Ring", "ScatterReduce");
  check_stacks({.reducer = Tree{.halving_from = 7}}, {.reducer = Tree{.halving_from = 900}},
               "halving_from=7", "halving_from=900");
}

TEST_CASE("Different compressors are refused, whether their messages look alike or not") {
  check_stacks({Fp16{}}, {Bf16{}}, "Fp16", "Bf16");
  check_stacks({GlobalQsgd{}}, {Sparse{}}, "GlobalQsgd", "Sparse");
}

TEST_CASE("One rank's bad argument is an error on every rank") {
  check_calls(sum_with({.shape = Shape{10, 30}}), sum_with({.shape = Shape{10, 31}}),
              {"InvalidArgument", "10 x 31", "300 values"});
}

}  // namespace qcomm::test
