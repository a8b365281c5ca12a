// Boxes of a stored field, and bounds by region.

#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <qcomm/any_compressor.hpp>
#include <qcomm/streams/compress.hpp>
#include <vector>

#include "device/space.hpp"
#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using Index = std::array<std::size_t, 5>;

Index index_in(const Shape& shape, std::size_t position) {
  Index index{};
  for (std::size_t d = shape.dimensions(); d-- != 0; position /= shape.extent(d))
    index[d] = position % shape.extent(d);
  return index;
}

template <class F>
Shape shape_like(const Shape& shape, const F& extent) {
  Index extents{};
  for (std::size_t d = 0; d < shape.dimensions(); ++d) extents[d] = extent(d);
  return detail::shape_from(std::span{extents}.first(shape.dimensions()));
}

template <class V>
std::vector<V> cut(const std::vector<V>& whole, const Shape& shape, const Shape& first,
                   const Shape& extents) {
  std::vector<V> box(count_of(extents));
  for (std::size_t i = 0; i < box.size(); ++i) {
    std::size_t at = 0;
    for (std::size_t d = 0; d < shape.dimensions(); ++d)
      at = at * shape.extent(d) + first.extent(d) + index_in(extents, i)[d];
    box[i] = whole[at];
  }
  return box;
}

const std::array shapes{Shape{70'001}, Shape{131, 573}, Shape{35, 37, 67}, Shape{5, 7, 40, 33},
                        Shape{2, 3, 4, 50, 35}};

template <class V>
std::vector<V> field_of(const Shape& shape) {
  const auto reals = make_field<float>(Field::masked, shape);
  std::vector<V> values(reals.begin(), reals.end());
  if constexpr (detail::Complex<V>) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i].imag(reals[values.size() - 1 - i]);
  }
  return values;
}

TEMPLATE_TEST_CASE("a box has the values that the whole field has there", "", float,
                   std::complex<double>) {
  int turn = 0;
  for (const char* const stack : {"bounded(0.1, fill=-999)", "bounded(0.5, effort=smallest)",
                                  "lossless", "hadamard+block(4)"}) {
    const qcomm::AnyCompressor compressor{stack};
    for (const Shape& shape : shapes) {
      auto whole = field_of<TestType>(shape);
      const Bytes stream = compress(compressor, whole, shape);
      decompress(compressor, stream, whole);
      for (int trial = 0; trial < 3; ++trial) {
        const Random random = Random{5}.fork(++turn);
        const Shape first =
            shape_like(shape, [&](std::size_t d) { return random.bits(d) % shape.extent(d); });
        const Shape extents = shape_like(shape, [&](std::size_t d) {
          return random.bits(d + 5) % 3 == 0
                     ? 1
                     : 1 + random.bits(d + 10) % (shape.extent(d) - first.extent(d));
        });
        INFO(stack << ": " << detail::describe(extents) << " from " << detail::describe(first));
        std::vector<TestType> box(count_of(extents));
        decompress_box(compressor, stream, first, extents, box);
        CHECK((box == cut(whole, shape, first, extents)));
      }
    }
  }
}

TEST_CASE("a box needs no tile that it does not touch") {
  const ErrorBounded settings{.absolute = 0.01};
  const Shape shape{32, 64, 64};
  auto whole = make_field<float>(Field::noisy, shape);
  Bytes stream = compress(settings, whole, shape);
  decompress(settings, stream, whole);
  // The first of the four tiles gets flags that mean nothing.
  stream[static_cast<std::size_t>(detail::open_envelope(stream).message.data() - stream.data()) +
         detail::size_entry(4)] = std::byte{0x0f};
  detail::write_checksum(stream);
  std::vector<float> plane(64 * 64);
  decompress_box(settings, stream, {31, 0, 0}, {1, 64, 64}, plane);
  CHECK(plane == cut(whole, shape, {31, 0, 0}, {1, 64, 64}));
  CHECK_THROWS_AS(decompress_box(settings, stream, {0, 0, 0}, {1, 64, 64}, plane), DamagedStream);
}

TEST_CASE("a box of a stream that claims more values than memory can hold is refused") {
  const Hadamard compressor{Lossless{}};
  std::vector<std::complex<float>> values(4);
  const Bytes sound = compress(compressor, values);
  detail::Envelope envelope = detail::open_envelope(sound);
  envelope.info.shape = Shape{(std::size_t{1} << 63) + 4};
  Bytes stream = detail::write_header(envelope);
  const std::size_t start = stream.size();
  stream.insert(stream.end(), envelope.message.begin(), envelope.message.end());
  stream[start] = std::byte{1};
  stream.resize(stream.size() + detail::checksum_bytes);
  detail::write_checksum(stream);
  CHECK_THROWS_AS(decompress_box(compressor, stream, Shape{1'000'000}, Shape{4}, values),
                  DamagedStream);
}

TEST_CASE("a box of a View that was not row-major has that View's indices") {
  using Left = Kokkos::View<float**, Kokkos::LayoutLeft, Kokkos::HostSpace>;
  const Left field{"field", 6, 6};
  for (int i = 0; i < 36; ++i) field(i / 6, i % 6) = static_cast<float>(i);
  const Bytes stream = compress(Lossless{}, field);
  const Left box{"box", 2, 3};
  decompress_box(Lossless{}, stream, {1, 2}, {2, 3}, box);
  CHECK(box(1, 2) == field(2, 4));
  CHECK_THROWS_WITH(decompress_box(Lossless{}, stream, {1, 2}, {2, 3}, std::span{box.data(), 6}),
                    contains("needs a View"));
  CHECK_THROWS_WITH(decompress_box(Lossless{}, stream, {1, 2}, {3, 2}, box),
                    contains("output View has 2 x 3"));
  CHECK_THROWS_WITH(decompress_box(Lossless{}, stream, {5, 2}, {2, 3}, box),
                    contains("no part of the stream's 6 x 6"));
  CHECK_THROWS_WITH(decompress_box(Lossless{}, stream, Shape{0}, Shape{6}, box),
                    contains("no part"));
}

