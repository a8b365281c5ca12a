// Fields of four and five dimensions, of integers and of 16-bit floats.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <qcomm/any_compressor.hpp>
#include <qcomm/streams/compress.hpp>
#include <vector>

#include "device/space.hpp"
#include "streams/golden.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Wide = long double;

template <class Layout>
auto four_dimensions() {
  Kokkos::View<float****, Layout, Kokkos::HostSpace> view{"field", 16, 15, 14, 13};
  for (int i = 0; i < 16 * 15 * 14 * 13; ++i) {
    const int a = i / (15 * 14 * 13), b = i / (14 * 13) % 15, c = i / 13 % 14, d = i % 13;
    view(a, b, c, d) =
        static_cast<float>(std::sin(a / 8.0) + std::sin(b / 7.0 + c / 6.0) * std::cos(d / 5.0));
  }
  return view;
}

TEST_CASE("a View of four dimensions compresses as well as when it is folded by hand") {
  const ErrorBounded settings{.relative = 1e-3};
  const auto right = four_dimensions<Kokkos::LayoutRight>();
  const std::vector<float> flat(right.data(), right.data() + right.size());
  const Bytes stream = compress(settings, right);
  CHECK(stream.size() <= compress(settings, flat, {240, 14, 13}).size());
  CHECK(stream == compress(settings, flat, {16, 15, 14, 13}));
  CHECK(inspect(stream).shape == Shape{16, 15, 14, 13});

  const auto left = four_dimensions<Kokkos::LayoutLeft>();
  const Bytes of_left = compress(settings, left);
  CHECK(inspect(of_left).shape == Shape{13, 14, 15, 16});
  decompress(settings, of_left, right);
  decompress(settings, stream, left);
  CHECK(left(3, 5, 7, 11) == right(3, 5, 7, 11));
  CHECK(std::abs(right(3, 5, 7, 11) - flat[((3 * 15 + 5) * 14 + 7) * 13 + 11]) <=
        inspect(stream).bound);

  const Kokkos::View<float****, Kokkos::LayoutRight, Kokkos::HostSpace> other{"other", 15, 16, 14,
                                                                              13};
  CHECK_THROWS_WITH(decompress(settings, stream, other), contains("16 x 15 x 14 x 13"));
  CHECK_THROWS_WITH(compress(settings, flat, {16, 15, 14, 13, 2}), contains("does not match"));
}

/// Waves around the middle of the type's range, with both of its ends among them.
template <class V>
std::vector<V> integers(Wide amplitude) {
  using Limits = std::numeric_limits<V>;
  const Wide middle = Limits::is_signed ? 0 : amplitude;
  std::vector<V> values(1500);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] =
        static_cast<V>(middle + amplitude * wave(static_cast<double>(i) / 90) * 0.99L + i % 2);
  if (sizeof(V) < 8) values[7] = Limits::max(), values[700] = Limits::min();
  return values;
}

template <class V, class C>
std::vector<V> restored(const C& compressor, const Bytes& stream) {
  std::vector<V> values(inspect(stream).count);
  decompress(compressor, stream, values);
  return values;
}

template <class V>
Wide largest_error(const std::vector<V>& a, const std::vector<V>& b) {
  Wide largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    largest = std::max(largest, std::abs(static_cast<Wide>(a[i]) - static_cast<Wide>(b[i])));
  return largest;
}

TEMPLATE_TEST_CASE("integers keep their bound, and a bound of zero loses nothing", "", std::int8_t,
                   std::uint16_t, std::int32_t, std::uint64_t) {
  const auto values = integers<TestType>(sizeof(TestType) == 1 ? 100 : 30'000);
  for (const Effort effort : {Effort::fast, Effort::compact, Effort::smallest}) {
    for (const double bound : {0.0, 0.5, 0.99, 1.0, 2.7, 40.0}) {
      const ErrorBounded settings{.absolute = bound, .effort = effort};
      INFO(settings.describe());
      const Bytes stream = compress(settings, values, {30, 50});
      CHECK(stream.size() <= max_compressed_bytes<TestType>(settings, values.size()));
      CHECK(inspect(stream).type == detail::element_type_of<TestType>());
      CHECK(largest_error(restored<TestType>(settings, stream), values) <= bound);
    }
    const ErrorBounded pointwise{.pointwise = 0.1, .effort = effort, .fill = 50};
    const auto back = restored<TestType>(pointwise, compress(pointwise, values));
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto x = static_cast<Wide>(values[i]);
      if (std::abs(static_cast<Wide>(back[i]) - x) > std::abs(x) / 10 ||
          (back[i] == 50) != (x == 50))
        ++wrong;
    }
    CHECK(wrong == 0);
  }
  CHECK(restored<TestType>(Lossless{}, compress(Lossless{}, values)) == values);
  const qcomm::AnyCompressor by_name{"bounded(absolute=0)"};
  CHECK(restored<TestType>(by_name, compress(by_name, values)) == values);
}

