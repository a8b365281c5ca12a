// The kernels that have a form in explicit vectors, or a shortcut on CPUs, against the general
// ones.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <qcomm/qcomm.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/inputs.hpp"
#include "support/isa_levels.hpp"

namespace qcomm::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

/// Runs of usual tiles, between tiles at and beyond the limits of the vector forms.
std::vector<float> with_odd_tiles(std::uint64_t seed) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::array scales{0.0F,     0x1p-140F, 0x1p-66F, 0x1p-65F, 0x1p117F,
                          0x1p118F, 0x1p125F,  infinity, -infinity};
  std::vector<float> values = gaussian<float>(1, 300 * 128 + 37, 1, seed)[0];
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t draw = Random{i / 128 < 100 ? 0 : seed}.bits(i / 128) % 40;
    if (draw < scales.size()) values[i] *= scales.at(draw);
    if (i % 1000 == 3) values[i] = -0.0F;
  }
  return values;
}

template <class Run>
void check_on_every_isa(const Run& run) {
  const auto on = [&](detail::Isa isa) {
    const ScopedIsa scope{isa};
    return run();
  };
  const auto expected = on(detail::Isa::baseline);
  for (const detail::Isa isa : usable_isas()) {
    INFO(detail::name(isa));
    CHECK(same_bits(on(isa), expected));
  }
}

/// Returns the messages of a merge of three ranks, and what it and a decoding write.
template <class C>
std::vector<float> merge_three(const C& compressor, Operation operation, int weight) {
  const Host host;
  const auto codec = compressor.template codec<float>({operation, 0, 2 + weight, 2, 5});
  std::vector<float> own = with_odd_tiles(1);
  const std::size_t stride = codec.max_bytes(own.size());
  std::vector<float> all(3 * stride / sizeof(float) + own.size());
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span{all});
  const std::array sources{Source{1, 1}, Source{2, weight}};
  for (std::size_t s = 0; s < sources.size(); ++s) {
    const std::vector<float> values = with_odd_tiles(2 + s);
    codec.encode(host, {1280, sources.at(s).rank}, std::span{values},
                 bytes.subspan(s * stride, stride));
  }
  const std::span<std::byte> out = bytes.subspan(2 * stride, stride);
  codec.merge(host, Merge<float>{own, 1280, sources, bytes.data(), stride, out, 2 + weight, true});
  codec.decode(host, {1280, 0, 2 + weight}, out, std::span{all}.last(own.size()));
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

}  // namespace

TEST_CASE("The vector forms of the tile kernels give the general ones' bits") {
  const auto operation = GENERATE(Operation::sum, Operation::mean);
  const int weight = GENERATE(1, 2, 3);
  CAPTURE(operation, weight);
  check_on_every_isa([&] { return merge_three(Uncompressed{}, operation, weight); });
  check_on_every_isa([&] { return merge_three(Fp16{}, operation, weight); });
  check_on_every_isa([&] { return merge_three(Bf16{}, operation, weight); });
  check_on_every_isa([&] { return merge_three(Signs{}, operation, weight); });
  for (const int bits : {2, 4, 8}) {
    for (const auto rounding : {Rounding::subtractive, Rounding::stochastic, Rounding::nearest}) {
      CAPTURE(bits, rounding);
      check_on_every_isa(
          [&] { return merge_three(BlockQuantizer{bits, rounding}, operation, weight); });
    }
  }
}

TEMPLATE_TEST_CASE("The vector forms of 16-bit floats round every tie, and read every code, alike",
                   "", Fp16, Bf16) {
  std::vector<float> values;
  for (std::uint32_t top = 0; top < 1U << 20; ++top) {
    for (const std::uint32_t rest : {0U, 1U, 0xfffU})
      values.push_back(std::bit_cast<float>(top << 12 | rest));
  }
  std::vector<std::uint16_t> codes(65536);
  std::iota(codes.begin(), codes.end(), std::uint16_t{0});
  const auto codec = TestType{}.template codec<float>({});
  check_on_every_isa([&] {
    std::vector<float> all(values.size() / 2 + codes.size());
    codec.encode(Host{}, {}, std::span<const float>{values},
                 std::as_writable_bytes(std::span{all}.first(values.size() / 2)));
    codec.decode(Host{}, {}, std::as_bytes(std::span{codes}), std::span{all}.last(codes.size()));
    return all;
  });
}

TEST_CASE("The vector form of the rotation gives the general one's bits") {
  const std::size_t block = GENERATE(64U, 128U, 256U, 512U, 1024U, 2048U, 16384U);
  const bool inverse = GENERATE(false, true);
  CAPTURE(block, inverse);
  check_on_every_isa([&] {
    std::vector<float> values = with_odd_tiles(1);
    const std::vector<float> plain = gaussian<float>(1, 20001)[0];
    values.insert(values.end(), plain.begin(), plain.end());
    for (std::size_t i = 0; i < 1024; ++i)  // Its partial sums overflow, though its total is 0.
      values[i] = i % 64 != 0 ? 0 : (i / 64 & 4) == 0 ? 3e38F : -3e38F;
    detail::Launcher<Host> launcher{Host{}};
    detail::Rotation<float, Host>{launcher, block, Random{7}}.apply(values, inverse);
    return values;
  });
}

TEMPLATE_TEST_CASE("A selection is exact, whatever its sample suggests", "", float, double) {
  constexpr std::size_t count = 50000;
  const std::size_t keep = GENERATE(1U, 500U, 3000U);
  const int kind = GENERATE(0, 1, 2, 3, 4, 5);
  CAPTURE(keep, kind);
  std::vector<TestType> values = gaussian<TestType>(1, count)[0];
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t spacing = count / 2048;
    const bool is_sampled =
        i % spacing ==
        detail::random_word(0, static_cast<std::uint32_t>(i / spacing)) * spacing >> 32;
    if (kind == 1) values[i] = std::round(4 * values[i]);  // Many ties.
    if (kind == 2 && i % 250 != 0) values[i] = 0;
    if (kind == (is_sampled ? 3 : 4)) values[i] *= 1000;
    if (kind == 5) values[i] = is_sampled && i < 500 * spacing ? TestType{1.0625} : 1;
  }
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return std::pair{-std::abs(values[a]), a} < std::pair{-std::abs(values[b]), b};
  });
  std::vector<TestType> expected(count);
  for (std::size_t k = 0; k < keep; ++k) expected[order[k]] = values[order[k]];

  detail::Launcher<Host> launcher{Host{}};
  detail::keep_largest(launcher, std::span{values}, static_cast<TestType*>(nullptr), keep,
                       detail::SelectionMemory<TestType>{launcher, count});
  CHECK(values == expected);
}

}  // namespace qcomm::test
