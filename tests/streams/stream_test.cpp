#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <limits>
#include <qcomm/streams/compress.hpp>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "streams/fields.hpp"
#include "streams/golden.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

using Floats = AnyStream<float>;

constexpr ErrorBounded bounded{.absolute = 0.01};
constexpr float untouched = 12345;

std::vector<AnyCompressor> close_compressors() {
  std::vector<AnyCompressor> all = fixed_rate_compressors();
  all.emplace_back(Lossless{});
  all.emplace_back(bounded);
  all.emplace_back(FrequencyAware{.cold = 0.002});
  all.emplace_back(ErrorBounded{.psnr = 60, .effort = Effort::compact});
  all.emplace_back(ErrorBounded{.absolute = 0.01, .effort = Effort::smallest});
  return all;
}

std::vector<AnyCompressor> every_compressor() {
  std::vector<AnyCompressor> all = close_compressors();
  std::ranges::copy(coarse_compressors(), std::back_inserter(all));
  return all;
}

/// The message of the error that `call` throws.
template <class Kind>
std::string refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(accepted)";
}

std::string compress_refusal(const AnyCompressor& compressor, const Shape& shape = {}) {
  return refusal<InvalidArgument>(
      [&] { Floats::compress(compressor, std::vector<float>(6), shape); });
}

template <class Kind, class T = float>
std::string decompress_refusal(const AnyCompressor& compressor, const Bytes& stream,
                               std::size_t count) {
  const std::vector<T> before(count, untouched);
  std::vector<T> output = before;
  const std::string message =
      refusal<Kind>([&] { AnyStream<T>::decompress_into(compressor, stream, output); });
  return output == before ? message : "(written)";
}

/// A stream with a valid checksum around any header and message.
Bytes seal(const detail::Envelope& envelope) {
  Bytes stream = detail::write_header(envelope);
  stream.insert(stream.end(), envelope.message.begin(), envelope.message.end());
  stream.resize(stream.size() + detail::checksum_bytes);
  detail::write_checksum(stream);
  return stream;
}

/// The largest error on values up to 60, for one encoding.
double tolerance(const AnyCompressor& compressor) {
  if (const auto* block = std::get_if<BlockQuantizer>(&compressor))
    return 120.0 / (1 << block->bits);
  if (const auto* qsgd = std::get_if<GlobalQsgd>(&compressor)) {
    return qsgd->dithering == Dithering::linear ? 0.5 : 60;
  }
  return std::holds_alternative<Uncompressed>(compressor) ||
                 std::holds_alternative<Lossless>(compressor)
             ? 0
             : 0.25;
}

TEMPLATE_TEST_CASE("every compressor makes a stream that describes itself", "", float, double) {
  using S = AnyStream<TestType>;
  for (const AnyCompressor& compressor : close_compressors()) {
    for (const Shape& shape : {Shape{0}, Shape{3, 0, 2}, Shape{1}, Shape{7, 143}, Shape{3, 4, 5}}) {
      INFO(description_of(compressor) << " on " << detail::describe(shape));
      const auto values = make_field<TestType>(Field::noisy, shape);
      const Bytes stream = S::compress(compressor, values, shape);
      const StreamInfo info = inspect(stream);
      CHECK(info.version == (info.compressor.ends_with("effort=smallest)") ? 4 : 1));
      CHECK(info.compressor == description_of(compressor));
      CHECK(info.type == (sizeof(TestType) == 4 ? ElementType::float32 : ElementType::float64));
      CHECK(info.count == values.size());
      CHECK(info.shape == shape);
      CHECK(info.bound.has_value() == std::holds_alternative<ErrorBounded>(compressor));
      const auto restored = S::decompress(compressor, stream);
      CHECK(std::ranges::equal(values, restored, [&](double x, double y) {
        return std::abs(x - y) <= tolerance(compressor);
      }));
    }
  }
}