TEST_CASE("smooth integers take under a third of their bytes") {
  const auto values = integers<std::int16_t>(300);
  CHECK(compress(ErrorBounded{.absolute = 0, .effort = Effort::compact}, values).size() <
        2 * values.size() / 3);
}

TEST_CASE("integers that a double cannot hold come back exactly, or are refused") {
  using Limits = std::numeric_limits<std::int64_t>;
  const std::vector<std::int64_t> values{
      0, -1, 7, Limits::max(), Limits::min(), (1LL << 53) + 1, -(1LL << 61), 0x5ff0000000000001};
  const ErrorBounded settings{.absolute = 3, .effort = Effort::smallest};
  CHECK(restored<std::int64_t>(settings, compress(settings, values)) == values);
  CHECK(restored<std::int64_t>(Lossless{}, compress(Lossless{}, values)) == values);
  CHECK_THROWS_WITH(compress(Fp16{}, values), contains("beyond 2^53"));
}

TEST_CASE("no integer becomes a fill value that lies where doubles stop holding them all") {
  const std::int64_t sign = GENERATE(1, -1);
  const std::vector<std::int64_t> values{0, sign * ((std::int64_t{1} << 53) - 1000)};
  const ErrorBounded settings{.absolute = 1e5, .fill = static_cast<double>(sign) * 0x1p53};
  CHECK(restored<std::int64_t>(settings, compress(settings, values)) == values);
}

TEST_CASE("settings and outputs that do not suit the type are refused") {
  const std::vector<std::int16_t> values{1, 2, 3, 4};
  CHECK_THROWS_WITH(compress(ErrorBounded{.absolute = 1, .fill = 1e6}, values),
                    contains("cannot hold"));
  CHECK_THROWS_WITH(compress(ErrorBounded{.absolute = 0}, std::vector<float>{1}),
                    contains("above 0"));
  const ErrorBounded settings{.absolute = 1};
  CHECK_THROWS_WITH(restored<std::uint16_t>(settings, compress(settings, values)),
                    contains("4 int16 values"));
}

template <class V>
using CastOf =
    std::conditional_t<std::is_same_v<V, Float16>, detail::Binary16, detail::BrainFloat16>;

TEMPLATE_TEST_CASE("every 16-bit float keeps its bound in its own type", "", Float16, BFloat16) {
  using Cast = CastOf<TestType>;
  std::vector<TestType> values(65536);
  for (std::size_t i = 0; i < values.size(); ++i) values[i].bits = static_cast<std::uint16_t>(i);
  for (const Effort effort : {Effort::fast, Effort::smallest}) {
    for (ErrorBounded settings : {ErrorBounded{.absolute = 0.5}, ErrorBounded{.absolute = 3e-4},
                                  ErrorBounded{.absolute = 700}, ErrorBounded{.relative = 0.01},
                                  ErrorBounded{.pointwise = 0.07}}) {
      settings.effort = effort;
      settings.fill = 3;
      INFO(settings.describe());
      const Bytes stream = compress(settings, values);
      CHECK(stream.size() < 2 * values.size());
      const auto back = restored<TestType>(settings, stream);
      const Wide bound = inspect(stream).bound.value_or(0);
      CHECK(bound <= settings.absolute.value_or(1e300));
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const Wide x = Cast::widen(values[i].bits);
        const Wide y = Cast::widen(back[i].bits);
        const bool holds =
            !std::isfinite(x) || x == 3
                ? back[i].bits == values[i].bits
                : y != 3 && std::abs(x - y) <= bound + settings.pointwise.value_or(0) * std::abs(x);
        if (!holds) ++wrong;
      }
      CHECK(wrong == 0);
    }
  }
}

