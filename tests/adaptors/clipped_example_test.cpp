#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "../examples/custom/clipped.hpp"
#include "collectives/fixtures.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

TEST_CASE("Ranks that give the example's adaptor different tiny limits get a Mismatch") {
  const auto errors = by_rank(2, [](const ThreadTransport& transport) {
    const custom::Clipped<Uncompressed> clipped{.limit = transport.rank() == 0 ? 1e-7 : 2e-7};
    Allreduce allreduce{clipped, Ring{}, transport};
    std::vector<float> values(4, 1);
    return thrown_by([&] { allreduce.sum(values); });
  });
  for (const std::string& error : errors) {
    CHECK_THAT(error, contains("Mismatch") && contains("limit=1e-07") && contains("limit=2e-07"));
  }
}

}  // namespace
}  // namespace qcomm::test
