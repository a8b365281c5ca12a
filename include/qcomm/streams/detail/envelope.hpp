#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/checksum.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/buffer.hpp>
#include <qcomm/streams/detail/element_types.hpp>
#include <qcomm/streams/detail/regions.hpp>
#include <qcomm/streams/stream_info.hpp>
#include <span>
#include <string_view>
#include <vector>

// The header and the checksum around a codec's message. docs/stream-format.md specifies them.

namespace qcomm::detail {

/// Each version is written only where what it adds may be needed.
inline constexpr int newest_stream_version = 4;
inline constexpr std::string_view stream_magic = "QCMP";

/// The layout of a stream's values, if they had several dimensions.
enum class Order : std::uint8_t { unknown, row_major, other };

// In the first byte of flags, and in the second, which only some streams of version 4 have.
inline constexpr int has_doubles = 4;
inline constexpr int has_bound = 8;
inline constexpr int has_more_flags = 64;
inline constexpr int has_complex_values = 128;
inline constexpr int has_five_extents = 1;
inline constexpr int has_source = 2;
inline constexpr int has_regions = 4;
inline constexpr int has_cube_tiles = 8;

struct Envelope {
  StreamInfo info;
  Order order = Order::unknown;
  /// How the values lay in the View that was compressed, if the stream has them in another order.
  Arrangement source{};
  std::span<const std::byte> summary{};
  std::span<const std::byte> message{};
  /// Whether the message begins as one of `Lossless` does. A user's compressor may have that name.
  bool begins_with_zeros = false;
  bool has_cubes = false;  ///< As in `BoxCodec`.
  bool as_bits = false;    ///< As in `NarrowType`.
};

inline std::size_t max_header_bytes(std::size_t count, std::size_t description,
                                    std::size_t summary) {
  // Each extent of a source is 2 or more, and none of its numbers is above the count.
  std::size_t source = 0;
  for (std::size_t d = 0; d < Arrangement::max_dimensions && count >> d > 1; ++d)
    source += 2 * varint_bytes(count) + 1;
  const std::size_t extents =
      count == 0 ? most_extents * longest_varint : varint_bytes(count) + most_extents;
  return stream_magic.size() + 3 + sizeof(double) + extents + 2 * longest_varint + source +
         description + summary;
}

/// The narrow types are numbered from 1, and the last two have second numbers for `as_bits`.
inline constexpr int last_wide_type = static_cast<int>(ElementType::complex_float64);
inline constexpr int narrow_types = static_cast<int>(ElementType::uint64) - last_wide_type;

inline int more_flags_for(const Envelope& envelope) {
  const StreamInfo& info = envelope.info;
  const int narrow =
      std::max(static_cast<int>(info.type) - last_wide_type, 0) + (envelope.as_bits ? 2 : 0);
  return (info.shape.dimensions() == 5 ? has_five_extents : 0) |
         (envelope.source.is_row_major() ? 0 : has_source) |
         (info.regions.block.dimensions() != 0 ? has_regions : 0) |
         (envelope.has_cubes ? has_cube_tiles : 0) | narrow << 4;
}

/// Whether a stack with this description cuts its tiles as cubes.
inline bool describes_cubes(std::string_view stack) {
  return stack.find("effort=smallest") != std::string_view::npos;
}

inline int version_for(const Envelope& envelope) {
  const std::string_view stack = envelope.info.compressor;
  const auto has = [&](std::string_view words) {
    return stack.find(words) != std::string_view::npos;
  };
  // Only a large tile of `compact` can have four states for its widths, or contexts.
  const bool has_new_tiles =
      has("ErrorBounded(") &&
      (describes_cubes(stack) || (has("effort=compact") && envelope.info.count > 16384));
  if (has_new_tiles || envelope.info.shape.dimensions() > 3 ||
      (more_flags_for(envelope) & ~has_source) != 0)
    return 4;
  if (is_complex(envelope.info.type)) return 3;
  return envelope.source.is_row_major() ? 1 : 2;
}

inline std::vector<std::byte> write_header(const Envelope& envelope) {
  const StreamInfo& info = envelope.info;
  std::vector<std::byte> header(
      max_header_bytes(SIZE_MAX, info.compressor.size(), envelope.summary.size()) +
      max_region_bytes(info.regions));
  std::byte* next = header.data();
  const auto put = [&next](std::span<const std::byte> bytes) {
    next = std::copy(bytes.begin(), bytes.end(), next);
  };
  put(std::as_bytes(std::span{stream_magic}));
  const int version = version_for(envelope);
  *next++ = static_cast<std::byte>(version);
  const int more = version > 3 ? more_flags_for(envelope) : 0;
  *next++ = static_cast<std::byte>(
      (info.shape.dimensions() > 3 ? 0 : static_cast<int>(info.shape.dimensions())) |
      (is_double(info.type) ? has_doubles : 0) | (is_complex(info.type) ? has_complex_values : 0) |
      (info.bound ? has_bound : 0) | static_cast<int>(envelope.order) << 4 |
      (more != 0 ? has_more_flags : 0));
  if (more != 0) *next++ = static_cast<std::byte>(more);
  for (std::size_t d = 0; d < info.shape.dimensions(); ++d)
    next = write_varint(next, info.shape.extent(d));
  if (const Arrangement& source = envelope.source;
      version > 3 ? (more & has_source) != 0 : version > 1) {
    next = write_varint(next, source.dimensions());
    for (std::size_t d = 0; d < source.dimensions(); ++d)
      next = write_varint(write_varint(next, source.extents[d]), source.strides[d]);
  }
  if (info.bound) put(std::as_bytes(std::span{&*info.bound, 1}));
  for (const auto field : {std::as_bytes(std::span{info.compressor}), envelope.summary}) {
    next = write_varint(next, field.size());
    put(field);
  }
  if ((more & has_regions) != 0) next = write_regions(next, info.regions);
  header.resize(static_cast<std::size_t>(next - header.data()));
  return header;
}

/// Returns whether the extents and strides that it has read arrange exactly `count` values.
inline bool read_source(ByteReader& bytes, std::size_t count, Envelope& envelope) {
  Arrangement& source = envelope.source;
  const std::size_t dimensions = bytes.read_varint();
  if (dimensions == 0) return envelope.info.version == 3;
  if (envelope.order != Order::row_major || dimensions < 2 ||
      dimensions > Arrangement::max_dimensions)
    return false;
  for (std::size_t d = 0; d < dimensions; ++d) {
    source.extents[d] = bytes.read_varint();
    source.strides[d] = bytes.read_varint();
    if (source.extents[d] < 2 || count % source.extents[d] != 0) return false;
    count /= source.extents[d];
  }
  return count == 1 && source.extents_in_memory()[0] != 0;
}

/// Sets the element type, and returns whether the flags agree on one.
inline bool read_type(int flags, int narrow, Envelope& envelope) {
  ElementType& type = envelope.info.type;
  type = element_type((flags & has_doubles) != 0, (flags & has_complex_values) != 0);
  if (narrow == 0) return !is_complex(type) || envelope.info.version > 2;
  if (narrow > narrow_types + 2 || is_complex(type)) return false;
  envelope.as_bits = narrow > narrow_types;
  type = static_cast<ElementType>(last_wide_type + narrow - (envelope.as_bits ? 2 : 0));
  return is_double(type) == ((flags & has_doubles) != 0);
}

/// Whether the header that begins so has a table of regions, and may therefore have any size.
inline bool lists_regions(std::span<const std::byte> head) {
  const auto has = [&](std::size_t at, int flag) {
    return (static_cast<int>(head[stream_magic.size() + at]) & flag) != 0;
  };
  return head.size() > stream_magic.size() + 2 && has(1, has_more_flags) && has(2, has_regions);
}

/// The stream may lie anywhere. `head` is its start in host memory, and has the whole header.
inline Envelope open_envelope(std::span<const std::byte> stream, std::span<const std::byte> head,
                              FunctionRef<bool()> is_intact) {
  ByteReader bytes =
      unseal(head, stream.size(), is_intact, "stream", stream_magic, newest_stream_version);
  const int flags = bytes.read<std::uint8_t>();
  const int more = (flags & has_more_flags) != 0 ? bytes.read<std::uint8_t>() : 0;
  Envelope envelope{.info = {},
                    .order = static_cast<Order>(flags >> 4 & 3),
                    .has_cubes = (more & has_cube_tiles) != 0};
  StreamInfo& info = envelope.info;
  info.version = static_cast<int>(head[stream_magic.size()]);
  const int dimensions = (flags & 3) != 0 ? flags & 3 : 4 + (more & has_five_extents);
  bool is_sound = read_type(flags, more >> 4, envelope) && envelope.order <= Order::other &&
                  (info.version > 3 || (dimensions < 4 && (flags & has_more_flags) == 0));
  info.shape = read_shape(bytes, static_cast<std::size_t>(dimensions));
  info.count = 1;
  for (const std::size_t extent : padded(info.shape)) info.count *= extent;
  is_sound = is_sound && fits(info.shape, info.count);
  if (info.version > 3 ? (more & has_source) != 0 : info.version > 1)
    is_sound = is_sound && read_source(bytes, info.count, envelope);
  if ((flags & has_bound) != 0) info.bound = bytes.read<double>();
  const auto field = [&bytes] {
    const std::size_t size = bytes.read_varint();
    const std::byte* const first = bytes.take(size);
    return std::span{first, bytes.failed() ? 0 : size};
  };
  for (const std::byte byte : field()) info.compressor.push_back(static_cast<char>(byte));
  envelope.summary = field();
  if ((more & has_regions) != 0)
    is_sound = is_sound && read_regions(bytes, info.shape, info.regions);
  if (bytes.failed() || !is_sound) throw DamagedStream("the stream's header is damaged");
  envelope.message = stream.first(stream.size() - checksum_bytes)
                         .subspan(static_cast<std::size_t>(bytes.next() - head.data()));
  envelope.begins_with_zeros = bytes.read<std::uint64_t>() == 0;
  return envelope;
}

inline Envelope open_envelope(std::span<const std::byte> stream) {
  return open_envelope(stream, stream, [&] { return ends_with_checksum(stream); });
}

inline constexpr std::size_t most_in_tiles = 32768 / 4;  // A tile, and the field with its size.

/// The most values that a byte of a built-in compressor's message can stand for. Nothing is known
/// of a user's, which may need no bytes at all.
inline std::optional<std::size_t> most_values_per_byte(const Envelope& envelope) {
  std::string_view compressor = envelope.info.compressor;
  constexpr std::string_view rotation = "Hadamard(";
  while (compressor.starts_with(rotation)) compressor.remove_prefix(rotation.size());
  const std::string_view name = compressor.substr(0, compressor.find_first_of("(,"));
  if (name == "ErrorBounded" || (name == "Lossless" && envelope.begins_with_zeros))
    return most_in_tiles;
  if (name == "FrequencyAware") return (1 << 20) / 16;  // A block, and its bound and size.
  // Users have a TopK of their own too often for that name alone to tell.
  if (name == "SparseQsgd" || compressor.starts_with("TopK(fraction=") ||
      compressor.starts_with("Quantized(TopK(fraction=")) {
    return 32768 / 8;  // A run, and its header.
  }
  if (compressor.starts_with("AdaptiveQuantizer(bits=")) return 8;
  if (compressor.starts_with("NOfM(n=") || compressor.starts_with("Quantized(NOfM(n="))
    return 256;  // A group, and the byte with its place.
  for (const char* dense :
       {"Uncompressed", "Fp32", "Fp16", "Bf16", "BlockQuantizer", "GlobalQsgd", "Signs"}) {
    if (name == dense) return 8;
  }
  return std::nullopt;
}

inline DamagedStream wrong_size(std::size_t count, std::size_t size) {
  return DamagedStream{
      text("the stream is damaged: ", count, " values cannot take ", size, " bytes")};
}

/// Throws `DamagedStream` if the message cannot hold as many values as the header claims.
inline void check_count(const Envelope& envelope, bool has_tiles = false) {
  const std::size_t count = envelope.info.count;
  const std::size_t size = envelope.message.size();
  const std::optional<std::size_t> most =
      has_tiles ? most_in_tiles : most_values_per_byte(envelope);
  if (most && count != 0 && (count - 1) / *most >= size) throw wrong_size(count, size);
}

/// The header, for a caller who will allocate as many values as it claims. Its shape is that of the
/// values as a flat buffer gets them.
inline StreamInfo plausible_info(Envelope envelope) {
  check_count(envelope);
  const Arrangement::Numbers extents = envelope.source.extents_in_memory();
  const Shape in_memory =
      extents[3] != 0 && envelope.info.version > 3 ? deep_shape_of(extents) : shape_of(extents);
  if (in_memory.dimensions() != 0 && envelope.info.shape.dimensions() > 1)
    envelope.info.shape = in_memory;
  return envelope.info;
}

}  // namespace qcomm::detail