template <class V>
V nearest_to(double x) {
  if constexpr (std::is_integral_v<V>) {
    return static_cast<V>(
        std::clamp<double>(x, std::numeric_limits<V>::min(), std::numeric_limits<V>::max()));
  } else {
    return {static_cast<std::uint16_t>(CastOf<V>::narrow(static_cast<float>(x)))};
  }
}

TEMPLATE_TEST_CASE("a second round trip changes no integer and no 16-bit float", "", std::uint8_t,
                   std::int32_t, Float16, BFloat16) {
  for (int seed = 0; seed < 300; ++seed) {
    const Random random = Random{1}.fork(seed);
    const double amplitude = std::exp2(std::is_integral_v<TestType> ? 2 + 8 * random.uniform(0)
                                                                    : 26 * random.uniform(0) - 16);
    const double middle = amplitude * static_cast<double>(random.bits(1) % 3);
    std::vector<TestType> values(1 + random.bits(2) % 700);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = nearest_to<TestType>(middle + amplitude * wave(static_cast<double>(i)));
    const double share = std::exp2(-1 - 10 * random.uniform(3));
    const ErrorBounded settings = seed % 3 == 0   ? ErrorBounded{.relative = share}
                                  : seed % 3 == 1 ? ErrorBounded{.psnr = -20 * std::log10(share)}
                                                  : ErrorBounded{.absolute = share * amplitude};
    CAPTURE(seed, settings.describe());
    const auto once = restored<TestType>(settings, compress(settings, values));
    const auto twice = restored<TestType>(settings, compress(settings, once));
    CHECK(digest_of(twice) == digest_of(once));
  }
}

TEST_CASE("integers in device memory give the host's stream") {
  const ErrorBounded settings = GENERATE(ErrorBounded{.absolute = 2, .effort = Effort::smallest},
                                         ErrorBounded{.relative = 0.07});
  auto values =
      restored<std::int16_t>(settings, compress(settings, integers<std::int16_t>(30'000)));
  const Bytes stream = compress(settings, values);
  const DeviceSpace space = new_instance();
  const Mirror<std::int16_t> mirror{space, values};
  CHECK(compress(settings, mirror.view(), space) == stream);
  decompress(settings, stream, mirror.view(), space);
  mirror.fetch();
  CHECK(values == restored<std::int16_t>(settings, stream));
}

/// `make()` gives the stream, if it has to be added.
template <class V, class Make>
void check_stored(const std::string& kind, const Make& make) {
  const ErrorBounded reader{.absolute = 1};
  const std::string name = "v4_typed_" + kind;
  if (std::getenv("QCOMM_ADD_GOLDEN") != nullptr && !has_golden_file(name))
    write_file(
        golden_folder() / detail::text(name, ".", digest_of(restored<V>(reader, make())), ".qcmp"),
        make());
  REQUIRE(has_golden_file(name));
  for (const auto& file : std::filesystem::directory_iterator{golden_folder()}) {
    if (file.path().stem().stem() == name)
      CHECK(file.path().stem().extension() ==
            "." + digest_of(restored<V>(reader, read_file(file.path()))));
  }
}

TEST_CASE("stored streams of narrow types and with regions decode to the same bits") {
  const ErrorBounded settings{.absolute = 20, .effort = Effort::smallest};
  check_stored<std::int16_t>("int16",
                             [&] { return compress(settings, integers<std::int16_t>(900)); });
  check_stored<std::uint64_t>(
      "bits", [&] { return compress(settings, std::vector<std::uint64_t>{3, ~0ULL, 1ULL << 60}); });
  check_stored<Float16>("fp16", [&] {
    return compress(settings, std::vector<Float16>{{0x5c00}, {0x7bff}, {0xfe01}});
  });
  check_stored<float>("regions", [&] {
    const Shape shape{2, 6, 9, 10};
    return compress_regions(settings, make_field<float>(Field::smooth, shape),
                            {{1, 4, 9, 6}, {1, 0.01, 0, 99, 0.1, 0.1, 3, 1}}, shape);
  });
}

}  // namespace
}  // namespace qcomm::test
