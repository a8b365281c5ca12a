// Inputs so long that a GPU's teams each take several tiles, and wait for each other's sizes.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "device/space.hpp"
#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {
namespace {

template <class T>
void check_device_against_host(const AnyCompressor& compressor, const std::vector<T>& values,
                               const Shape& shape) {
  using S = AnyStream<T>;
  INFO(description_of(compressor) << " on " << detail::describe(shape));
  const Bytes stream = S::compress(compressor, values, shape);
  CHECK(same_bits(S::compress_on_device(compressor, values, shape), stream));
  CHECK(same_bits(S::decompress_on_device(compressor, stream), S::decompress(compressor, stream)));
}

/// A short field again and again, since making each value takes longer than coding it.
template <class T>
std::vector<T> repeated(Field field, const Shape& part, std::size_t count) {
  const std::vector<T> period = make_field<T>(field, part);
  std::vector<T> values;
  while (values.size() < count) values.insert(values.end(), period.begin(), period.end());
  values.resize(count);
  return values;
}

TEMPLATE_TEST_CASE("a field of more tiles than teams gets the host's stream", "", float, double) {
  const std::size_t teams = detail::Backend<DeviceSpace>::large_teams_at_once(DeviceSpace{});
  const Shape shape{15 * teams + 3, 25, 250};  // Two tiles for each ten planes.
  for (const Field field : {Field::noisy, Field::masked, Field::bad_ending}) {
    const auto values = repeated<TestType>(field, {13, 25, 250}, count_of(shape));
    check_device_against_host(ErrorBounded{.absolute = 1e-3, .fill = land}, values, shape);
  }
}

TEMPLATE_TEST_CASE("long lists of exceptions and of widths get the host's stream", "", float,
                   double) {
  const Shape shape{40, 900};
  for (const Field field : {Field::spiky, Field::masked, Field::terraces, Field::random_bits}) {
    auto values = make_field<TestType>(field, shape);
    std::fill_n(values.begin() + 5000, 9000, static_cast<TestType>(land));
    check_device_against_host(
        ErrorBounded{.absolute = 0.01, .effort = Effort::compact, .fill = land}, values, shape);
  }
}

TEST_CASE("rows of several blocks and rounds, and a short last one, get the host's stream") {
  const Shape shape{(std::size_t{2} << 20) + 3 * 64 + 5};
  check_device_against_host(FrequencyAware{},
                            repeated<float>(Field::noisy, Shape{64 * 900}, count_of(shape)), shape);
}

TEST_CASE("sparse values of several rounds, and ties among them, get the host's stream") {
  const Shape shape{detail::Backend<DeviceSpace>::values_in_round + 19 * detail::sparse_run + 5};
  const auto values = repeated<float>(Field::noisy, Shape{10'007}, count_of(shape));
  check_device_against_host(TopK{.fraction = 0.01}, values, shape);
  check_device_against_host(Quantized{TopK{.fraction = 0.01}, BlockQuantizer{}}, values, shape);
}

TEMPLATE_TEST_CASE("a rotation of any block gives the host's stream", "", float, double) {
  const Shape shape{(std::size_t{1} << 17) + 4096 + 2048 + 77};
  const auto values = make_field<TestType>(Field::noisy, shape);
  // The last does not fit in fast memory.
  for (const std::size_t block : {1U, 2U, 8U, 128U, 8192U, 65536U}) {
    check_device_against_host(Hadamard{BlockQuantizer{}, block}, values, shape);
  }
}

}  // namespace
}  // namespace qcomm::test
