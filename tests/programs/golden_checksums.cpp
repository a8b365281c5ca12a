// The bytes of every codec and the results of every stack, against checksums that are the same for
// every compiler, flag, instruction set, backend and processor. It runs on each instruction set
// that this CPU has, and on the GPU or else the simulated device. It needs no test framework, so
// that it can be cross-compiled. After a deliberate change of format, `--print` gives the new
// table.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "device/space.hpp"
#include "support/absorb.hpp"
#include "support/any_reducer.hpp"
#include "support/kernels/shared.hpp"

namespace {

using namespace qcomm;
using test::absorb;
using Host = Kokkos::DefaultHostExecutionSpace;

struct Checksums {
  std::uint64_t bytes = 0;
  std::uint64_t results = 0;

  friend bool operator==(const Checksums&, const Checksums&) = default;
};

const std::vector<Checksums>& golden() {
  static const std::vector<Checksums> table{
#include "programs/golden_checksums.inc"
  };
  return table;
}

enum class Range { ordinary, subnormal, huge, mixed, hills };

/// Made of bits alone, so that no arithmetic of this file can differ between builds.
template <class T>
std::vector<T> make_values(std::size_t count, Range range, int rank) {
  using F = detail::Float<T>;
  const Random random = Random{7}.fork(rank);
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (range == Range::hills) {  // Smooth enough to be interpolated.
      values[i] = static_cast<T>(i % 300 * (300 - i % 300) + random.bits(i) % 64);
      continue;
    }
    const auto kind = range == Range::mixed ? static_cast<Range>(i / 128 % 3) : range;
    const int drop = static_cast<int>(random.bits(3 * i) % 6);
    const int top = kind == Range::huge ? 2 * F::bias : F::bias + 3;
    const auto exponent = static_cast<typename F::Bits>(kind == Range::subnormal ? 0 : top - drop);
    const auto fraction = static_cast<typename F::Bits>(random.bits(3 * i + 1)) & F::fraction_mask;
    const T magnitude = F::from_bits(exponent << F::fraction_bits | fraction);
    const std::uint64_t sign = random.bits(3 * i + 2) % 16;
    if (sign != 0) values[i] = sign % 2 == 0 ? magnitude : -magnitude;
  }
  if (range == Range::mixed && rank != 1) {
    values[400] = rank == 0 ? F::from_bits(F::infinity) : -F::from_bits(F::infinity);
    values[600] = rank == 0 ? F::nan() : values[600];
  }
  return values;
}

/// Long enough for a second thread to get tiles of its own.
template <class T, class Space, class C>
void absorb_encoding(std::uint64_t& hash, const C& compressor, Range range) {
  const Space space{};
  std::vector<T> values = make_values<T>(range == Range::ordinary ? 9001 : 901, range, 0);
  std::vector<std::byte> scratch(max_summary_bytes);
  const test::Mirror<T, Space> input{space, values};
  const test::Mirror<std::byte, Space> room{space, scratch};
  const std::span<const T> constant = input.values();
  const Call call{.rank = 1, .ranks = 3, .depth = 2, .number = 5};
  const auto codec = [&] {
    if constexpr (SummarizingCompressor<C, T>) {
      return compressor.template codec<T>(call,
                                          compressor.summarize(space, constant, room.values()));
    } else {
      return compressor.template codec<T>(call);
    }
  }();
  std::vector<std::byte> bytes(codec.max_bytes(values.size()));
  const test::Mirror<std::byte, Space> output{space, bytes};
  detail::Scratch<typename detail::Backend<Space>::Memory> work{"test::work"};
  const std::size_t wanted = detail::scratch_bytes_of(codec, space, values.size());
  const Piece piece{
      .offset = std::size_t{1} << 40, .sender = 1, .scratch = {work.reserve(wanted), wanted}};
  const std::size_t size = codec.encode(space, piece, constant, output.values());
  codec.decode(space, piece, output.values().first(size), input.values());
  output.fetch();
  input.fetch();
  absorb(hash, std::span{bytes}.first(size));
  absorb(hash, std::as_bytes(std::span{values}));
}

template <class T, class Space, class C>
void absorb_results(std::uint64_t& hash, const C& compressor, const test::AnyReducer& reducer) {
  constexpr int ranks = 5;
  std::vector<std::uint64_t> hashes(ranks);
  testing::run_ranks(ranks, [&](const ThreadTransport& transport) {
    Allreduce allreduce{compressor, reducer, transport};
    for (const Range range : {Range::ordinary, Range::subnormal, Range::huge, Range::mixed}) {
      std::vector<T> values = make_values<T>(901, range, transport.rank());
      const auto reduce = [&](auto&& buffer) {
        range == Range::subnormal || range == Range::huge ? allreduce.mean(buffer)
                                                          : allreduce.sum(buffer);
      };
      if constexpr (std::is_same_v<Space, Host>) {
        reduce(values);
      } else {
        const test::Mirror<T> mirror{Space{}, values};
        reduce(mirror.view());
        mirror.fetch();
      }
      absorb(hashes[static_cast<std::size_t>(transport.rank())], std::as_bytes(std::span{values}));
    }
  });
  absorb(hash, std::as_bytes(std::span{hashes}));
}

template <class T, class Space, class C>
Checksums checksums_of(const C& compressor) {
  Checksums sums;
  if constexpr (!StagedCompressor<C>) {
    for (const Range range : {Range::ordinary, Range::subnormal, Range::huge, Range::mixed}) {
      absorb_encoding<T, Space>(sums.bytes, compressor, range);
    }
  }
  absorb_results<T, Space>(sums.results, compressor, ScatterReduce{});
  absorb_results<T, Space>(sums.results, compressor, Ring{});
  absorb_results<T, Space>(sums.results, compressor, Tree{.halving_from = 0});
  return sums;
}

