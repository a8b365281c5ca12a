#include "support/targets.hpp"

#include <chrono>
#include <qcomm/testing/ranks.hpp>

namespace qcomm::test {
namespace {

void run_on_host_threads(const Stack& stack, const Group& group, const RankBody& body) {
  testing::run_ranks(group.ranks,
                     [&](const ThreadTransport& transport) {
                       AnyAllreduce allreduce{stack, transport};
                       body(transport.rank(), allreduce);
                     },
                     // A deadlock then names the silent rank before CTest ends the test.
                     {.timeout = std::chrono::seconds{60}, .message_bytes = group.message_bytes});
}

}  // namespace

const Target& host_target() {
  static const Target target{"host memory over threads", run_on_host_threads};
  return target;
}

const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> found = device_targets();
    found.insert(found.begin(), host_target());
    return found;
  }();
  return all;
}

}  // namespace qcomm::test
