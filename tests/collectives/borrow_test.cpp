// Started calls that work in the caller's buffers.

#include <cstddef>
#include <qcomm/any_allreduce.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/named_collective.hpp"

namespace qcomm::test {

TEST_CASE("Borrowing gives the same bits in every collective, and leaves the input alone") {
  const auto kind = GENERATE(Kind::allreduce, Kind::reduce_scatter, Kind::all_gather,
                             Kind::broadcast, Kind::all_to_all);
  const std::string stack = GENERATE("block(4)", "ef+hadamard+signs");
  const bool is_left = GENERATE(false, true);
  CAPTURE(kind, stack, is_left);
  const auto results = by_rank(3, [&](const ThreadTransport& transport) {
    const auto layout = [&](bool is_part) {
      return Layout{
          .form = Form::view, .tensors = {{is_part ? 100U : 300U, 50}}, .is_left = is_left};
    };
    const Layout from = layout(kind == Kind::all_gather);
    const Layout to = layout(kind == Kind::reduce_scatter);
    Buffers<double> seen;
    for (const bool borrow : {false, true}) {
      const auto collective = make_collective(kind, stack, transport);
      Argument input{from, ramp<double>(transport.rank(), from.count())};
      Argument output{to, ramp<double>(transport.rank(), to.count())};
      for (int call = 0; call < 2; ++call)
        collective->call({.is_started = true, .options = {.borrow = borrow}}, input, output);
      seen.push_back(input.values());
      seen.push_back(output.values());
    }
    return seen;
  });
  for (const Buffers<double>& seen : results) {
    CHECK(same_bits(seen[2], seen[0]));
    CHECK(same_bits(seen[3], seen[1]));
  }
}

TEST_CASE("A borrowing call holds no copy, and dropping its request waits for it") {
  constexpr std::size_t count = 1 << 19;
  const auto results = by_rank(2, [&](const ThreadTransport& transport) {
    qcomm::AnyAllreduce allreduce{"none", transport};
    std::vector<float> values = ramp(transport.rank(), count);
    static_cast<void>(allreduce.start_sum(values, {.borrow = true}));
    return std::pair{values == ramp_sum(2, count), allreduce.stats().scratch_bytes};
  });
  for (const auto& [is_summed, held] : results) {
    CHECK(is_summed);
    CHECK(held < count);
  }
}

TEST_CASE("A temporary input is copied, even if the call may borrow") {
  constexpr std::size_t count = 1 << 18;
  const auto results = by_rank(2, [&](const ThreadTransport& transport) {
    qcomm::AnyAllreduce allreduce{"none", transport};
    std::vector<float> output(count);
    auto request = allreduce.start_sum(ramp(transport.rank(), count), output, {.borrow = true});
    request.wait();
    return std::pair{output == ramp_sum(2, count), allreduce.stats().scratch_bytes};
  });
  for (const auto& [is_summed, held] : results) {
    CHECK(is_summed);
    CHECK(held >= count * sizeof(float));
  }
}

}  // namespace qcomm::test
