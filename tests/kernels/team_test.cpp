// The phases of a team against plain loops, in the CPU's form and in the GPU's.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/bounded/exception_writer.hpp>
#include <vector>

#include "device/space.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;
using Word = std::uint32_t;
using Words = std::vector<Word>;

enum class Phase { accumulate, differences, running_max, mark, copy };

struct OnePhase {
  static constexpr const char* label = "test::phase";
  [[maybe_unused]] static constexpr bool is_scalar = true;

  Phase phase;
  Word* a;
  Word* b;
  int n;
  int stride;  ///< For `copy`, its two octal digits are the offsets in bytes.

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int /*index*/) const {
    if (phase == Phase::accumulate) team.accumulate(a, n, stride);
    if (phase == Phase::running_max) team.running_max(a, n);
    if (phase == Phase::mark) team.mark(n, b, [&](int i) { return a[i] % 3 == 0; });
    if (phase == Phase::copy) {
      team.copy(reinterpret_cast<std::byte*>(b) + stride / 8,
                reinterpret_cast<std::byte*>(a) + stride % 8, n);
    }
    if (phase != Phase::differences) return;
    const Word* const result = team.differences(a, b, n, stride, Word{7});
    team.each(n, [&](int i) { b[i] = result[i]; });
  }
};

Words random_words(int count) {
  Words words(static_cast<std::size_t>(count));
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = static_cast<Word>(Random{5}.bits(i));
  return words;
}

/// Returns the array that the phase writes. The second starts as zeros.
template <class Space>
Words run_phase(Phase phase, Words a, int n, int stride = 1) {
  const Space space{};
  Words b(a.size());
  const Mirror<Word, Space> first{space, a};
  const Mirror<Word, Space> second{space, b};
  detail::launch_teams(
      space, OnePhase{phase, first.values().data(), second.values().data(), n, stride}, 1);
  detail::Backend<Space>::fence(space);
  first.fetch();
  second.fetch();
  return phase == Phase::accumulate || phase == Phase::running_max ? a : b;
}

TEMPLATE_TEST_CASE("a team's scans and differences hold at any stride", "", Host, DeviceSpace) {
  for (const int n : {1, 2, 95, 256, 769, 2049, 32768}) {
    const Words input = random_words(n);
    for (const int stride : {1, 2, 7, 48, 49, 96, 128, 129, 256, 700, 32768}) {
      if (stride > n) continue;
      CAPTURE(n, stride);
      const auto back = static_cast<std::size_t>(stride);
      Words sums = input;
      Words differences = input;
      for (std::size_t i = 0; i < input.size(); ++i) {
        sums[i] += i < back ? 0 : sums[i - back];
        differences[i] -= i < back ? 7 : input[i - back];
      }
      CHECK((run_phase<TestType>(Phase::accumulate, input, n, stride) == sums));
      CHECK((run_phase<TestType>(Phase::differences, input, n, stride) == differences));
    }
    Words largest = input;
    Words marks(input.size());
    for (std::size_t i = 0; i < input.size(); ++i) {
      if (i != 0) largest[i] = std::max(largest[i], largest[i - 1]);
      marks[i / 32] |= Word{input[i] % 3 == 0} << i % 32;
    }
    CAPTURE(n);
    CHECK((run_phase<TestType>(Phase::running_max, input, n) == largest));
    CHECK((run_phase<TestType>(Phase::mark, input, n) == marks));
  }
}

TEMPLATE_TEST_CASE("a team copies just its bytes, at any alignment", "", Host, DeviceSpace) {
  const Words input = random_words(5000);
  for (const int n : {0, 1, 7, 8, 9, 23, 19'001}) {
    for (int offsets = 0; offsets < 64; ++offsets) {
      CAPTURE(n, offsets);
      Words expected(input.size());
      std::copy_n(reinterpret_cast<const std::byte*>(input.data()) + offsets % 8, n,
                  reinterpret_cast<std::byte*>(expected.data()) + offsets / 8);
      REQUIRE((run_phase<TestType>(Phase::copy, input, n, offsets) == expected));
    }
  }
}

TEST_CASE("a small divisor is exact") {
  int wrong = 0;
  for (int divisor = 1; divisor <= 32768; ++divisor) {
    // A quotient can only be wrong beside a multiple.
    const detail::SmallDivisor small{divisor};
    for (int multiple = divisor; multiple < 32768; multiple += divisor) {
      wrong += int{small.divide(multiple) != multiple / divisor};
      wrong += int{small.divide(multiple - 1) != multiple / divisor - 1};
    }
    wrong += int{small.divide(32767) != 32767 / divisor};
  }
  CHECK(wrong == 0);
}

struct WriteExceptions {
  static constexpr const char* label = "test::list";
  [[maybe_unused]] static constexpr bool is_scalar = true;

  detail::ExceptionMasks* masks;
  const float* values;
  detail::Box box;
  int axes;
  Word* levels;
  std::byte* out;  ///< Gets the size in four bytes, and then the list.

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int /*index*/) const {
    const detail::ExceptionWriter<float> writer{*masks, values, box};
    const int size = writer.write(team, levels, out + 4);
    detail::alone(team, [&] { detail::write_as(out, size); });
    detail::Lorenzo lorenzo{box};
    lorenzo.axes = axes;
    writer.hide(team, lorenzo, 11, levels);
  }
};

