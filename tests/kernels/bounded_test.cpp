#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <qcomm/detail/codecs/bounded/boxes.hpp>
#include <qcomm/detail/codecs/bounded/exact_sum.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/streams/detail/envelope.hpp>
#include <vector>

#include "kernels/kokkos_threads.hpp"
#include "streams/fields.hpp"
#include "support/any_stream.hpp"
#include "support/catch.hpp"
#include "support/inputs.hpp"

namespace qcomm::test {

using Host = Kokkos::DefaultHostExecutionSpace;

namespace {

/// The host, running team kernels in the form that a GPU gets.
template <int Threads>
struct InTeams : Host {};

}  // namespace
}  // namespace qcomm::test

template <int Threads>
struct qcomm::detail::Backend<qcomm::test::InTeams<Threads>> : Backend<test::Host> {
  static std::size_t large_teams_at_once(const test::Host& /*space*/) { return 3; }

  template <class Kernel>
  static void launch_teams(const test::Host& space, const Kernel& kernel, int teams) {
    test::launch_kokkos_teams<Threads>(space, kernel, teams);
  }
};

namespace qcomm::test {
namespace {

using detail::Box;
using detail::Boxes;
using detail::ExactSum;

__extension__ using Integer = __int128;

bool cover_once(const Boxes& boxes, std::size_t count) {
  std::vector<std::uint8_t> visits(count);
  for (std::size_t index = 0; index < boxes.count(); ++index) {
    const Box box = boxes[index];
    for (int i = 0; i < box.size(); i += box.columns) {
      if (box.at(i + box.columns - 1) >= count) return false;
      std::uint8_t* const row = &visits[box.at(i)];
      for (int column = 0; column < box.columns; ++column) ++row[column];
    }
  }
  return std::ranges::all_of(visits, [](int times) { return times == 1; });
}

TEST_CASE("boxes cover an array once, within their limits") {
  // Around each length at which the cut changes.
  const std::array<std::size_t, 21> extents{1,    2,    3,    7,     8,     9,     17,
                                            63,   65,   129,  256,   257,   512,   513,
                                            1025, 4097, 8193, 16385, 32768, 32769, 100'003};
  for (const std::size_t planes : extents) {
    for (const std::size_t rows : extents) {
      for (const std::size_t columns : extents) {
        CAPTURE(planes, rows, columns);
        const std::size_t count = planes * rows * columns;
        const Boxes boxes{planes, rows, columns};
        REQUIRE(boxes.count() <= Boxes::most_for(count));
        REQUIRE(boxes[0].size() <= int{detail::largest_box});  // No box is larger than the first.
        const Box last = boxes[boxes.count() - 1];
        REQUIRE(last.size() > 0);
        REQUIRE(last.at(last.size() - 1) == count - 1);
        if (count <= 150'000) REQUIRE(cover_once(boxes, count));
      }
    }
  }
  CHECK(cover_once({37, 131, 521}, 37 * 131 * 521));
  CHECK(Boxes{3, 0, 5}.count() == 0);
}

/// `numerator / divisor * 2^exponent`, rounded to nearest even in integer arithmetic.
template <class T>
T rounded_quotient(Integer numerator, int divisor, int exponent) {
  using Limits = std::numeric_limits<T>;
  if (numerator == 0) return 0;
  const T sign = numerator < 0 ? -1 : 1;
  if (numerator < 0) numerator = -numerator;
  for (; numerator >> 124 == 0; --exponent) numerator *= 2;
  const Integer quotient = numerator / divisor;
  int width = 0;
  while (quotient >> width != 0) ++width;
  const int dropped = std::max(width, Limits::min_exponent - exponent) - Limits::digits;
  if (dropped > width) return 0;
  Integer kept = quotient >> dropped;
  const Integer rest = quotient - (kept << dropped);
  const Integer half = Integer{1} << (dropped - 1);
  if (rest > half || (rest == half && (numerator % divisor != 0 || kept % 2 != 0))) ++kept;
  return sign * std::ldexp(static_cast<T>(static_cast<std::int64_t>(kept)), exponent + dropped);
}

template <class T>
T exact(std::initializer_list<double> terms, int divisor = 1) {
  ExactSum sum;
  sum.clear();
  for (const double term : terms) sum.add(term);
  return sum.take<T>(divisor);
}

TEMPLATE_TEST_CASE("an exact sum agrees with 128-bit integers", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  ExactSum sum;
  sum.clear();  // Only once: `take` must leave it clean.
  for (int seed = 0; seed < 30'000; ++seed) {
    const Random random = Random{sizeof(TestType)}.fork(seed);
    std::uint64_t draws = 0;
    const auto below = [&](int limit) {
      return static_cast<int>(random.bits(draws++) % static_cast<std::uint64_t>(limit));
    };
    const auto signed_bits = [&](int most) {
      return static_cast<std::int64_t>(random.bits(draws++) >> 1) /
             (INT64_MAX >> (1 + below(most))) * (1 - 2 * below(2));
    };
    // A third near underflow, a third near overflow, and a third anywhere.
    const int least = Limits::min_exponent - 140;
    const int most = Limits::max_exponent;
    const std::array starts{least + below(140), most - below(140), least + below(most - least)};
    const int exponent = std::clamp(starts[static_cast<std::size_t>(seed % 3)], -1074, 940);
    Integer total = 0;
    for (int terms = 1 + below(6); terms > 0; --terms) {
      const std::int64_t mantissa = signed_bits(52);
      const std::int64_t times = below(2) == 0 ? 1 : signed_bits(36);
      const int shift = below(30);
      sum.add(std::ldexp(static_cast<double>(mantissa), exponent + shift), times);
      total += Integer{mantissa} * times * (Integer{1} << shift);
    }
    const int divisor = 1 + below(1 << below(31));
    CAPTURE(seed);
    REQUIRE(sum.take<TestType>(divisor) == rounded_quotient<TestType>(total, divisor, exponent));
  }
}

TEMPLATE_TEST_CASE("an exact sum rounds once, whatever its terms span", "", float, double) {
  using T = TestType;
  using Limits = std::numeric_limits<T>;
  const double ulp = Limits::epsilon();
  const double least = Limits::denorm_min();
  const double most = Limits::max();
  const double crumb = std::numeric_limits<double>::denorm_min();
  CHECK(exact<T>({}) == 0);
  CHECK(exact<T>({1e300, 1, -1e300}) == 1);
  CHECK(exact<T>({most, least, -most}) == least);

  CHECK(exact<T>({1, ulp / 2}) == 1);
  CHECK(exact<T>({1, ulp, ulp / 2}) == 1 + 2 * ulp);
  CHECK(exact<T>({1, ulp / 2, crumb}) == 1 + ulp);
  CHECK(exact<T>({-1, -ulp, -ulp / 2, crumb}) == -1 - ulp);
  CHECK(exact<T>({3, 3 * ulp / 2}, 3) == 1);
  CHECK(exact<T>({3, 3 * ulp / 2, crumb}, 3) == 1 + ulp);

  CHECK(exact<T>({least}, 2) == 0);
  CHECK(exact<T>({least, least, least}, 2) == 2 * least);
  CHECK(exact<T>({least, least}, 3) == least);

  const double half_place = std::ldexp(ulp, Limits::max_exponent - 2);
  CHECK(exact<T>({most, most, most}, 3) == most);
  CHECK(exact<T>({-most, -most}) == -Limits::infinity());
  CHECK(exact<T>({most, half_place}) == Limits::infinity());
  CHECK(exact<T>({most, half_place, -crumb}) == most);
}

// A GPU's compiler refuses teams of CPU threads, and there the device tests run real teams.
#ifndef QCOMM_GPU

template <int Threads>
void check_teams(const ErrorBounded& settings, Field field, const Shape& shape) {
  INFO(settings.describe() << " on " << detail::describe(shape) << ", " << Threads << " a team");
  const std::vector<float> values = make_field<float>(field, shape);
  const Bytes stream = AnyStream<float>::compress(settings, values, shape);
  const auto expected = detail::open_envelope(stream).message;

  const InTeams<Threads> space{};
  const auto codec = settings.codec<float>({.operation = Operation::copy, .shape = shape}, {});
  detail::Scratch<Kokkos::HostSpace> scratch{"test::scratch"};
  const std::size_t room = codec.scratch_bytes(space, values.size());
  const Piece piece{.scratch = {scratch.reserve(room), room}};
  Bytes message(codec.max_bytes(values.size()));
  message.resize(codec.encode(space, piece, values, message));
  CHECK(same_bits(message, {expected.begin(), expected.end()}));
  std::vector<float> restored(values.size());
  codec.decode(space, piece, expected, restored);
  CHECK(same_bits(restored, AnyStream<float>::decompress(settings, stream)));
}

template <int Threads>
void check_teams() {
  for (const Effort effort : {Effort::fast, Effort::compact}) {
    check_teams<Threads>({.absolute = 1e-3, .effort = effort}, Field::smooth, {11, 35, 263});
    check_teams<Threads>({.absolute = 1e-5, .effort = effort}, Field::spiky, {61, 47});
    check_teams<Threads>({.absolute = 0.1, .effort = effort}, Field::bad_ending, Shape{3001});
    check_teams<Threads>({.absolute = 1e-30, .effort = effort}, Field::huge, Shape{99});
  }
}

TEST_CASE("teams of Kokkos threads give the bytes of a single thread") {
  check_teams<1>();
#if defined(KOKKOS_ENABLE_OPENMP) || defined(KOKKOS_ENABLE_THREADS)
  if (Host{}.concurrency() >= 2) check_teams<2>();
#endif
}

#endif

}  // namespace
}  // namespace qcomm::test
