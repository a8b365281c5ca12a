#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <qcomm/core/shape.hpp>
#include <span>
#include <vector>

#include "support/any_compressor.hpp"

namespace qcomm::test {

using Bytes = std::vector<std::byte>;

/// The functions of streams/compress.hpp for every compressor, compiled once for float and double.
template <class T>
struct AnyStream {
  /// Views of every layout convert to it.
  using View = Kokkos::View<T***, Kokkos::LayoutStride, Kokkos::HostSpace>;

  static Bytes compress(const AnyCompressor& compressor, std::span<const T> values,
                        const Shape& shape = {});
  static std::size_t compress_into(const AnyCompressor& compressor, std::span<const T> values,
                                   std::span<std::byte> bytes, const Shape& shape = {});
  static std::size_t max_bytes(const AnyCompressor& compressor, std::size_t count);
  static void decompress_into(const AnyCompressor& compressor, std::span<const std::byte> stream,
                              std::span<T> values);
  static std::vector<T> decompress(const AnyCompressor& compressor,
                                   std::span<const std::byte> stream);

  static Bytes compress_view(const ErrorBounded& compressor, const View& view);
  static void decompress_view(const ErrorBounded& compressor, std::span<const std::byte> stream,
                              const View& view);

  /// Through device memory, on an instance of its own.
  static Bytes compress_on_device(const AnyCompressor& compressor, std::vector<T> values,
                                  const Shape& shape = {});
  static std::vector<T> decompress_on_device(const AnyCompressor& compressor,
                                             std::span<const std::byte> stream);

  /// The same with the stream in device memory too, `shift` bytes past an aligned address.
  static Bytes compress_within_device(const AnyCompressor& compressor, std::vector<T> values,
                                      const Shape& shape, std::size_t shift, std::size_t room);
  static std::vector<T> decompress_within_device(const AnyCompressor& compressor, Bytes stream,
                                                 std::size_t shift);
};

}  // namespace qcomm::test
