#include "support/any_stream.hpp"

#include <qcomm/streams/compress.hpp>
#include <variant>

#include "device/space.hpp"

namespace qcomm::test {

template <class T>
Bytes AnyStream<T>::compress(const AnyCompressor& compressor, std::span<const T> values,
                             const Shape& shape) {
  return std::visit([&](const auto& c) { return qcomm::compress(c, values, shape); }, compressor);
}

template <class T>
std::size_t AnyStream<T>::compress_into(const AnyCompressor& compressor, std::span<const T> values,
                                        std::span<std::byte> bytes, const Shape& shape) {
  return std::visit([&](const auto& c) { return qcomm::compress_into(c, values, bytes, shape); },
                    compressor);
}

template <class T>
std::size_t AnyStream<T>::max_bytes(const AnyCompressor& compressor, std::size_t count) {
  return std::visit([&](const auto& c) { return max_compressed_bytes<T>(c, count); }, compressor);
}

template <class T>
void AnyStream<T>::decompress_into(const AnyCompressor& compressor,
                                   std::span<const std::byte> stream, std::span<T> values) {
  std::visit([&](const auto& c) { qcomm::decompress(c, stream, values); }, compressor);
}

template <class T>
std::vector<T> AnyStream<T>::decompress(const AnyCompressor& compressor,
                                        std::span<const std::byte> stream) {
  std::vector<T> values(inspect(stream).count);
  decompress_into(compressor, stream, values);
  return values;
}

template <class T>
Bytes AnyStream<T>::compress_view(const ErrorBounded& compressor, const View& view) {
  return qcomm::compress(compressor, view, Kokkos::DefaultHostExecutionSpace{});
}

template <class T>
void AnyStream<T>::decompress_view(const ErrorBounded& compressor,
                                   std::span<const std::byte> stream, const View& view) {
  qcomm::decompress(compressor, stream, view, Kokkos::DefaultHostExecutionSpace{});
}

template <class T>
Bytes AnyStream<T>::compress_on_device(const AnyCompressor& compressor, std::vector<T> values,
                                       const Shape& shape) {
  const DeviceSpace space = new_instance();
  const Mirror<T> mirror{space, values, 1};
  const DeviceView<T> view = mirror.view();
  return std::visit([&](const auto& c) { return qcomm::compress(c, view, shape, space); },
                    compressor);
}

template <class T>
std::vector<T> AnyStream<T>::decompress_on_device(const AnyCompressor& compressor,
                                                  std::span<const std::byte> stream) {
  std::vector<T> values(inspect(stream).count);
  const DeviceSpace space = new_instance();
  const Mirror<T> mirror{space, values, 1};
  const DeviceView<T> view = mirror.view();
  std::visit([&](const auto& c) { qcomm::decompress(c, stream, view, space); }, compressor);
  mirror.fetch();
  return values;
}

template <class T>
Bytes AnyStream<T>::compress_within_device(const AnyCompressor& compressor, std::vector<T> values,
                                           const Shape& shape, std::size_t shift,
                                           std::size_t room) {
  const DeviceSpace space = new_instance();
  Bytes stream(room);
  const Mirror<T> from{space, values};
  const Mirror<std::byte> to{space, stream, shift};
  const std::size_t size = std::visit(
      [&](const auto& c) { return qcomm::compress_into(c, from.view(), to.view(), shape, space); },
      compressor);
  to.fetch();
  stream.resize(size);
  return stream;
}

template <class T>
std::vector<T> AnyStream<T>::decompress_within_device(const AnyCompressor& compressor, Bytes stream,
                                                      std::size_t shift) {
  const DeviceSpace space = new_instance();
  const Mirror<std::byte> from{space, stream, shift};
  detail::Backend<DeviceSpace>::fence(space);
  std::vector<T> values(inspect(from.view()).count);
  const Mirror<T> to{space, values};
  std::visit([&](const auto& c) { qcomm::decompress(c, from.view(), to.view(), space); },
             compressor);
  to.fetch();
  return values;
}

template struct AnyStream<float>;
template struct AnyStream<double>;

}  // namespace qcomm::test
