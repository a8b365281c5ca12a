// A libFuzzer target for every decoder. Whatever the bytes are, decoding ends in values or in an
// error of the documented kinds, and the sanitizers see nothing. `scripts/lane sanitize` runs it
// briefly, or for QCOMM_FUZZ_SECONDS.

#include <algorithm>
#include <complex>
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

/// The last few values along each axis, and then the whole.
template <class T, class C>
void decode_with(const C& compressor, const std::vector<std::byte>& stream,
                 const qcomm::StreamInfo& info) {
  std::vector<std::size_t> first;
  std::vector<std::size_t> extents;
  std::size_t count = 1;
  for (std::size_t d = 0; d < info.shape.dimensions(); ++d) {
    count *= extents.emplace_back(std::min<std::size_t>(info.shape.extent(d), 5));
    first.push_back(info.shape.extent(d) - extents.back());
  }
  std::vector<T> values(count);
  // A box of some compressors needs memory for all values.
  if (info.count <= most_values || info.count > SIZE_MAX / 64) {
    try {
      qcomm::decompress_box(compressor, stream, qcomm::detail::shape_from(first),
                            qcomm::detail::shape_from(extents), values);
    } catch (const qcomm::Error&) {
      values.clear();
    }
  }
  values.resize(info.count <= most_values ? info.count : 1);
  qcomm::decompress(compressor, stream, values);
}

template <class T>
void decode(const std::vector<std::byte>& stream, const qcomm::StreamInfo& info) {
  if constexpr (qcomm::detail::Narrow<T>) {
    decode_with<T>(qcomm::ErrorBounded{.absolute = 1}, stream, info);
  } else {
    std::visit([&](const auto& compressor) { decode_with<T>(compressor, stream, info); },
               qcomm::test::decoder_for(info.compressor));
  }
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
    switch (info.type) {
      case qcomm::ElementType::float32: decode<float>(stream, info); break;
      case qcomm::ElementType::complex_float64: decode<std::complex<double>>(stream, info); break;
      case qcomm::ElementType::float16: decode<qcomm::Float16>(stream, info); break;
      case qcomm::ElementType::int16: decode<std::int16_t>(stream, info); break;
      case qcomm::ElementType::uint64: decode<std::uint64_t>(stream, info); break;
      default: decode<double>(stream, info);
    }
  } catch (const qcomm::DamagedStream&) {
    return 0;
  } catch (const qcomm::InvalidArgument&) {  // An unknown compressor, or too many values.
    return 0;
  }
  return 0;
}
