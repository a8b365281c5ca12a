// The only file of the demo that uses qcomm.

#include "methods.hpp"

#include <algorithm>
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
void reseed([[maybe_unused]] Compressor& stack, [[maybe_unused]] std::uint64_t seed) {
  if constexpr (requires { stack.seed; }) stack.seed = seed;
  if constexpr (requires { stack.compressor; }) reseed(stack.compressor, seed);
}

void transpose(const float* from, std::size_t rows, std::size_t columns, float* to) {
  constexpr std::size_t band = 8;  // So few rows at a time stay in cache.
  for (std::size_t first = 0; first < rows; first += band) {
    const std::size_t end = std::min(first + band, rows);
    for (std::size_t c = 0; c < columns; ++c) {
      for (std::size_t r = first; r < end; ++r) to[c * rows + r] = from[r * columns + c];
    }
  }
}

constexpr auto in_one_call = [](auto& allreduce, std::span<float> gradient) {
  allreduce.mean(gradient);
};

// LowRank factorizes a matrix, so each layer goes alone, with its biases as one more row. The slot
// keeps a layer's residual and factors apart from the other's.
constexpr auto layer_by_layer = [](auto& allreduce, std::span<float> gradient) {
  int slot = 0;
  for (const DenseLayer& layer : Network::layers) {
    allreduce.mean(gradient.subspan(layer.offset, layer.end() - layer.offset),
                   {.shape = {layer.inputs + 1, layer.outputs}, .slot = slot++});
  }
};

// Signs gives 128 neighbours one scale. They should be the weights of one unit, since units differ
// widely in the size of their gradients. The network keeps weights by input, so they are reordered.
constexpr auto unit_by_unit = [](auto& allreduce, std::span<float> gradient) {
  std::vector<float> by_unit(gradient.size());
  for (const DenseLayer& layer : Network::layers) {
    transpose(&gradient[layer.offset], layer.inputs + 1, layer.outputs, &by_unit[layer.offset]);
  }
  allreduce.mean(std::span{by_unit});
  for (const DenseLayer& layer : Network::layers) {
    transpose(&by_unit[layer.offset], layer.outputs, layer.inputs + 1, &gradient[layer.offset]);
  }
};

template <class Compressor, class Calls = decltype(in_one_call)>
auto with_qcomm(Compressor settings, Calls calls = in_one_call) {
  return [settings, calls](MPI_Comm comm, std::uint64_t seed) -> Exchange {
    Compressor compressor = settings;
    reseed(compressor, seed);

    qcomm::Allreduce allreduce{compressor, qcomm::ScatterReduce{}, qcomm::MpiTransport{comm}};
    const auto shared = std::make_shared<decltype(allreduce)>(std::move(allreduce));
    return {.average = [shared, calls](std::span<float> gradient) { calls(*shared, gradient); },
            .bytes_sent = [shared] { return static_cast<double>(shared->stats().wire_bytes); }};
  };
}

template <class Compressor, class Calls>
Method with_feedback(const char* name, const std::string& title, Compressor compressor,
                     Calls calls) {
  return {.name = name,
          .title = "ErrorFeedback, " + title,
          .connect = with_qcomm(qcomm::ErrorFeedback{compressor}, calls),
          .averages_velocity = true};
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
      {"hadamard4", "Hadamard, 4 bits", with_qcomm(qcomm::Hadamard{BlockQuantizer{.bits = 4}})},
      with_feedback("topk", "TopK 1%", qcomm::TopK{.fraction = 0.01}, in_one_call),
      with_feedback("signs", "Signs", qcomm::Signs{}, unit_by_unit),
      with_feedback("lowrank", "LowRank 4", qcomm::LowRank{.rank = 4}, layer_by_layer),
  };
}

}  // namespace demo
