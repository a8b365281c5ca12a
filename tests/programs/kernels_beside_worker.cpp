// The program launches kernels on the collective's own instance, while the worker runs started
// calls whose memory grows. Some backends of Kokkos allow only one thread to launch, fence or count
// copies.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/qcomm.hpp>

#include <thread>
#include <vector>

#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;
using Space = Kokkos::DefaultHostExecutionSpace;

constexpr int calls = 40;

void reduce(const qcomm::ThreadTransport& transport, const Space& space, bool launches) {
  qcomm::Allreduce allreduce{qcomm::ErrorFeedback{qcomm::Bf16{}}, qcomm::Ring{}, transport, space};
  std::vector<int> counts(64);
  int launched = 0;
  for (int call = 1; call <= calls; ++call) {
    std::vector<float> values(static_cast<std::size_t>(call) * 1000, 1);
    allreduce.reset(0);
    qcomm::Request request = allreduce.start_sum(values);
    while (launches && !request.test()) {
      Kokkos::parallel_for(Kokkos::RangePolicy<Space>{space, 0, 64},
                           [data = counts.data()](int i) { ++data[i]; });
      space.fence();
      ++launched;
    }
    request.wait();
    expect(values == std::vector<float>(values.size(), 2), "the sum is right");
  }
  expect(counts == std::vector<int>(64, launched), "each of the program's kernels ran in full");
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos{argc, argv};
  const auto group = qcomm::ThreadTransport::group(2);
  const Space own;
  const Space other;
  std::thread peer{[&] { reduce(group[1], other, false); }};
  reduce(group[0], own, true);
  peer.join();
}
