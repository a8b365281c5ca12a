// A libFuzzer target for every decoder. Whatever the bytes are, decoding ends in values or in an
// error of the documented kinds, and the sanitizers see nothing. `scripts/lane sanitize` runs it
// briefly, or for QCOMM_FUZZ_SECONDS.

#include <cstddef>
#include <cstdint>
#include <qcomm/streams/compress.hpp>
#include <span>
#include <variant>
#include <vector>

#include "support/any_compressor.hpp"

namespace {

/// Enough for several tiles. A stream that claims more gets too small an output.
constexpr std::size_t most_values = 100'000;

template <class T>
void decode(const std::vector<std::byte>& stream, const qcomm::StreamInfo& info) {
  std::vector<T> values(info.count <= most_values ? info.count : 1);
  std::visit([&](const auto& compressor) { qcomm::decompress(compressor, stream, values); },
             qcomm::test::decoder_for(info.compressor));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto input = std::as_bytes(std::span{data, size});
  std::vector<std::byte> stream(input.begin(), input.end());
  // No mutation would get past the checksum by chance.
  if (size >= qcomm::detail::checksum_bytes) qcomm::detail::write_checksum(stream);
  try {
    const qcomm::StreamInfo info = qcomm::inspect(stream);
    if (info.type == qcomm::ElementType::float32) {
      decode<float>(stream, info);
    } else {
      decode<double>(stream, info);
    }
  } catch (const qcomm::DamagedStream&) {
    return 0;
  } catch (const qcomm::InvalidArgument&) {  // An unknown compressor, or too many values.
    return 0;
  }
  return 0;
}
