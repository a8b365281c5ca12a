#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/checksum.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <span>
#include <string_view>
#include <vector>

// The header and the checksum around a codec's message. docs/stream-format.md specifies them.

namespace qcomm::detail {

inline constexpr int stream_version = 1;
inline constexpr std::string_view stream_magic = "QCMP";

/// The layout of a stream's values, if they had several dimensions.
enum class Order : std::uint8_t { unknown, row_major, other };

struct Envelope {
  StreamInfo info;
  Order order = Order::unknown;
  std::span<const std::byte> summary{};
  std::span<const std::byte> message{};
};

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

inline Envelope open_envelope(std::span<const std::byte> stream) {
  ByteReader bytes = unseal(stream, "stream", stream_magic, stream_version);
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
