#include "support/targets.hpp"

#include <chrono>
#include <qcomm/testing/ranks.hpp>

namespace qcomm::test {
namespace {

void run_threads(const Group& group, const std::function<void(const ThreadTransport&)>& body) {
  // A deadlock then names the silent rank before CTest ends the test.
  testing::run_ranks(group.ranks, body,
                     {.timeout = std::chrono::seconds{60}, .message_bytes = group.message_bytes});
}

void run_allreduce(const Stack& stack, const Group& group, const RankBody& body) {
  run_threads(group, [&](const ThreadTransport& transport) {
    AnyAllreduce allreduce{stack, transport};
    body(transport.rank(), allreduce);
  });
}

void run_collectives(const Stack& stack, const Group& group, const CollectivesBody& body) {
  run_threads(group, [&](const ThreadTransport& transport) {
    body(transport.rank(), *host_collectives(stack, transport));
  });
}

}  // namespace

const Target& host_target() {
  static const Target target{"host memory over threads", run_allreduce, run_collectives};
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
