// ProcessGroupTransport over Gloo on the loopback interface, with threads as ranks.

#include <qcomm/transports/process_group.hpp>

#include <chrono>
#include <cstddef>
#include <future>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/check_transport.hpp>
#include <qcomm/testing/ranks.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <vector>

#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;

constexpr int ranks = 3;

c10::intrusive_ptr<c10d::ProcessGroup> join(const c10::intrusive_ptr<c10d::Store>& store,
                                            int rank) {
  auto options = c10d::ProcessGroupGloo::Options::create();
  options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname("127.0.0.1"));
  auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, ranks);
  group->setBackend(c10::DeviceType::CPU, c10d::ProcessGroup::BackendType::GLOO,
                    c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank, ranks, options));
  return group;
}

template <class Transport>
std::vector<float> sum_over(const Transport& transport) {
  qcomm::Allreduce allreduce{qcomm::AdaptiveQuantizer{}, qcomm::Ring{}, transport};
  std::vector<float> values(1000003);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = qcomm::Random{0}.fork(transport.rank()).uniform(i);
  allreduce.start_sum(values).wait();
  return values;
}

void check_rank(const c10::intrusive_ptr<c10d::Store>& store,
                const qcomm::ThreadTransport& thread) {
  const auto group = join(store, thread.rank());
  qcomm::ProcessGroupTransport first{group};
  const qcomm::ProcessGroupTransport second{group};
  const auto report = qcomm::testing::check_transport(first);
  expect(report.passed(), report.text());

  const std::vector<float> expected = sum_over(thread);
  auto beside = std::async(std::launch::async, [&] { return sum_over(second); });
  expect(sum_over(first) == expected, "a sum has the bits that it has over threads");
  expect(beside.get() == expected, "two transports on one group do not mix their messages");

  const qcomm::ProcessGroupTransport impatient{group, std::chrono::seconds{2}};
  bool has_timed_out = false;
  try {
    if (thread.rank() == 0) sum_over(impatient);
  } catch (const qcomm::Timeout&) {
    has_timed_out = true;
  }
  expect(has_timed_out == (thread.rank() == 0), "silence is a timeout");
  sum_over(thread);
}

}  // namespace

int main() {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  qcomm::testing::run_ranks(
      ranks, [&](const qcomm::ThreadTransport& thread) { check_rank(store, thread); });
}