/// From the second trip on, the encoder searches the values for the grid of an earlier one.
template <class T, class Space>
Checksums checksums_of_trips(const ErrorBounded& compressor, std::size_t count = 9001,
                             Range range = Range::ordinary) {
  Checksums sums;
  const Space space{};
  std::vector<T> values = make_values<T>(count, range, 0);
  const auto there_and_back = [&](auto&& buffer) {
    std::vector<std::byte> stream = compress(
        compressor, buffer, range == Range::hills ? Shape{count / 900, 3, 300} : Shape{}, space);
    decompress(compressor, stream, buffer, space);
    return stream;
  };
  for (int trip = 0; trip < 3; ++trip) {
    std::vector<std::byte> stream;
    if constexpr (std::is_same_v<Space, Host>) {
      stream = there_and_back(values);
    } else {
      const test::Mirror<T> mirror{space, values};
      stream = there_and_back(mirror.view());
      mirror.fetch();
    }
    absorb(sums.bytes, detail::open_envelope(stream).message);
    absorb(sums.results, std::as_bytes(std::span{values}));
  }
  return sums;
}

struct Row {
  std::string name;
  Checksums sums;
};

template <class Space>
std::vector<Row> measure() {
  std::vector<Row> rows;
  const auto add = [&rows](const auto& compressor) {
    rows.push_back({compressor.describe() + " float", checksums_of<float, Space>(compressor)});
    rows.push_back({compressor.describe() + " double", checksums_of<double, Space>(compressor)});
  };
  add(Uncompressed{});
  add(Fp16{});
  add(Bf16{});
  for (const int bits : {2, 4, 8}) {
    for (const auto rounding : {Rounding::subtractive, Rounding::stochastic, Rounding::nearest}) {
      add(BlockQuantizer{bits, rounding, 11});
    }
  }
  for (const int bits : {4, 8, 16}) {
    for (const auto dithering : {Dithering::linear, Dithering::exponential}) {
      for (const auto norm : {Norm::max, Norm::l2}) add(GlobalQsgd{bits, dithering, norm, 11});
    }
  }
  for (const auto effort : {Effort::fast, Effort::compact}) {
    add(ErrorBounded{.absolute = 0.01, .effort = effort});
    add(ErrorBounded{.relative = 0.001, .effort = effort});
  }
  for (const auto effort : {Effort::fast, Effort::compact}) add(FrequencyAware{.effort = effort});
  add(Signs{});
  add(SparseQsgd{.levels = 40});
  add(ErrorFeedback{Hadamard{BlockQuantizer{.bits = 4}, 512}});
  add(ErrorFeedback{TopK{.fraction = 0.1}});
  add(ErrorFeedback{LowRank{.rank = 5}});
  for (const ErrorBounded& each : {ErrorBounded{.relative = 0.001}, ErrorBounded{.relative = 1e-6},
                                   ErrorBounded{.psnr = 50}}) {
    rows.push_back({each.describe() + " float trips", checksums_of_trips<float, Space>(each)});
    rows.push_back({each.describe() + " double trips", checksums_of_trips<double, Space>(each)});
  }
  // A whole tile, whose coded widths have four states.
  const ErrorBounded compact{.absolute = 0.5, .effort = Effort::compact};
  rows.push_back({compact.describe() + " float tile",
                  checksums_of_trips<float, Space>(compact, 32768, Range::mixed)});
  add(Fp32{});
  add(Lossless{});
  add(AdaptiveQuantizer{.bits = 4.25, .seed = 11});
  add(AdaptiveQuantizer{.bits = 1.75, .group = 1024});
  add(AdaptiveQuantizer{.bits = 14.9, .group = 4096});
  add(NOfM{.n = 3, .m = 7});
  add(Quantized{NOfM{}, BlockQuantizer{}});
  add(ErrorBounded{.absolute = 0.01, .effort = Effort::smallest});
  const ErrorBounded smallest{.relative = 0.004, .effort = Effort::smallest};
  rows.push_back({smallest.describe() + " float hills",
                  checksums_of_trips<float, Space>(smallest, 9000, Range::hills)});
  rows.push_back({smallest.describe() + " double hills",
                  checksums_of_trips<double, Space>(smallest, 9000, Range::hills)});
  return rows;
}

template <class Space>
bool matches() {
  const std::vector<Row> rows = measure<Space>();
  std::size_t equal = 0;
  for (std::size_t i = 0; i < rows.size() && i < golden().size(); ++i) {
    if (rows[i].sums == golden()[i]) {
      ++equal;
    } else {
      std::printf("%s: the %s differ\n", rows[i].name.c_str(),
                  rows[i].sums.bytes == golden()[i].bytes ? "results" : "bytes");
    }
  }
  std::printf("%s: %zu of %zu checksums match\n", detail::Backend<Space>::describe().c_str(), equal,
              golden().size());
  return equal == rows.size() && equal == golden().size();
}

bool matches_everywhere() {
  bool all = true;
#ifndef QCOMM_TEST_HOST_ONLY
  all = matches<test::DeviceSpace>();
#endif
  for (int isa = 0; isa <= static_cast<int>(detail::best_supported_isa()); ++isa) {
    detail::active_isa() = static_cast<detail::Isa>(isa);
    all = matches<Host>() && all;
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) try {
  detail::require_kokkos();
  if (argc == 1 || std::string_view{argv[1]} != "--print") return matches_everywhere() ? 0 : 1;
  for (const Row& row : measure<Host>()) {
    std::printf("{0x%016llxU, 0x%016llxU},  // %s\n",
                static_cast<unsigned long long>(row.sums.bytes),
                static_cast<unsigned long long>(row.sums.results), row.name.c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