/// The list that one pass from left to right gives.
std::vector<std::byte> list_in_order(const Words& levels, const Words& bits) {
  const auto off = [&](std::size_t i) {
    return i < levels.size() && levels[i] == detail::off_grid<float>;
  };
  const auto end_of_equals = [&](std::size_t first) {
    std::size_t end = first;
    while (off(end) && bits[end] == bits[first]) ++end;
    return end;
  };
  std::vector<std::byte> list(4 + detail::max_exception_bytes<float>(levels.size()));
  std::byte* next = list.data() + 4;
  Word repeated = 0;
  for (std::size_t first = 0, done = 0; first < levels.size(); first = std::max(first + 1, done)) {
    if (!off(first)) continue;
    std::size_t end = end_of_equals(first);
    const bool distinct = end - first < 3 && off(end);
    while (distinct && off(end) && end_of_equals(end) - end < 3) ++end;
    const std::size_t kind = distinct ? 0 : 1 + std::size_t{bits[first] == repeated};
    next = detail::write_varint(detail::write_varint(next, first - done), 4 * (end - first) + kind);
    for (std::size_t k = 0; k < (distinct ? end - first : 2 - kind); ++k, next += 4) {
      detail::write_as(next, bits[first + k]);
    }
    if (!distinct) repeated = bits[first];
    done = end;
  }
  detail::write_as(list.data(), static_cast<int>(next - list.data() - 4));
  return list;
}

/// The level at `i` that would leave no residual. Before the box, all levels are `base`.
Word predict(const detail::Lorenzo& lorenzo, const Word* levels, int i, Word base) {
  Word prediction = base;
  for (int subset = lorenzo.axes; subset != 0; subset = (subset - 1) & lorenzo.axes) {
    const int x = subset & 1;
    const int y = subset >> 1 & 1;
    const int z = subset >> 2;
    const int at = i - x - y * lorenzo.row - z * lorenzo.plane;
    const Word term = at < 0 ? 0 : levels[at] - base;
    prediction += (x ^ y ^ z) != 0 ? term : 0 - term;
  }
  return prediction;
}

TEMPLATE_TEST_CASE("a team lists and hides exceptions as one pass would", "", Host, DeviceSpace) {
  for (int seed = 0; seed < 400; ++seed) {
    const Random random = Random{3}.fork(seed);
    std::uint64_t draws = 0;
    const auto below = [&](int limit) {
      return static_cast<int>(random.bits(draws++) % static_cast<std::uint64_t>(limit));
    };
    const bool is_largest = seed % 100 == 99;
    const int rows = is_largest ? 16 : 1 + below(9);
    const int columns = is_largest ? 256 : 1 + below(1 << below(8));
    const auto row = static_cast<std::size_t>(columns);
    const int planes = is_largest ? 8 : 1 + below(4);
    const detail::Box box{0, static_cast<std::size_t>(rows) * row, row, planes, rows, columns};
    CAPTURE(seed, planes, rows, columns);

    // Stretches of exceptions, and of equal values among them, at every scale.
    Words levels = random_words(box.size());
    Words bits(levels.size());
    const int stretch = 1 + below(1 << below(12));
    const int equals = 1 + below(1 << below(7));
    bool off = below(2) == 0;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      off = off != (below(stretch + 1) == 0);
      levels[i] = off ? detail::off_grid<float> : levels[i] / 4;
      bits[i] = i == 0 || below(equals) == 0 ? static_cast<Word>(below(3)) : bits[i - 1];
    }
    const std::vector<std::byte> expected = list_in_order(levels, bits);
    detail::Lorenzo lorenzo{box};
    lorenzo.axes = seed % 8;
    Words hidden = levels;
    for (int i = 0; i < box.size(); ++i) {
      Word& level = hidden[static_cast<std::size_t>(i)];
      if (level == detail::off_grid<float>) level = predict(lorenzo, hidden.data(), i, 11);
    }

    const TestType space{};
    std::vector<float> values(bits.size());
    std::ranges::transform(bits, values.begin(), detail::bit_copy<float, Word>);
    std::vector<std::byte> list(expected.size());
    std::vector<detail::ExceptionMasks> masks(1);
    const Mirror<detail::ExceptionMasks, TestType> room{space, masks};
    const Mirror<float, TestType> input{space, values};
    const Mirror<Word, TestType> work{space, levels};
    const Mirror<std::byte, TestType> output{space, list};
    detail::launch_teams(
        space,
        WriteExceptions{room.values().data(), input.values().data(), box, lorenzo.axes,
                        work.values().data(), output.values().data()},
        1);
    detail::Backend<TestType>::fence(space);
    work.fetch();
    output.fetch();
    REQUIRE((list == expected));
    REQUIRE((levels == hidden));
  }
}

}  // namespace
}  // namespace qcomm::test