TEMPLATE_TEST_CASE("each region keeps its own bound, and inspect reports them", "", float,
                   std::complex<double>, std::int16_t) {
  int turn = 0;
  for (const Effort effort : {Effort::fast, Effort::smallest}) {
    for (const Shape& shape : shapes) {
      const Random random = Random{9}.fork(++turn);
      RegionBounds regions{shape_like(shape,
                                      [&](std::size_t d) {
                                        return 1 + shape.extent(d) / 5 +
                                               random.bits(d) % shape.extent(d);
                                      }),
                           {}};
      INFO(detail::describe(shape) << " in blocks of " << detail::describe(regions.block));
      const std::array ladder{0.0, 1e-4, 0.03, 1.7, 5.0, 1e300};
      for (std::size_t i = 0; i < detail::count_blocks(shape, regions.block); ++i)
        regions.bounds.push_back(ladder[random.bits(10 + i) % ladder.size()]);
      const ErrorBounded settings{.absolute = 5, .effort = effort};
      const auto values = field_of<TestType>(shape);
      const Bytes stream = compress_regions(settings, values, regions, shape);
      for (double& bound : regions.bounds) bound = std::min(bound, 5.0);
      CHECK(inspect(stream).regions.bounds == regions.bounds);
      CHECK(inspect(stream).regions.block == regions.block);
      CHECK(inspect(stream).bound == std::ranges::max(regions.bounds));

      std::vector<TestType> back(values.size());
      decompress(settings, stream, back);
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const Index index = index_in(shape, i);
        std::size_t region = 0;
        for (std::size_t d = 0; d < shape.dimensions(); ++d)
          region = region * detail::divide_up(shape.extent(d), regions.block.extent(d)) +
                   index[d] / regions.block.extent(d);
        const auto error = std::complex<double>(back[i]) - std::complex<double>(values[i]);
        if (std::max(std::abs(error.real()), std::abs(error.imag())) > regions.bounds[region])
          ++wrong;
      }
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("a loose region takes fewer bytes, and regions that do not fit are refused") {
  const ErrorBounded settings{.absolute = 1};
  const Shape shape{100, 100};
  const auto values = make_field<float>(Field::noisy, shape);
  const auto size = [&](const auto& compressor, const RegionBounds& regions) {
    return compress_regions(compressor, values, regions, shape).size();
  };
  CHECK(size(settings, {{50, 100}, {1e-3, 1}}) < size(settings, {{50, 100}, {1e-3, 1e-3}}) * 3 / 4);
  CHECK_THROWS_WITH(size(settings, {{50, 50}, {1, 1}}), contains("has 4 blocks"));
  CHECK_THROWS_WITH(size(settings, {{0, 50}, {}}), contains("cannot cut"));
  CHECK_THROWS_WITH(size(settings, {Shape{5000}, {1, 1}}), contains("cannot cut"));
  CHECK_THROWS_WITH(size(settings, {{50, 100}, {1, std::nan("")}}), contains("block 1 is"));
  CHECK_THROWS_WITH(size(ErrorBounded{.psnr = 40}, {shape, {1}}),
                    contains("cannot take bounds by region"));
  CHECK_THROWS_WITH(size(Lossless{}, {shape, {1}}), contains("cannot take bounds by region"));
  CHECK_THROWS_WITH(size(Fp16{}, {shape, {1}}), contains("cannot take bounds by region"));
}

TEST_CASE("a second round trip with regions changes nothing") {
  const Shape shape{60, 70};
  const RegionBounds regions{{30, 70}, {1e300, 0.01}};
  for (const Effort effort : {Effort::fast, Effort::smallest}) {
    const ErrorBounded settings{.relative = 0.04, .effort = effort};
    auto once = make_field<float>(Field::noisy, shape);
    decompress(settings, compress_regions(settings, once, regions, shape), once);
    auto twice = once;
    decompress(settings, compress_regions(settings, once, regions, shape), twice);
    CHECK((once == twice));
  }
}

TEST_CASE("regions and boxes are the same in device memory") {
  const ErrorBounded settings{.absolute = 1, .effort = Effort::smallest};
  const Shape shape{20, 30, 40};
  const RegionBounds regions{{10, 30, 25}, {0.01, 1, 0.3, 0}};
  auto values = make_field<float>(Field::smooth, shape);
  const Bytes stream = compress_regions(settings, values, regions, shape);
  const DeviceSpace space = new_instance();
  CHECK(compress_regions(settings, Mirror<float>{space, values}.view(), regions, shape, space) ==
        stream);

  std::vector<float> box(3 * 4 * 20);
  const Mirror<float> mirror{space, box};
  decompress_box(settings, stream, {9, 5, 15}, {3, 4, 20}, mirror.view(), space);
  mirror.fetch();
  decompress(settings, stream, values);
  CHECK(box == cut(values, shape, {9, 5, 15}, {3, 4, 20}));
}

}  // namespace
}  // namespace qcomm::test
