#include <array>
#include <iostream>
#include <qcomm/detail/protocols/packets/transfers.hpp>
#include <stdexcept>

#include "allreduce/world.hpp"
#include "support/numbers.hpp"
#include "support/report.hpp"
#include "tail/exchanges.hpp"
#include "tail/parts.hpp"

namespace bench {
namespace {

using namespace qcomm::detail;

/// Sends the bytes to the other rank, and gets all of its own: datagrams with their pacing,
/// credits and repairs, as in a `Deadline`'s second phase.
class UdpSwap {
 public:
  void operator()(std::span<std::byte> out, std::span<std::byte> in) {
    const auto describe = [] { return std::string{"a swap"}; };
    const FunctionRef<std::string()> words{describe};
    transfers_.begin(0, words, {});
    auto& partner = transfers_.partner(peer_[0]);
    partner.out[down].open(chunks_of(out, sent_, std::byte{1}));
    partner.in[down].open(chunks_of(in, arrived_, std::byte{0}), true);
    transfers_.start();
    partner.release(down, true);
    transfers_.gather(peer_, down, {});
    transfers_.finish(HUGE_VAL);
  }

 private:
  ChunkRun chunks_of(std::span<std::byte> bytes, std::vector<std::byte>& masks, std::byte mask) {
    const std::size_t size =
        std::bit_floor(transfers_.traits().packet_bytes - sizeof(PacketHead) - 1);
    masks.assign(bytes.size() / size, mask);
    return {masks.size(), bytes.data(), size, size, size, masks.data(), 1};
  }

  qcomm::Stats stats_;
  qcomm::UdpTransport transport_{MPI_COMM_WORLD, wire};
  std::unique_ptr<qcomm::Port> port_ = transport_.open_port(stats_, true);
  std::array<int, 1> peer_{1 - world_rank()};
  Transfers<qcomm::Port> transfers_{*port_, stats_, world_rank(), 2, peer_};
  std::vector<std::byte> sent_;
  std::vector<std::byte> arrived_;
};

}  // namespace

void run_throughput(const TailSettings& settings) {
  constexpr int count = 2 << 20;
  const std::vector<float> input = gaussian(world_rank(), count);
  std::vector<float> values = input;
  std::vector<float> incoming(count);
  const auto gigabits = [&](const char* name, const auto& call) {
    std::vector<double> times(150);
    for (double& time : times) time = seconds_of(call);
    const double rate = 8e-9 * count * sizeof(float) / median(times);
    show_figure(settings.figures_file, std::string{name} + "_gbit_per_second", rate);
    return rate;
  };
  std::cout << "\nTwo hosts with no shaping, each sending 8 MiB a call; rates are one way\n";
  const double tcp = gigabits("tcp", [&] {
    MPI_Sendrecv(values.data(), count, MPI_FLOAT, 1 - world_rank(), 0, incoming.data(), count,
                 MPI_FLOAT, 1 - world_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  std::ranges::fill(incoming, 0.0F);
  UdpSwap swap;
  const double udp = gigabits("udp", [&] {
    swap(std::as_writable_bytes(std::span{values}), std::as_writable_bytes(std::span{incoming}));
  });
  if (incoming != gaussian(1 - world_rank(), count))
    throw std::runtime_error("UDP changed the bytes");
  show_figure(settings.figures_file, "udp_over_tcp", udp / tcp);

  std::ranges::fill(values, 0.0F);
  const Exchange mpi = mpi_exchanges().front();
  const Exchange deadline = deadline_exchange(false);
  gigabits("mpi_allreduce", [&] { mpi.sum(values); });
  gigabits("deadline_allreduce", [&] { deadline.sum(values); });
  deadline.close();
}

}  // namespace bench
