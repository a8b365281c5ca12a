#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/host_lanes.hpp>
#include <qcomm/detail/exec/tiles/packing.hpp>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Codes = detail::Share<detail::HostLanes, std::uint8_t>;

/// Bit by bit: code i lies at bit `i * bits` of a little-endian stream of whole 32-bit words.
std::vector<std::uint8_t> stream_of(const Codes& codes, int count, int bits) {
  std::vector<std::uint8_t> stream;
  for (int bit = 0; bit < count * bits || bit % 32 != 0; ++bit) {
    if (bit % 8 == 0) stream.push_back(0);
    const int set = codes[bit / bits] >> (bit % bits) & 1;
    stream.back() = static_cast<std::uint8_t>(stream.back() | set << (bit % 8));
  }
  return stream;
}

TEST_CASE("Codes of every width and count pack into a little-endian stream, and back") {
  const int bits = GENERATE(2, 4, 8);
  std::mt19937 engine{1};
  for (int count = 1; count <= detail::tile_size; ++count) {
    CAPTURE(bits, count);
    Codes codes{};
    for (int i = 0; i < count; ++i) codes[i] = static_cast<std::uint8_t>(engine() % (1U << bits));
    std::vector<std::uint8_t> stream = stream_of(codes, count, bits);
    REQUIRE(detail::packed_bytes(count, bits) == static_cast<int>(stream.size()));

    Codes unpacked{};
    detail::unpack(detail::HostLanes{}, reinterpret_cast<const std::byte*>(stream.data()), count,
                   bits, unpacked);
    REQUIRE(std::vector<int>(unpacked.at, unpacked.at + count) ==
            std::vector<int>(codes.at, codes.at + count));

    constexpr std::uint8_t guard = 0xa5;
    std::vector<std::uint8_t> packed(2 * std::size_t{detail::tile_size}, guard);
    detail::pack(detail::HostLanes{}, codes, count, bits,
                 reinterpret_cast<std::byte*>(packed.data()));
    stream.resize(packed.size(), guard);
    REQUIRE(packed == stream);
  }
}

}  // namespace
}  // namespace qcomm::test
