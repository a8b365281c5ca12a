// Bad arguments to ReduceScatter, AllGather, Broadcast and AllToAll.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/rounds.hpp"

namespace qcomm::test {
namespace {

using R = Rounds<float>;
using Change = std::function<void(Request&)>;

/// Rank 1 alone makes the change. Every rank must throw the same error, with all of `words`, and
/// `play` sees that no buffer is written. The call without the change must then succeed.
void check_refused(const Round<float>& good, const Change& change,
                   const std::vector<std::string>& words) {
  Round<float> bad = good;
  change(bad[1].request);
  for (WorkItem<float>& turn : bad) turn.expects_refusal = true;
  const Stack stack{ErrorBounded{.relative = 1e-3}, Ring{}};
  const auto expected = R::joined(R::play({stack, {.ranks = 3}}, {good})[0]);
  for (const Target* target : {&host_target(), &targets().back()}) {
    INFO(target->name);
    const auto played = R::play({stack, {.ranks = 3}, target}, {bad, good});
    for (const std::string& word : words) CHECK_THAT(played[0][0].refusal, contains(word));
    for (const Played<float>& own : played[0]) CHECK(own.refusal == played[0][0].refusal);
    CHECK(same_bits(R::joined(played[1]), expected));
  }
}

void check_invalid(const Round<float>& good, const Change& change, const std::string& words) {
  check_refused(good, change, {"InvalidArgument: rank 1: ", words});
}

Change with_counts(const std::vector<int>& counts) {
  return [counts](Request& request) { request.counts = counts; };
}

Round<float> scatter() { return R::reduce_scatter({Operation::sum, gaussian<float>(3, 60)}); }
Round<float> gather() { return R::all_gather(gaussian<float>(3, 20)); }
Round<float> broadcast() { return R::broadcast(gaussian<float>(1, 60)[0], 3, 2); }
Round<float> exchange() { return R::all_to_all(std::vector(3, gaussian<float>(3, 20))); }

TEST_CASE("Counts that do not fit the buffers are refused on every rank") {
  for (const Round<float>& round : {scatter(), gather(), exchange()}) {
    check_invalid(round, with_counts({30, 30}), "has 2 counts; give 3");
    check_invalid(round, with_counts({45, 20, -5}), "the count for rank 2 is -5");
    check_invalid(round, with_counts({20, 20, 19}), "the counts add up to 59, but");
    check_invalid(round, with_counts({0, 20, 2000000000}), "a count is 2000000000");
    check_invalid(round, [](Request& r) { r.options.shape = {7, 3}; }, "the shape 7 x 3");
  }
  const Change shorter_input = [](Request& request) { --request.input.count; };
  const Change shorter_output = [](Request& request) { --request.output.count; };
  check_invalid(scatter(), shorter_input, "input's 59 values do not make 3 equal parts");
  check_invalid(scatter(), shorter_output, "output has 19 values, but this rank's part has 20");
  check_invalid(gather(), shorter_input, "input has 19 values, but this rank's part has 20");
  check_invalid(gather(), shorter_output, "output's 59 values do not make 3 equal parts");
  check_invalid(exchange(), shorter_output, "output's 59 values do not make 3 equal parts");
}

TEST_CASE("Buffers that overlap, and are not in place, are refused on every rank") {
  for (const Round<float>& round : {scatter(), gather()})  // An all-to-all is then in place.
    check_invalid(round, [](Request& r) { r.output.first = r.input.first; }, "overlap");
  for (const Round<float>& round : {scatter(), gather(), exchange()}) {
    check_invalid(
        round, [](Request& r) { r.output.first = r.input.first + r.input.count - 1; }, "overlap");
    check_invalid(
        round, [](Request& r) { r.input.first = r.output.first + r.output.count - 1; }, "overlap");
  }
}

TEST_CASE("A root that is no rank is refused on every rank") {
  check_invalid(broadcast(), [](Request& r) { r.root = 3; }, "the root is 3; use 0 to 2");
  check_invalid(broadcast(), [](Request& r) { r.root = -1; }, "the root is -1; use 0 to 2");
}

TEST_CASE("Ranks that disagree are all told what each said") {
  const std::string kind = "Mismatch: ";
  check_refused(broadcast(), [](Request& r) { r.root = 0; }, {kind, "from rank 2", "from rank 0"});
  check_refused(broadcast(), [](Request& r) { --r.output.count; },
                {kind, "of 60 float", "of 59 float"});
  check_refused(scatter(), [](Request& r) { r.operation = Operation::mean; },
                {kind, "scattered sum", "scattered mean"});
  check_refused(scatter(), [](Request& r) { r.options.shape = {5, 12}; }, {kind, "12"});
  check_refused(exchange(), [](Request& r) { r.kind = Kind::broadcast; },
                {kind, "exchange of", "broadcast of"});
  for (const Round<float>& round : {scatter(), gather()}) {
    check_refused(round, with_counts({25, 20, 15}), {kind, "20, 20, 20", "25, 20, 15"});
  }
  check_refused(exchange(), with_counts({25, 20, 15}),
                {kind, "rank 0: ", "expects 20 values from rank 1, which sends 25"});
  check_refused(exchange(), with_counts({20, 0, 40}),
                {kind, "expects 20 values from rank 1, which sends 0"});
}

TEST_CASE("A reduction refuses point-wise and PSNR bounds when it is constructed") {
  for (const ErrorBounded& bounded : {ErrorBounded{.pointwise = 0.01}, ErrorBounded{.psnr = 60}}) {
    // No other rank takes part, so the refusal cannot come from a call.
    const AnyTransport alone = ThreadTransport::group(3, {.timeout = patience})[0];
    const auto refused = contains("InvalidArgument: " + bounded.describe() + " cannot bound a sum");
    CHECK_THAT(thrown_by([&] { const AnyAllreduce unused{Stack{bounded}, alone}; }), refused);
    CHECK_THAT(thrown_by([&] { R::play(*host_collectives({bounded}, alone), scatter()[0]); }),
               refused);
  }
}

}  // namespace
}  // namespace qcomm::test