TEMPLATE_TEST_CASE("a staged compressor's stream holds what it keeps", "", float, double) {
  using S = AnyStream<TestType>;
  for (const std::size_t count : {0U, 1U, 1205U, 540000U}) {
    auto values = make_field<TestType>(Field::noisy, Shape{count});
    if (count != 0) values.back() = 1e6;
    const std::vector<TestType> input = values;
    const auto through = [&](const AnyCompressor& compressor) {
      const Bytes stream = S::compress(compressor, values);
      CHECK(stream.size() <= S::max_bytes(compressor, count));
      CHECK_FALSE(inspect(stream).bound);
      if (count < 2000) CHECK(same_bits(S::compress_on_device(compressor, values, {}), stream));
      return S::decompress(compressor, stream);
    };
    CHECK(through(TopK{.fraction = 1}) == input);
    std::vector<TestType> peak(count);
    if (count != 0) peak.back() = 1e6;
    CHECK(through(TopK{.fraction = 1e-9}) == peak);
    CHECK(std::ranges::equal(through(Hadamard{BlockQuantizer{}}), input,
                             [](double a, double b) { return std::abs(a - b) < 1e4; }));
    CHECK(values == input);
  }
}

TEMPLATE_TEST_CASE("a caller's buffer gets the stream, or is left alone", "", float, double) {
  using S = AnyStream<TestType>;
  const auto values = make_field<TestType>(Field::random_bits, Shape{4097});
  for (const AnyCompressor& compressor : every_compressor()) {
    INFO(description_of(compressor));
    const Bytes stream = S::compress(compressor, values);
    const Bytes blank(S::max_bytes(compressor, values.size()), std::byte{0x5a});
    REQUIRE(stream.size() <= blank.size());
    Bytes buffer = blank;
    CHECK_THROWS_AS(
        S::compress_into(compressor, values, std::span{buffer}.first(stream.size() - 1)),
        InvalidArgument);
    CHECK(same_bits(buffer, blank));

    Bytes expected = blank;  // At an odd address, with no byte to spare.
    std::ranges::copy(stream, expected.begin() + 1);
    const auto room = std::span{buffer}.subspan(1, stream.size());
    CHECK(S::compress_into(compressor, values, room) == stream.size());
    CHECK(same_bits(buffer, expected));
    CHECK(same_bits(S::decompress(compressor, room), S::decompress(compressor, stream)));
    CHECK(S::compress_into(compressor, values, buffer) == stream.size());
    CHECK_THROWS_AS(S::max_bytes(compressor, SIZE_MAX / 2), InvalidArgument);
  }
}

TEST_CASE("a View brings its shape, and comes back only into one like it") {
  using Right = Kokkos::View<float***, Kokkos::LayoutRight, Kokkos::HostSpace>;
  using Left = Kokkos::View<float***, Kokkos::LayoutLeft, Kokkos::HostSpace>;
  const Shape shape{4, 5, 6};
  std::vector<float> values = make_field<float>(Field::smooth, shape);
  const Bytes right = Floats::compress_view(bounded, Right{values.data(), 4, 5, 6});
  const Bytes left = Floats::compress_view(bounded, Left{values.data(), 6, 5, 4});
  CHECK(inspect(right).shape == shape);
  CHECK(inspect(left).shape == shape);
  CHECK(inspect(Floats::compress_view(bounded, Right{values.data(), 20, 1, 6})).shape ==
        Shape{20, 6});

  const auto expected = Floats::decompress(bounded, Floats::compress(bounded, values, shape));
  const auto restores = [&](const Bytes& stream, const Floats::View& view) {
    Floats::decompress_view(bounded, stream, view);
    return std::equal(expected.begin(), expected.end(), view.data());
  };
  CHECK(restores(right, Right{"output", 4, 5, 6}));
  CHECK(restores(left, Left{"output", 6, 5, 4}));
  CHECK(restores(left, Left{"output", 30, 1, 4}));
  CHECK(restores(left, Right{"output", 1, 120, 1}));
  CHECK_THROWS_WITH(restores(right, Left{"output", 6, 5, 4}), contains("6 x 5 x 4"));
  CHECK_THROWS_WITH(restores(left, Right{"output", 4, 5, 6}), contains("holds 6 x 5 x 4"));
  CHECK_THROWS_WITH(restores(right, Right{"output", 6, 5, 4}), contains("6 x 5 x 4"));

  CHECK(restores(right, Right{"output", 4, 1, 30}));

  const Floats::View overlapping{values.data(), Kokkos::LayoutStride{2, 1, 5, 1, 4, 30}};
  CHECK_THROWS_WITH(Floats::compress_view(bounded, overlapping), contains("may overlap"));
  CHECK_THROWS_WITH(restores(right, overlapping), contains("may overlap"));
}

