// Sums whose messages have many tiles, runs or blocks, and whose sizes a device reports by itself.

#include <cstddef>
#include <string>

#include "streams/fields.hpp"
#include "support/catch.hpp"
#include "support/chosen.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("A long sum of variable rate has the host's bits on a device") {
  const std::string stack = GENERATE("bounded(0.01)", "bounded(0.01, effort=smallest)",
                                     "bounded(0.01, effort=compact, fill=-999)/ring",
                                     "frequency/tree", "ef+topk(0.01)", "ef+bounded(0.1)/ring");
  std::vector<Buffers<float>> calls;
  for (const Field field : {Field::noisy, Field::spiky, Field::masked}) {
    Buffers<float>& inputs = calls.emplace_back();
    for (std::uint64_t rank = 0; rank < 2; ++rank)
      inputs.push_back(make_field<float>(field, Shape{70'001}, rank));
  }
  INFO(stack);
  const Buffers<float> on_host = results_of(stack, Operation::sum, calls);
  for (const Where where : {Where::device, Where::nccl}) {
    CHECK(std::ranges::equal(results_of(stack, Operation::sum, calls, {}, where), on_host,
                             same_bits<float>));
  }
}

}  // namespace
}  // namespace qcomm::test
