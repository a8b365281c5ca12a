#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "gpu/inputs.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

constexpr int ranks = 4;

/// A stream for each rank. A CPU's ranks share its one instance.
std::vector<Space> rank_instances() {
#ifdef QCOMM_GPU
  return Kokkos::Experimental::partition_space(Space{}, std::vector<int>(ranks, 1));
#else
  return std::vector<Space>(ranks);
#endif
}

/// Rank 0's median time for a sum. Throws unless all ranks end with the same values.
template <class Compressor>
double time_sum(const Compressor& compressor, const std::vector<Values<float>>& inputs) {
  using Backend = qcomm::detail::Backend<Space>;
  constexpr int calls = 7;
  const std::vector<Space> instances = rank_instances();
  std::vector<Values<float>> buffers(ranks);
  for (Values<float>& buffer : buffers) buffer = Values<float>{"bench::buffer", inputs[0].size()};
  Kokkos::fence();
  std::vector<double> samples;
  qcomm::testing::run_ranks(ranks, [&](const qcomm::ThreadTransport& transport) {
    const auto rank = static_cast<std::size_t>(transport.rank());
    const Values<float>& buffer = buffers[rank];
    qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{}, transport, instances[rank]};
    for (int call = 0; call <= calls; ++call) {
      Backend::copy(instances[rank], buffer.data(), inputs[rank].data(),
                    span_of(buffer).size_bytes());
      Backend::fence(instances[rank]);
      const double seconds = seconds_of([&] { allreduce.sum(buffer); });
      if (rank == 0 && call != 0) samples.push_back(seconds);
    }
  });
  for (const Values<float>& buffer : buffers) {
    if (largest_difference(buffer, buffers[0]) != 0) {
      throw std::runtime_error("the ranks' results differ under " + compressor.describe());
    }
  }
  return median(samples);
}

}  // namespace

void measure_calls(const GpuSettings& settings) {
  const std::size_t bytes = settings.bytes / 8;
  Report report{"Sums of " + size_name(bytes) + " on four threads",
                "gpu/calls",
                {{"seconds", "time", Unit::seconds}, {"speedup", "speed-up", Unit::factor}},
                settings.figures};
  std::vector<Values<float>> inputs(ranks);
  for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
    inputs[rank] = generate<float>(Pattern::field, bytes / sizeof(float), rank);
  }
  const double plain = time_sum(qcomm::Uncompressed{}, inputs);
  report.add("uncompressed", {plain, 1.0});
  const auto add = [&](const std::string& name, const auto& compressor) {
    if (!settings.wants(name)) return;
    const double seconds = time_sum(compressor, inputs);
    report.add(name, {seconds, plain / seconds});
  };
  add("block8", qcomm::BlockQuantizer{.bits = 8});
  add("block4", qcomm::BlockQuantizer{.bits = 4});
  add("hadamard-block4", qcomm::Hadamard{qcomm::BlockQuantizer{.bits = 4}});
  add("bounded", qcomm::ErrorBounded{.relative = 1e-3});
  add("topk", qcomm::TopK{.fraction = 0.01});
  add("frequency", qcomm::FrequencyAware{});
  for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
    inputs[rank] = generate<float>(Pattern::masked, bytes / sizeof(float), rank);
  }
  add("bounded-masked", qcomm::ErrorBounded{.relative = 1e-3});
}

}  // namespace bench
