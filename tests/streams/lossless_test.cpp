#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/qcomm.hpp>
#include <random>
#include <vector>

#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"
#include "support/isa_levels.hpp"

namespace qcomm::test {
namespace {

template <class T>
using Word = detail::Level<T>;

/// Random bits, of which only those in `mask` may be set, and those in `ones` always are.
template <class T>
std::vector<T> random_bits(std::size_t count, Word<T> mask, Word<T> ones = 0) {
  std::mt19937_64 random{count};
  std::vector<T> values(count);
  for (T& value : values) value = std::bit_cast<T>((static_cast<Word<T>>(random()) & mask) | ones);
  return values;
}

/// Returns the stream's share of the values' bytes.
template <class T>
double check_round_trip(const std::vector<T>& values, const Shape& shape = {}) {
  const Bytes stream = AnyStream<T>::compress_on_device(Lossless{}, values, shape);
  CHECK(same_bits(AnyStream<T>::decompress_on_device(Lossless{}, stream), values));
  for (const detail::Isa isa : usable_isas()) {
    const ScopedIsa scope{isa};
    CHECK(AnyStream<T>::compress(Lossless{}, values, shape) == stream);
    CHECK(same_bits(AnyStream<T>::decompress(Lossless{}, stream), values));
  }
  CHECK(stream.size() <= AnyStream<T>::max_bytes(Lossless{}, values.size()));
  return static_cast<double>(stream.size()) / static_cast<double>(values.size() * sizeof(T));
}

}  // namespace

TEMPLATE_TEST_CASE("Lossless restores every bit, at every width", "", float, double) {
  using W = Word<TestType>;
  constexpr int bits = 8 * sizeof(W);
  constexpr W sign = W{1} << (bits - 1);
  const W infinity = std::bit_cast<W>(static_cast<TestType>(HUGE_VAL));
  for (int width = 0; width < bits; ++width) {
    INFO(width);
    const W low = (W{1} << width) - 1;
    check_round_trip(random_bits<TestType>(301, low));
    check_round_trip(random_bits<TestType>(301, ~low));
    check_round_trip(
        random_bits<TestType>(77, low | sign, infinity));  // NaNs, signalling ones too.
  }
  for (const Field field : {Field::smooth, Field::spiky, Field::huge, Field::masked})
    check_round_trip(make_field<TestType>(field, {9, 33, 130}), {9, 33, 130});
}

TEMPLATE_TEST_CASE("Under Lossless, random bits grow by less than 1%", "", float, double) {
  CHECK(check_round_trip(random_bits<TestType>(40000, ~Word<TestType>{0})) < 1.01);
}

TEST_CASE("Lossless spends nothing on the low bits of doubles that were floats") {
  const std::vector<float> floats = make_field<float>(Field::smooth, {60, 70});
  const double share = check_round_trip(floats, {60, 70});
  CHECK(share < 0.9);
  CHECK(check_round_trip(std::vector<double>(floats.begin(), floats.end()), {60, 70}) <
        0.52 * share);
}

}  // namespace qcomm::test
