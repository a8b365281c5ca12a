#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/detail/arithmetic.hpp>
#include <qcomm/kernels/varint.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <span>
#include <string_view>
#include <vector>

// The header and the checksum around a codec's message. docs/stream-format.md specifies them.

namespace qcomm::detail {

inline constexpr int stream_version = 1;
inline constexpr std::string_view stream_magic = "QCMP";
inline constexpr std::size_t checksum_bytes = 8;

/// The layout of a stream's values, if they had several dimensions.
enum class Order : std::uint8_t { unknown, row_major, other };

struct Envelope {
  StreamInfo info;
  Order order = Order::unknown;
  std::span<const std::byte> summary{};
  std::span<const std::byte> message{};
};

/// Each word is scrambled one to one and then added, so any change within one word always shows.
inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  std::uint64_t sum = scramble(bytes.size());
  std::uint64_t key = 0;
  const auto add = [&](std::uint64_t word) {
    sum += scramble(word + (key += 0x9e3779b97f4a7c15U));
  };
  std::size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) add(read_as<std::uint64_t>(&bytes[at]));
  std::array<std::byte, 8> last{};
  std::copy(bytes.begin() + static_cast<std::ptrdiff_t>(at), bytes.end(), last.begin());
  add(read_as<std::uint64_t>(last.data()));
  return sum;
}

inline std::size_t max_header_bytes(std::size_t description, std::size_t summary) {
  return stream_magic.size() + 2 + sizeof(double) + 5 * longest_varint + description + summary;
}

inline std::vector<std::byte> write_header(const Envelope& envelope) {
  const StreamInfo& info = envelope.info;
  std::vector<std::byte> header(max_header_bytes(info.compressor.size(), envelope.summary.size()));
  std::byte* next = header.data();
  const auto put = [&next](std::span<const std::byte> bytes) {
    next = std::copy(bytes.begin(), bytes.end(), next);
  };
  put(std::as_bytes(std::span{stream_magic}));
  *next++ = std::byte{stream_version};
  *next++ = static_cast<std::byte>(static_cast<int>(info.shape.dimensions()) |
                                   (info.type == ElementType::float64 ? 4 : 0) |
                                   (info.bound ? 8 : 0) | static_cast<int>(envelope.order) << 4);
  for (std::size_t d = 0; d < info.shape.dimensions(); ++d)
    next = write_varint(next, info.shape.extent(d));
  if (info.bound) put(std::as_bytes(std::span{&*info.bound, 1}));
  for (const auto field : {std::as_bytes(std::span{info.compressor}), envelope.summary}) {
    next = write_varint(next, field.size());
    put(field);
  }
  header.resize(static_cast<std::size_t>(next - header.data()));
  return header;
}

/// The last bytes of `stream` become the checksum of the others.
inline void write_checksum(std::span<std::byte> stream) {
  const std::size_t size = stream.size() - checksum_bytes;
  write_as(&stream[size], checksum(stream.first(size)));
}

/// Returns what lies between the version and the checksum.
inline ByteReader verify(std::span<const std::byte> stream) {
  constexpr std::size_t start = stream_magic.size() + 1;
  if (stream.size() < start + checksum_bytes) {
    throw DamagedStream(text("the stream is cut short: it has only ", stream.size(), " bytes"));
  }
  if (!std::ranges::equal(stream.first(stream_magic.size()),
                          std::as_bytes(std::span{stream_magic}))) {
    throw DamagedStream("these bytes are not a qcomm stream");
  }
  if (const auto version = static_cast<int>(stream[start - 1]); version != stream_version) {
    throw DamagedStream(text("the stream has version ", version, ", and this qcomm reads version ",
                             stream_version, ": it is from a newer release, or damaged"));
  }
  const std::size_t size = stream.size() - checksum_bytes;
  if (read_as<std::uint64_t>(&stream[size]) != checksum(stream.first(size))) {
    throw DamagedStream("the stream is damaged or cut short: its checksum does not match");
  }
  return {&stream[start], size - start};
}

inline Envelope open_envelope(std::span<const std::byte> stream) {
  ByteReader bytes = verify(stream);
  const int flags = bytes.read<std::uint8_t>();
  const int dimensions = flags & 3;
  std::array<std::size_t, 3> extents{1, 1, 1};
  for (int d = 0; d < dimensions; ++d) extents[static_cast<std::size_t>(d)] = bytes.read_varint();
  Envelope envelope{.info = {}, .order = static_cast<Order>(flags >> 4)};
  StreamInfo& info = envelope.info;
  info.version = stream_version;
  info.type = (flags & 4) != 0 ? ElementType::float64 : ElementType::float32;
  info.count = extents[0] * extents[1] * extents[2];
  info.shape =
      dimensions == 3 ? Shape{extents[0], extents[1], extents[2]} : Shape{extents[0], extents[1]};
  if (dimensions == 1) info.shape = Shape{extents[0]};
  if ((flags & 8) != 0) info.bound = bytes.read<double>();
  const auto field = [&bytes] {
    const std::size_t size = bytes.read_varint();
    const std::byte* const first = bytes.take(size);
    return std::span{first, bytes.failed() ? 0 : size};
  };
  for (const std::byte byte : field()) info.compressor.push_back(static_cast<char>(byte));
  envelope.summary = field();
  if (bytes.failed() || dimensions == 0 || envelope.order > Order::other ||
      !fits(info.shape, info.count)) {
    throw DamagedStream("the stream's header is damaged");
  }
  envelope.message = {bytes.next(), bytes.left()};
  return envelope;
}

}  // namespace qcomm::detail
