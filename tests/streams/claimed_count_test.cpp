#include <cstddef>
#include <cstdint>
#include <qcomm/streams/compress.hpp>
#include <string>
#include <vector>

#include "support/any_stream.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

/// A stream with a sound checksum, whose message is `size` zeros.
Bytes claiming(const std::string& compressor, std::size_t count, std::size_t size) {
  detail::Envelope envelope;
  envelope.info.compressor = compressor;
  envelope.info.shape = Shape{count};
  Bytes stream = detail::write_header(envelope);
  stream.resize(stream.size() + size + detail::checksum_bytes);
  detail::write_checksum(stream);
  return stream;
}

std::vector<AnyCompressor> built_in() {
  std::vector<AnyCompressor> all = fixed_rate_compressors();
  all.emplace_back(Lossless{});
  for (const AnyCompressor& coarse : coarse_compressors()) all.push_back(coarse);
  for (const Effort effort : {Effort::fast, Effort::compact}) {
    all.emplace_back(ErrorBounded{.absolute = 1, .effort = effort});
    all.emplace_back(FrequencyAware{.effort = effort});
  }
  return all;
}

TEST_CASE("inspect refuses a count that the message cannot hold") {
  for (const AnyCompressor& chosen : built_in()) {
    const std::string compressor = description_of(chosen);
    CAPTURE(compressor);
    for (const std::size_t count : {std::size_t{1} << 29, SIZE_MAX}) {
      CHECK_THROWS_AS(inspect(claiming(compressor, count, 0)), DamagedStream);
      CHECK_THROWS_WITH(inspect(claiming(compressor, count, 8000)), contains("cannot take 8000"));
    }
    CHECK(inspect(claiming(compressor, 0, 0)).count == 0);
  }
  CHECK_THROWS_AS(inspect(claiming(Hadamard{Fp16{}}.describe(), 1 << 29, 0)), DamagedStream);
  // A user's compressor may need no bytes at all.
  CHECK(inspect(claiming("TopK(k=0)", 1 << 29, 0)).count == 1 << 29);
}

TEST_CASE("inspect takes the streams that compress best") {
  const std::vector<float> zeros(std::size_t{1} << 21);
  for (const AnyCompressor& compressor : built_in()) {
    CAPTURE(description_of(compressor));
    const Bytes stream = AnyStream<float>::compress(compressor, zeros, Shape{2048, 1024});
    CHECK(inspect(stream).count == zeros.size());
  }
}

}  // namespace
}  // namespace qcomm::test