TEST_CASE("a View with gaps has the stream of its values, and the gaps are left alone") {
  const ErrorBounded fine{.absolute = 0.01};
  std::vector<float> memory = make_field<float>(Field::smooth, Shape{120});
  const Floats::View gaps{memory.data(), Kokkos::LayoutStride{2, 1, 5, 6, 4, 30}};
  const auto each = [&](const auto& visit) {
    for (std::size_t i = 0; i < 40; ++i) visit(gaps(i / 20, i / 4 % 5, i % 4), i);
  };
  std::vector<float> packed(40);
  each([&](float& value, std::size_t i) { packed[i] = value; });
  const Bytes stream = Floats::compress_view(fine, gaps);
  CHECK(stream == Floats::compress(fine, packed, {2, 5, 4}));

  std::ranges::fill(memory, -7.F);
  Floats::decompress_view(fine, stream, gaps);
  each([&](float& value, std::size_t i) { packed[i] = std::exchange(value, -7.F); });
  CHECK(packed == Floats::decompress(fine, stream));
  CHECK(std::ranges::count(memory, -7.F) == 120);
}

TEST_CASE("a stream may lie in a View, or in a vector of any kind of byte") {
  std::vector<float> values = make_field<float>(Field::smooth, {4, 5});
  const Kokkos::View<const float**, Kokkos::HostSpace> input{values.data(), 4, 5};
  const Kokkos::View<char*, Kokkos::HostSpace> bytes{"stream", 200};
  const std::size_t size = compress_into(Uncompressed{}, input, bytes);
  const std::vector<unsigned char> stream(bytes.data(), bytes.data() + size);
  CHECK(inspect(stream).shape == Shape{4, 5});
  CHECK(same_bits(Floats::decompress(Uncompressed{}, std::as_bytes(std::span{stream})), values));
}

TEST_CASE("what comes back does not depend on whether a tile was worth coding") {
  const ErrorBounded coarse{.absolute = 1e-2};
  const auto restored = [&](std::size_t count) {
    const std::vector<float> values(count, 1.2345F);
    return Floats::decompress(coarse, Floats::compress(coarse, values)).back();
  };
  CHECK(restored(1) == restored(1000));
  CHECK(restored(1) != 1.2345F);
}

TEST_CASE("a shape that contradicts its View is refused") {
  const Kokkos::View<float**, Kokkos::LayoutLeft, Kokkos::HostSpace> view{"values", 10, 20};
  CHECK_THROWS_WITH(compress(Uncompressed{}, view, Shape{5, 40}), contains("the View has 10 x 20"));
  Bytes bytes(max_compressed_bytes<float>(Uncompressed{}, view.size()));
  bytes.resize(compress_into(Uncompressed{}, view, bytes, Kokkos::DefaultHostExecutionSpace{}));
  CHECK(inspect(bytes).shape == Shape{20, 10});
}

