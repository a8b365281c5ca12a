#pragma once

#include <cstddef>
#include <qcomm/streams/detail/stream_coder.hpp>
#include <span>
#include <type_traits>
#include <vector>

// Values are a vector, span or contiguous Kokkos::View of float or double. Streams lie in host
// memory. An execution-space instance may come last.

namespace qcomm {

/// A stream that describes itself, and that every later release can read. `shape` lets a compressor
/// predict along each dimension; a View of two or three dimensions brings its own.
template <class C, class Values, class Instance = detail::FollowBuffer>
[[nodiscard]] std::vector<std::byte> compress(const C& compressor, Values&& values,
                                              const Shape& shape = {},
                                              const Instance& instance = {}) {
  std::vector<std::byte> stream;
  detail::with_stream_coder(compressor, values, instance, [&](auto& coder, const auto& input) {
    coder.compress(input, shape, [&](std::size_t size) {
      stream.resize(size);
      return std::span{stream};
    });
  });
  return stream;
}

template <class C, class Values, class Instance>
  requires(!std::is_same_v<Instance, Shape>)
[[nodiscard]] std::vector<std::byte> compress(const C& compressor, Values&& values,
                                              const Instance& instance) {
  return compress(compressor, values, Shape{}, instance);
}

/// Writes the stream at the start of `bytes`, and returns its size. If it does not fit, this throws
/// and writes nothing.
template <class C, class Values, class Bytes, class Instance = detail::FollowBuffer>
[[nodiscard]] std::size_t compress_into(const C& compressor, Values&& values, Bytes&& bytes,
                                        const Shape& shape = {}, const Instance& instance = {}) {
  std::span<std::byte> stream = detail::host_bytes(bytes);
  detail::with_stream_coder(compressor, values, instance, [&](auto& coder, const auto& input) {
    coder.compress(input, shape, [&](std::size_t size) {
      if (size > stream.size()) {
        throw InvalidArgument(detail::text("the stream takes ", size, " bytes, but the buffer has ",
                                           stream.size(), "; max_compressed_bytes always fits"));
      }
      return stream = stream.first(size);
    });
  });
  return stream.size();
}

template <class C, class Values, class Bytes, class Instance>
  requires(!std::is_same_v<Instance, Shape>)
[[nodiscard]] std::size_t compress_into(const C& compressor, Values&& values, Bytes&& bytes,
                                        const Instance& instance) {
  return compress_into(compressor, values, bytes, Shape{}, instance);
}

/// The most that `count` values of type `T` can take, whatever they and their shape are.
template <class T, class C>
[[nodiscard]] std::size_t max_compressed_bytes(const C& compressor, std::size_t count) {
  detail::validate(compressor, detail::stream_call({}));
  if (count > SIZE_MAX / 64)
    throw InvalidArgument(detail::text("no memory holds ", count, " values"));
  std::size_t bytes = 0;
  detail::with_last_compressor<T>(compressor, [&]<class Last>(const Last& last) {
    bytes = detail::max_header_bytes(compressor.describe().size(),
                                     detail::stored_summary_bytes<Last, T>()) +
            detail::stream_codec<T>(last, {}).max_bytes(count) + detail::checksum_bytes;
  });
  return bytes;
}

/// Restores a whole stream into `values`, which must have its type and length. `ErrorBounded` reads
/// its streams whatever their settings; other compressors must have those that `inspect` shows. A
/// truncated or damaged stream throws `DamagedStream` before anything is written.
template <class C, class Bytes, class Values, class Instance = detail::FollowBuffer>
void decompress(const C& compressor, Bytes&& bytes, Values&& values,
                const Instance& instance = {}) {
  static_assert(
      detail::OutputBuffer<std::remove_reference_t<Values>>,
      "qcomm writes to a vector, span or Kokkos::View of float or double that is not const.");
  detail::with_stream_coder(compressor, values, instance, [&](auto& coder, const auto& output) {
    coder.decompress(detail::host_bytes(bytes), output);
  });
}

/// Checks a whole stream, and says what it holds.
template <class Bytes>
[[nodiscard]] StreamInfo inspect(Bytes&& bytes) {
  return detail::open_envelope(detail::host_bytes(bytes)).info;
}

}  // namespace qcomm
