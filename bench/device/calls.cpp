// Whole sums on eight simulated devices over the double of NCCL. Only their counts matter, so the
// devices run each kernel in its quick form for a CPU.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/compressors/adaptive_quantizer.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/lossless.hpp>
#include <qcomm/compressors/n_of_m.hpp>
#include <qcomm/compressors/top_k.hpp>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/transports/detail/nccl_transport.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "device/nccl_double/double.hpp"
#include "device/parts.hpp"
#include "device/simulator/device.hpp"
#include "support/report.hpp"

namespace bench {
namespace {

namespace simulator = qcomm::test::simulator;

struct QuickDevice : simulator::Device {};

}  // namespace
}  // namespace bench

template <>
struct qcomm::detail::Backend<bench::QuickDevice> : Backend<bench::simulator::Device> {
  static constexpr std::size_t values_in_round = DeviceTuning::values_in_round;

  template <class Kernel>
  static void launch(const Device& device, const Kernel& kernel, std::size_t tiles) {
    if (tiles == 0) return;
    device.stream().enqueue(Kernel::label, [kernel, tiles] {
      run_on_cpu(active_isa().load(), kernel, 0, tiles);
      return true;
    });
  }

  template <class Kernel>
  static void launch_teams(const Device& device, const Kernel& kernel, int teams) {
    launch(device, CpuTeams<Kernel>{kernel}, static_cast<std::size_t>(teams));
  }
};

template <>
struct qcomm::detail::StreamAccess<bench::QuickDevice> : StreamAccess<bench::simulator::Device> {};

namespace bench {
namespace {

constexpr int ranks = 8;
constexpr std::size_t count = (std::size_t{256} << 20) / sizeof(float);

/// The transport waits for the device by polling, which the stream does not count as a fence.
struct CountingNccl : qcomm::detail::BasicNcclTransport<QuickDevice> {
  using Base = BasicNcclTransport;

  void fence(const QuickDevice& device) {
    ++*waits;
    Base::fence(device);
  }

  bool fence_while(const QuickDevice& device, const qcomm::detail::Patience& patience) {
    ++*waits;
    return Base::fence_while(device, patience);
  }

  std::size_t* waits;
};

struct Counts {
  std::size_t launches = 0;
  std::size_t waits = 0;
  std::size_t scratch_bytes = 0;
  std::uint64_t result = 0;
};

/// Counts a rank's second call, since the first also allocates and probes the device.
template <class Compressor>
Counts count_on_rank(const Compressor& compressor, const ncclUniqueId& id, int rank) {
  simulator::Arena::of_this_thread() = simulator::Arena::unchecked(std::size_t{8} << 30);
  const QuickDevice device{simulator::Device::with_new_stream()};
  const simulator::Stream& stream = device.stream();
  std::size_t polled = 0;
  qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{},
                             CountingNccl{{id, rank, ranks}, &polled}, device};
  qcomm::detail::Scratch<simulator::DeviceMemory> memory{"bench::values"};
  const std::span values{reinterpret_cast<float*>(memory.reserve(count * sizeof(float))), count};
  const auto so_far = [&] {
    const auto is_launch = [](const std::string& label) {
      return label.starts_with("qcomm::") || label == "clear";
    };
    return Counts{static_cast<std::size_t>(std::ranges::count_if(stream.history(), is_launch)),
                  stream.fences() + polled};
  };
  Counts before;
  for (std::uint32_t call = 0; call < 2; ++call) {
    const auto key =
        static_cast<std::uint32_t>(qcomm::Random{call}.bits(static_cast<std::uint64_t>(rank)));
    for (std::uint32_t i = 0; i < count; ++i)
      values[i] = static_cast<float>(qcomm::detail::random_word(key, i)) * 0x1p-31F - 1;
    before = so_far();
    allreduce.sum(simulator::DeviceView<float>{values.data(), count});
  }
  return {so_far().launches - before.launches, so_far().waits - before.waits,
          allreduce.stats().scratch_bytes, qcomm::detail::checksum(std::as_bytes(values))};
}

template <class Compressor>
void show_counts(const std::string& figures_file, const std::string& name,
                 const Compressor& compressor) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::vector<Counts> all(ranks);
  qcomm::testing::run_ranks(ranks, [&](const qcomm::ThreadTransport& thread) {
    all[static_cast<std::size_t>(thread.rank())] = count_on_rank(compressor, id, thread.rank());
  });
  for (const std::string& rule : qcomm::test::nccl_double::take_violations())
    throw std::logic_error{"NCCL: " + rule};
  if (std::ranges::count(all, all[0].result, &Counts::result) != ranks)
    throw std::logic_error{"the ranks' results differ under " + compressor.describe()};
  const auto show_most = [&](const char* figure, std::size_t Counts::* member, double unit = 1) {
    show_figure(figures_file, name + figure,
                static_cast<double>(std::ranges::max(all, {}, member).*member) / unit);
  };
  show_most("_launches", &Counts::launches);
  show_most("_waits", &Counts::waits);
  show_most("_scratch_mib", &Counts::scratch_bytes, 0x1p20);
}

}  // namespace

void count_calls(const std::string& figures_file) {
  show_counts(figures_file, "block", qcomm::BlockQuantizer{.bits = 8});
  show_counts(figures_file, "bounded", qcomm::ErrorBounded{.relative = 1e-3});
  show_counts(figures_file, "topk", qcomm::TopK{.fraction = 0.01});
  show_counts(figures_file, "frequency", qcomm::FrequencyAware{});
  show_counts(figures_file, "lossless", qcomm::Lossless{});
  show_counts(figures_file, "fp32", qcomm::Fp32{});
  show_counts(figures_file, "adaptive", qcomm::AdaptiveQuantizer{});
  show_counts(figures_file, "nofm", qcomm::NOfM{.n = 1, .m = 8});
}

}  // namespace bench