TEST_CASE("unusable settings and shapes are refused by name") {
  using Limits = std::numeric_limits<double>;
  for (const double bad : {0.0, -1.0, Limits::quiet_NaN(), Limits::infinity()}) {
    CHECK_THAT(compress_refusal(ErrorBounded{.absolute = bad}), contains("absolute is"));
    CHECK_THAT(compress_refusal(ErrorBounded{.relative = bad}), contains("relative is"));
    CHECK_THAT(compress_refusal(ErrorBounded{.pointwise = bad}), contains("pointwise is"));
    CHECK_THAT(compress_refusal(ErrorBounded{.psnr = bad}), contains("psnr is"));
  }
  CHECK_THAT(compress_refusal(ErrorBounded{}), contains("0 bounds"));
  CHECK_THAT(compress_refusal(ErrorBounded{.absolute = 1, .psnr = 1}), contains("2 bounds"));
  CHECK_THAT(compress_refusal(ErrorBounded{.absolute = 1, .effort = static_cast<Effort>(3)}),
             contains("effort is 3"));
  CHECK_THAT(compress_refusal(BlockQuantizer{.bits = 3}), contains("bits is 3"));
  CHECK_THROWS_AS(Floats::max_bytes(ErrorBounded{}, 6), InvalidArgument);
  CHECK_THAT(compress_refusal(bounded, {2, 4}), contains("2 x 4") && contains("6 values"));
  CHECK_THAT(compress_refusal(bounded, Shape{0}), contains("does not match"));
  // The product wraps around to 6.
  CHECK_THAT(compress_refusal(bounded, {SIZE_MAX / 2 + 4, 2}), contains("does not match"));
}

TEST_CASE("the wrong output or compressor is refused before anything is written") {
  const auto values = make_field<float>(Field::smooth, Shape{50});
  for (const AnyCompressor& compressor : every_compressor()) {
    const Bytes stream = Floats::compress(compressor, values);
    CHECK_THAT(decompress_refusal<InvalidArgument>(compressor, stream, 49), contains("for 49"));
    CHECK_THAT(decompress_refusal<InvalidArgument>(compressor, stream, 51), contains("for 51"));
    CHECK_THAT((decompress_refusal<InvalidArgument, double>(compressor, stream, 50)),
               contains("50 float") && contains("50 double"));
    CHECK_THAT(decompress_refusal<InvalidArgument>(BlockQuantizer{.bits = 4}, stream, 50),
               contains("made by " + description_of(compressor)));
  }
  CHECK_THAT(decompress_refusal<InvalidArgument>(bounded, Floats::compress(Fp16{}, values), 50),
             contains("made by Fp16"));
}

TEST_CASE("every truncation and every flipped bit is refused before anything is written") {
  const auto values = make_field<float>(Field::spiky, Shape{40});
  for (const AnyCompressor& compressor : every_compressor()) {
    INFO(description_of(compressor));
    Bytes stream = Floats::compress(compressor, values);
    const auto refused = [&](const Bytes& bytes) {
      return !decompress_refusal<DamagedStream>(compressor, bytes, values.size()).starts_with('(');
    };
    std::vector<std::size_t> missed_cuts;
    for (std::size_t size = 0; size < stream.size(); ++size) {
      if (!refused({stream.data(), stream.data() + size})) missed_cuts.push_back(size);
    }
    std::vector<std::size_t> missed_bits;
    for (std::size_t bit = 0; bit < 8 * stream.size(); ++bit) {
      stream[bit / 8] ^= std::byte{1} << bit % 8;
      if (!refused(stream)) missed_bits.push_back(bit);
      stream[bit / 8] ^= std::byte{1} << bit % 8;
    }
    CAPTURE(missed_cuts, missed_bits);
    CHECK(missed_cuts.empty());
    CHECK(missed_bits.empty());
    CHECK_FALSE(refused(stream));
    stream.emplace_back();
    CHECK(refused(stream));
    CHECK_THROWS_AS(inspect(stream), DamagedStream);
  }
}

