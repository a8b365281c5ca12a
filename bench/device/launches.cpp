// One warp's worth of each tile kernel on the simulated device, for count.py to run again from the
// machine code.

#include <cstddef>
#include <iostream>
#include <nlohmann/json.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <span>
#include <string>
#include <vector>

#include "device/parts.hpp"
#include "device/space.hpp"

namespace bench {
namespace {

using Simulated = qcomm::test::simulator::Device;

std::vector<unsigned char> copy_of(std::span<const std::byte> bytes) {
  const auto* const first = reinterpret_cast<const unsigned char*>(bytes.data());
  return {first, first + bytes.size()};
}

/// A device that keeps the argument of its latest launch.
struct Recording : Simulated {
  std::vector<unsigned char>* arguments;
};

}  // namespace
}  // namespace bench

template <>
struct qcomm::detail::Backend<bench::Recording> : Backend<bench::Simulated> {
  template <class Kernel>
  static void launch(const bench::Recording& device, const Kernel& kernel, std::size_t tiles) {
    const TileGrid<Kernel> grid{kernel, tiles};
    *device.arguments = bench::copy_of(std::as_bytes(std::span{&grid, 1}));
    Backend<bench::Simulated>::launch(device, kernel, tiles);
  }
};

namespace bench {

void print_launches() {
  constexpr int ranks = 8;
  constexpr std::size_t tiles = 32 / qcomm::detail::subwarp_size;
  constexpr std::size_t count = tiles * qcomm::detail::tile_size;
  constexpr std::size_t stride = 1024;
  // Without its guard, the simulated device works on host memory.
  qcomm::test::simulator::Arena::of_this_thread()->unguard();
  struct alignas(128) {
    std::array<float, count> values;
    std::array<std::byte, ranks * stride> messages;
    std::array<qcomm::Source, ranks - 1> sources;
  } memory{};
  const auto bytes = std::as_bytes(std::span{&memory, 1});
  const auto message = [&](int rank) {
    return std::span{memory.messages}.subspan(static_cast<std::size_t>(rank) * stride, stride);
  };

  std::vector<unsigned char> arguments;
  const Recording device{{}, &arguments};
  auto launches = nlohmann::json::array();
  const auto record = [&](const char* name, const char* kernel, const auto& launch) {
    nlohmann::json block{{"address", reinterpret_cast<std::uintptr_t>(bytes.data())},
                         {"before", copy_of(bytes)}};
    launch();
    device.stream().fence();
    block["after"] = copy_of(bytes);
    launches.push_back({{"name", name},
                        {"kernel", kernel},
                        {"tiles", tiles},
                        {"arguments", arguments},
                        {"memory", nlohmann::json::array({block})}});
  };

  const auto codec = qcomm::BlockQuantizer{.bits = 8}.codec<float>({.ranks = ranks, .depth = 3});
  for (int rank = ranks - 1; rank >= 0; --rank) {
    const qcomm::Random random = qcomm::Random{1}.fork(rank);
    for (std::size_t i = 0; i < count; ++i) memory.values[i] = 2 * random.uniform(i) - 1;
    if (rank == 0) break;
    memory.sources[static_cast<std::size_t>(rank - 1)].rank = rank;
    codec.encode(device, {.sender = rank}, memory.values, message(rank));
    device.stream().fence();
  }
  record("encode", "AddValuesKernel", [&] { codec.encode(device, {}, memory.values, message(0)); });
  record("decode", "DecodeKernel", [&] { codec.decode(device, {}, message(0), memory.values); });
  record("merge7", "AddValuesKernel", [&] {
    codec.merge(device, qcomm::Merge<float>{.values = memory.values,
                                            .sources = memory.sources,
                                            .messages = message(1).data(),
                                            .stride = stride,
                                            .out = message(0),
                                            .contributors = ranks,
                                            .seal = true});
  });
  std::cout << launches << '\n';
}

}  // namespace bench
