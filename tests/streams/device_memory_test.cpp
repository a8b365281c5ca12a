// Streams that lie in device memory, and damage that only a device's own decoder meets.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/streams/detail/envelope.hpp>
#include <vector>

#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using Floats = AnyStream<float>;

TEST_CASE("a stream goes from device memory to device memory, with the host's bytes") {
  std::size_t shift = 0;
  std::vector<AnyCompressor> all = coarse_compressors();
  all.insert(all.end(), {Fp16{}, BlockQuantizer{}, GlobalQsgd{}, ErrorBounded{.relative = 1e-3},
                         FrequencyAware{}});
  for (const AnyCompressor& compressor : all) {
    for (const std::size_t count : {0U, 1U, 1203U}) {
      INFO(description_of(compressor) << " on " << count);
      const auto values = make_field<float>(Field::noisy, Shape{count});
      const Bytes stream = Floats::compress(compressor, values);
      shift = (shift + 1) % 8;
      CHECK(same_bits(Floats::compress_within_device(compressor, values, {}, shift, stream.size()),
                      stream));
      CHECK(same_bits(Floats::decompress_within_device(compressor, stream, shift),
                      Floats::decompress(compressor, stream)));
    }
  }
}

TEST_CASE("a long stream in device memory is checked as one on the host is") {
  const auto values = make_field<double>(Field::noisy, Shape{20'001});
  const Uncompressed plain;
  Bytes stream = AnyStream<double>::compress(plain, values);
  const auto restore = [&] {
    return AnyStream<double>::decompress_within_device(plain, stream, 3);
  };
  CHECK(same_bits(
      AnyStream<double>::compress_within_device(plain, values, {}, 3, stream.size() + 9), stream));
  CHECK_THROWS_WITH(
      AnyStream<double>::compress_within_device(plain, values, {}, 0, stream.size() - 1),
      contains("max_compressed_bytes always fits"));
  CHECK(same_bits(restore(), values));
  for (const std::size_t at :
       {std::size_t{9}, std::size_t{100'000}, stream.size() - 9, stream.size() - 1}) {
    stream[at] ^= std::byte{1};
    CHECK_THROWS_WITH(restore(), contains("checksum"));
    stream[at] ^= std::byte{1};
  }
  stream.resize(GENERATE(0U, 12U, 5000U));
  CHECK_THROWS_AS(restore(), DamagedStream);
}

TEST_CASE("a device refuses just the forged messages that the host refuses") {
  using Case = std::pair<AnyCompressor, Field>;
  const Case drawn = GENERATE(
      Case{ErrorBounded{.absolute = 0.1}, Field::spiky},
      Case{ErrorBounded{.absolute = 0.5, .effort = Effort::compact, .fill = land}, Field::masked},
      Case{ErrorBounded{.absolute = 0.5, .effort = Effort::smallest, .fill = land}, Field::masked},
      Case{FrequencyAware{}, Field::terraces}, Case{TopK{.fraction = 0.02}, Field::noisy});
  const AnyCompressor& compressor = drawn.first;
  const Bytes sound = Floats::compress(compressor, make_field<float>(drawn.second, Shape{5000}));
  const std::span<const std::byte> message = detail::open_envelope(sound).message;
  const auto attempt = [](const auto& restore) -> std::optional<std::vector<float>> {
    try {
      return restore();
    } catch (const DamagedStream&) {
      return std::nullopt;
    }
  };
  int refused = 0;
  for (std::uint64_t trial = 0; trial < 60; ++trial) {
    Bytes forged = sound;
    const std::uint64_t bits = Random{5}.bits(trial);
    const std::size_t at = bits % (trial % 2 == 0 ? message.size() : 40);
    forged[static_cast<std::size_t>(message.data() - sound.data()) + at] ^= std::byte{1}
                                                                            << (bits >> 61);
    detail::write_checksum(forged);
    const auto on_host = attempt([&] { return Floats::decompress(compressor, forged); });
    const auto on_device =
        attempt([&] { return Floats::decompress_on_device(compressor, forged); });
    INFO(description_of(compressor) << ", byte " << at);
    REQUIRE(on_host.has_value() == on_device.has_value());
    refused += on_host ? 0 : 1;
    const auto are_alike = [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    };
    if (on_host && on_device) CHECK(std::ranges::equal(*on_host, *on_device, are_alike));
  }
  CHECK(refused > 5);
}

}  // namespace
}  // namespace qcomm::test