TEST_CASE("an unknown version is named") {
  Bytes stream = Floats::compress(bounded, std::vector<float>(5));
  stream[4] = std::byte{5};
  detail::write_checksum(stream);
  CHECK_THAT(decompress_refusal<DamagedStream>(bounded, stream, 5), contains("has version 5"));
  CHECK_THROWS_WITH(inspect(stream), contains("has version 5"));
  CHECK_THROWS_WITH(inspect(Bytes(100)), contains("not a qcomm stream"));
}

TEST_CASE("a valid checksum does not vouch for the sizes in a stream") {
  const auto values = make_field<float>(Field::smooth, Shape{200});
  for (const AnyCompressor& compressor : every_compressor()) {
    INFO(description_of(compressor));
    const Bytes stream = Floats::compress(compressor, values);
    const detail::Envelope sound = detail::open_envelope(stream);
    REQUIRE(same_bits(seal(sound), stream));

    detail::Envelope forged = sound;
    forged.info.shape = {SIZE_MAX / 2 + 101, 2};
    CHECK_THAT(decompress_refusal<DamagedStream>(compressor, seal(forged), 200),
               contains("header"));
    forged.info.shape = Shape{SIZE_MAX / 8};
    CHECK_THAT(decompress_refusal<InvalidArgument>(compressor, seal(forged), 200),
               contains("room for 200"));
    forged = sound;
    forged.summary = std::span{stream}.first(3);
    CHECK_THAT(decompress_refusal<DamagedStream>(compressor, seal(forged), 200),
               contains("header"));
    forged = sound;
    for (std::size_t size = 0; size < sound.message.size(); size += 7) {
      forged.message = sound.message.first(size);
      CHECK_THAT(decompress_refusal<DamagedStream>(compressor, seal(forged), 200),
                 contains("damaged"));
    }
  }
}

template <class T>
void check_golden(const std::filesystem::path& path, const Bytes& stream) {
  const AnyCompressor decoder = decoder_for(inspect(stream).compressor);
  const std::string digest = path.stem().extension().string().substr(1);
  const std::vector<T> restored = AnyStream<T>::decompress(decoder, stream);
  CHECK(digest_of(restored) == digest);
  CHECK(digest_of(AnyStream<T>::decompress_on_device(decoder, stream)) == digest);
  for (const Recipe& recipe : golden_recipes()) {
    if (golden_name<T>(recipe) != path.stem().stem()) continue;
    CHECK(inspect(stream).compressor == description_of(recipe.compressor));
    CHECK(inspect(stream).shape == recipe.shape);
  }
}

TEST_CASE("stored streams decode to the same bits") {
  if (std::getenv("QCOMM_ADD_GOLDEN") != nullptr) {
    add_missing_golden_files<float>();
    add_missing_golden_files<double>();
  }
  for (const Recipe& recipe : golden_recipes()) {
    INFO(recipe.name);
    CHECK(has_golden_file(golden_name<float>(recipe)));
    CHECK(has_golden_file(golden_name<double>(recipe)));
  }
  for (const auto& file : std::filesystem::directory_iterator{golden_folder()}) {
    INFO(file.path().string());
    const Bytes stream = read_file(file.path());
    const std::string name = file.path().filename().string();
    CHECK(inspect(stream).version == (name.starts_with("v4_")   ? 4
                                      : name.starts_with("v3_") ? 3
                                                                : 1));
    if (name.starts_with("v4_typed_")) continue;  // See field_kinds_test.cpp.
    if (inspect(stream).type == ElementType::complex_float64) {
      std::vector<std::complex<double>> values(inspect(stream).count);
      decompress(ErrorBounded{.absolute = 1}, stream, values);
      CHECK(file.path().stem().extension() == "." + digest_of(values));
    } else if (inspect(stream).type == ElementType::float32) {
      check_golden<float>(file.path(), stream);
    } else {
      check_golden<double>(file.path(), stream);
    }
  }
}

}  // namespace
}  // namespace qcomm::test
