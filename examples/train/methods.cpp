// The only file of the demo that uses qcomm.

#include "methods.hpp"

#include <memory>
#include <qcomm/qcomm.hpp>
#include <qcomm/transports/mpi.hpp>
#include <utility>

namespace demo {
namespace {

Exchange plain_mpi(MPI_Comm comm, std::uint64_t /*seed*/) {
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  const auto bytes = std::make_shared<double>(0);
  const auto average = [comm, ranks, bytes](std::span<float> gradient) {
    MPI_Allreduce(MPI_IN_PLACE, gradient.data(), static_cast<int>(gradient.size()), MPI_FLOAT,
                  MPI_SUM, comm);
    const float share = 1 / static_cast<float>(ranks);
    for (float& value : gradient) value *= share;
    // MPI does not say what it sent, so count the least that an allreduce of floats can send.
    *bytes += 2.0 * (ranks - 1) / ranks * static_cast<double>(gradient.size_bytes());
  };
  return {.average = average, .bytes_sent = [bytes] { return *bytes; }};
}

template <class Compressor>
auto with_qcomm(Compressor settings) {
  return [settings](MPI_Comm comm, [[maybe_unused]] std::uint64_t seed) -> Exchange {
    Compressor compressor = settings;
    if constexpr (requires { compressor.seed; }) compressor.seed = seed;

    qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{}, qcomm::MpiTransport{comm}};
    const auto shared = std::make_shared<decltype(allreduce)>(std::move(allreduce));
    return {.average = [shared](std::span<float> gradient) { shared->mean(gradient); },
            .bytes_sent = [shared] { return static_cast<double>(shared->stats().wire_bytes); }};
  };
}

}  // namespace

std::vector<Method> all_methods() {
  using qcomm::BlockQuantizer;
  using qcomm::Dithering;
  using qcomm::GlobalQsgd;
  return {
      {.name = "mpi", .title = "MPI_Allreduce", .connect = plain_mpi, .bytes_are_estimated = true},
      {"uncompressed", "Uncompressed", with_qcomm(qcomm::Uncompressed{})},
      {"fp16", "Fp16", with_qcomm(qcomm::Fp16{})},
      {"bf16", "Bf16", with_qcomm(qcomm::Bf16{})},
      {"block8", "BlockQuantizer 8 bits", with_qcomm(BlockQuantizer{.bits = 8})},
      {"block4", "BlockQuantizer 4 bits", with_qcomm(BlockQuantizer{.bits = 4})},
      {"block2", "BlockQuantizer 2 bits", with_qcomm(BlockQuantizer{.bits = 2})},
      {"qsgd-linear", "GlobalQsgd 8 bits, linear",
       with_qcomm(GlobalQsgd{.bits = 8, .dithering = Dithering::linear})},
      {"qsgd-exponential", "GlobalQsgd 8 bits, exponential",
       with_qcomm(GlobalQsgd{.bits = 8, .dithering = Dithering::exponential})},
  };
}

}  // namespace demo
