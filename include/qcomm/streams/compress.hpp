#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstddef>
#include <qcomm/streams/detail/dispatch.hpp>
#include <span>
#include <type_traits>
#include <vector>

namespace qcomm {

/// Compresses `values` into a stream: bytes with a header and a checksum, which every later release
/// can read. It involves no other rank. `values` is a vector, span or Kokkos::View of
/// float or double, real or complex; or a contiguous one of 16-bit floats or integers. `shape` lets
/// a compressor predict along each dimension; a View has its own. The work runs on the
/// execution-space `instance`, if one is given.
///
/// It throws `InvalidArgument` for unusable settings, for a compressor that keeps state, for a View
/// that overlaps itself, and for a shape that does not match the values.
template <class C, class Values, class Instance = detail::FollowBuffer>
[[nodiscard]] std::vector<std::byte> compress(const C& compressor, Values&& values,
                                              const Shape& shape = {},
                                              const Instance& instance = {}) {
  std::vector<std::byte> stream;
  detail::with_stream_coder<std::vector<std::byte>>(
      compressor, values, shape, instance, [&](auto& coder, const auto& input) {
        coder.compress(input, shape, nullptr, false, [&](std::size_t size) {
          stream.resize(size);
          return std::span{stream};
        });
      });
  return stream;
}

/// A `compress` on an execution-space instance, without a shape.
template <class C, class Values, class Instance>
  requires(!std::is_same_v<Instance, Shape>)
[[nodiscard]] std::vector<std::byte> compress(const C& compressor, Values&& values,
                                              const Instance& instance) {
  return compress(compressor, values, Shape{}, instance);
}

/// Like `compress` with an `ErrorBounded`, but each block of the field keeps to its own bound,
/// where that is tighter than the compressor's. It also throws `InvalidArgument` for another
/// compressor, for a bound that is `pointwise` or `psnr`, and for regions that do not match the
/// shape.
template <class C, class Values, class Instance = detail::FollowBuffer>
[[nodiscard]] std::vector<std::byte> compress_regions(const C& compressor, Values&& values,
                                                      const RegionBounds& regions,
                                                      const Shape& shape = {},
                                                      const Instance& instance = {}) {
  std::vector<std::byte> stream;
  detail::with_stream_coder<std::vector<std::byte>>(
      compressor, values, shape, instance, [&](auto& coder, const auto& input) {
        coder.compress(input, shape, &regions, false, [&](std::size_t size) {
          stream.resize(size);
          return std::span{stream};
        });
      });
  return stream;
}

/// Like `compress`, but it writes the stream at the start of `bytes`, and returns its size. For
/// values in device memory, `bytes` may be there too. If the stream does not fit, it throws
/// `InvalidArgument` and writes nothing.
template <class C, class Values, class Bytes, class Instance = detail::FollowBuffer>
[[nodiscard]] std::size_t compress_into(const C& compressor, Values&& values, Bytes&& bytes,
                                        const Shape& shape = {}, const Instance& instance = {}) {
  std::span<std::byte> stream = detail::byte_span(bytes);
  detail::with_stream_coder<std::remove_reference_t<Bytes>>(
      compressor, values, shape, instance, [&](auto& coder, const auto& input) {
        coder.compress(input, shape, nullptr, detail::is_on_device(bytes), [&](std::size_t size) {
          if (size > stream.size()) {
            throw InvalidArgument(detail::text("the stream takes ", size,
                                               " bytes, but the buffer has ", stream.size(),
                                               "; max_compressed_bytes always fits"));
          }
          return stream = stream.first(size);
        });
      });
  return stream.size();
}

/// A `compress_into` on an execution-space instance, without a shape.
template <class C, class Values, class Bytes, class Instance>
  requires(!std::is_same_v<Instance, Shape>)
[[nodiscard]] std::size_t compress_into(const C& compressor, Values&& values, Bytes&& bytes,
                                        const Instance& instance) {
  return compress_into(compressor, values, bytes, Shape{}, instance);
}

/// Returns the largest size of a stream of `count` values of type `T`, whatever they and their
/// shape are. It throws `InvalidArgument` for a compressor that `compress` refuses, and for a count
/// above `SIZE_MAX / 64`.
template <class T, class C>
[[nodiscard]] std::size_t max_compressed_bytes(const C& compressor, std::size_t count) {
  using Coded = detail::CodedAs<T>;
  const detail::FieldRequest request{.narrow = detail::narrow_type(detail::element_type_of<T>())};
  detail::validate_for_stream(compressor, {}, request);
  if (count > SIZE_MAX / 64)
    throw InvalidArgument(detail::text("no memory holds ", count, " values"));
  if constexpr (detail::Complex<T>) {
    return max_compressed_bytes<typename T::value_type>(compressor, 2 * count);
  } else if constexpr (StagedCompressor<C>) {
    using Host = Kokkos::DefaultHostExecutionSpace;
    const auto host = detail::instance_or_default<Host>(detail::FollowBuffer{});
    return detail::StreamCoder<Coded, Host>{detail::view_of<Coded, Host>(compressor),
                                            compressor.describe(), host,
                                            detail::element_type_of<T>()}
        .max_bytes(count);
  } else {  // This way starts no Kokkos and compiles no kernel.
    const detail::StandardFloatEnvironment environment;
    const auto codec = detail::make_codec<Coded>(compressor, detail::stream_call({}, &request),
                                                 detail::empty_summary<C, Coded>());
    std::size_t summary = 0;
    if constexpr (SummarizingCompressor<C, Coded> && !detail::SelfContainedCodec<decltype(codec)>)
      summary = sizeof(typename C::Summary);
    return detail::max_header_bytes(count, compressor.describe().size(), summary) +
           codec.max_bytes(count) + detail::checksum_bytes;
  }
}

/// Restores a whole stream into `values`. If those are in device memory, the stream may be there
/// too. `ErrorBounded` reads its streams whatever their settings; other compressors must have the
/// settings that `inspect` shows.
///
/// It throws `DamagedStream` for a truncated or corrupted stream, and `InvalidArgument` if the
/// compressor does not match it or `values` has another type, length or shape. Those checks come
/// before anything is written.
template <class C, class Bytes, class Values, class Instance = detail::FollowBuffer>
void decompress(const C& compressor, Bytes&& bytes, Values&& values,
                const Instance& instance = {}) {
  detail::restore(compressor, bytes, nullptr, values, instance);
}

/// Restores only a box of a stream: `extents` values along each axis, from the index `first`. Both
/// have a number for each of the field's dimensions, and `values` has the size of the box.
/// `ErrorBounded` and `Lossless` decode only the tiles that the box touches.
///
/// It throws what `decompress` throws, and `InvalidArgument` for a box that leaves the field.
template <class C, class Bytes, class Values, class Instance = detail::FollowBuffer>
void decompress_box(const C& compressor, Bytes&& bytes, const Shape& first, const Shape& extents,
                    Values&& values, const Instance& instance = {}) {
  using X = std::remove_cvref_t<Values>;
  detail::StreamBox box{first, extents, 1};
  if constexpr (Kokkos::is_view<X>::value) box.rank = static_cast<std::size_t>(X::traits::rank);
  detail::restore(compressor, bytes, &box, values, instance);
}

/// Verifies the checksum of a whole stream, in host or device memory, and returns its header. It
/// throws `DamagedStream` if the stream is truncated, corrupted or of an unknown version, or if it
/// claims more values than a built-in compressor can store in its bytes.
template <class Bytes>
[[nodiscard]] StreamInfo inspect(Bytes&& bytes) {
  using X = std::remove_reference_t<Bytes>;
  using Traits = detail::BufferTraits<X>;
  const std::span<const std::byte> stream = detail::byte_span(bytes);
  if constexpr (detail::InEitherMemory<X>) {
    if (detail::is_on_device(bytes)) return detail::inspect_on<typename Traits::Device>(stream);
  }
  if constexpr (detail::OnHost<X>) {
    return detail::plausible_info(detail::open_envelope(stream));
  } else {
    return detail::inspect_on<typename Traits::Space>(stream);
  }
}

}  // namespace qcomm
