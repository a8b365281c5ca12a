#include <qcomm/any_allreduce.hpp>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "support/catch.hpp"
#include "support/user_compressors.hpp"

namespace qcomm::test {
namespace {

using Floats = std::vector<float>;
using Any = qcomm::AnyCompressor;

/// A user's adaptor, which multiplies by `factor` before its compressor and divides after it.
struct Scaled {
  static constexpr bool staged = true;

  Any compressor;
  int factor = 2;

  [[nodiscard]] std::string describe() const {
    return "Scaled(" + compressor.describe() + ", factor=" + std::to_string(factor) + ")";
  }

  template <class Stage>
  void run(Stage& stage) const {
    using T = typename Stage::Value;
    const auto times = [](T by) {
      return [by](std::span<T> values) {
        for (T& value : values) value *= by;
      };
    };
    const auto by = static_cast<T>(factor);
    stage.run_between(1, times(by), compressor, times(1 / by));
  }
};

void register_own() {
  register_compressor("Cut", Truncated{});
  register_compressor("scaled", [](CompressorSettings& settings) {
    Scaled scaled{settings.compressor()};
    settings.read("factor", scaled.factor);
    return scaled;
  });
}

template <class C>
Floats round_trip(const C& compressor, const Floats& values) {
  Floats restored(values.size());
  decompress(compressor, compress(compressor, values), restored);
  return restored;
}

/// Rank 0's results of two sums, with the bytes of its saved state behind them.
template <class C>
std::vector<std::byte> sums_and_state(const C& compressor) {
  return by_rank(2, [&](const ThreadTransport& transport) {
    Allreduce allreduce{compressor, Ring{}, transport};
    std::vector<std::byte> all;
    for (const std::uint64_t seed : {1U, 2U}) {
      Floats values = gaussian<float>(2, 3000, 1, seed)[static_cast<std::size_t>(transport.rank())];
      allreduce.sum(values);
      const auto bytes = std::as_bytes(std::span{values});
      all.insert(all.end(), bytes.begin(), bytes.end());
    }
    const std::vector<std::byte> state = allreduce.save();
    all.insert(all.end(), state.begin(), state.end());
    return all;
  })[0];
}

TEST_CASE("The describe() of every built-in stack parses back, with every setting") {
  const BlockQuantizer block{.bits = 2, .rounding = Rounding::stochastic, .seed = UINT64_MAX};
  const TopK top{.fraction = 1e-7};
  FrequencyAware rows{.cold = 0.3, .hot = 1e-5, .loose_start = 2.5, .tighten_steps = 9};
  rows.scale = static_cast<decltype(rows.scale)>(1);
  rows.effort = Effort::compact;
  rows.counters = 512;
  rows.half_life = 77;
  rows.seed = 4;
  for (const std::string& description : {
           Uncompressed{}.describe(),
           Fp16{}.describe(),
           Bf16{}.describe(),
           Fp32{}.describe(),
           AdaptiveQuantizer{2.5, 3, 1024}.describe(),
           NOfM{1, 9}.describe(),
           Quantized{NOfM{3, 8}, Bf16{}}.describe(),
           Lossless{}.describe(),
           Signs{}.describe(),
           block.describe(),
           BlockQuantizer{.rounding = Rounding::nearest}.describe(),
           GlobalQsgd{16, Dithering::exponential, Norm::l2, 3}.describe(),
           SparseQsgd{.levels = 9, .seed = 5}.describe(),
           ErrorBounded{.absolute = 1.0 / 3, .effort = Effort::compact, .fill = -1e+30}.describe(),
           ErrorBounded{.relative = 1e-9, .fill = NAN}.describe(),
           ErrorBounded{.pointwise = 0.01, .fill = -HUGE_VAL}.describe(),
           ErrorBounded{.psnr = 60}.describe(),
           FrequencyAware{}.describe(),
           rows.describe(),
           top.describe(),
           LowRank{.rank = 7, .seed = 8}.describe(),
           Quantized{top, Uncompressed{}}.describe(),
           Quantized{top, Fp16{}}.describe(),
           Quantized{top, Bf16{}}.describe(),
           Quantized{top, Signs{}}.describe(),
           Hadamard{Hadamard{block, 4}, 512, 6}.describe(),
           ErrorFeedback{LowRank{}}.describe(),
           ErrorFeedback{Hadamard{Quantized{top, block}, 64, 1}}.describe(),
       }) {
    CHECK(Any{description}.describe() == description);
  }
}

TEST_CASE("An allreduce's describe() parses back to the same stack") {
  register_own();
  const ThreadTransport alone = ThreadTransport::group(1).front();
  for (const char* stack :
       {"none", "ef+hadamard+block(4)/ring", "qsgd/tree(halving_from=9)", "bf16/hierarchical(1)",
        "block/hierarchical(1, within=fp16)", "scaled(4)+cut"}) {
    const std::string description = qcomm::AnyAllreduce{stack, alone}.describe();
    CHECK(qcomm::AnyAllreduce{description, alone}.describe() == description);
  }
}

TEST_CASE("A string gives the sums, the saved state and the streams of its types") {
  const Hadamard rotated{BlockQuantizer{.bits = 4}, 256};
  CHECK(sums_and_state(Any{"ef + Hadamard(256) + block(4)"}) ==
        sums_and_state(ErrorFeedback{rotated}));
  CHECK(sums_and_state(Any{"qsgd(8)"}) == sums_and_state(GlobalQsgd{.bits = 8}));
  CHECK(sums_and_state(Any{GlobalQsgd{.bits = 8}}) == sums_and_state(GlobalQsgd{.bits = 8}));

  const Floats values = gaussian<float>(1, 3000).front();
  const ErrorBounded bounded{.relative = 1e-3};
  CHECK(compress(Any{"hadamard(256)+block(4)"}, values) == compress(rotated, values));
  CHECK(compress(Any{"bounded(relative=1e-3)"}, values) == compress(bounded, values));
  CHECK(max_compressed_bytes<float>(Any{bounded}, 3000) ==
        max_compressed_bytes<float>(bounded, 3000));
}

TEST_CASE("A stream is restored by the compressor that it names") {
  const std::string stack = GENERATE("fp16", "qsgd(4)", "topk(0.1)+signs", "hadamard+bounded(0.1)",
                                     "frequency(0.1)", "sparseqsgd");
  const Floats values = gaussian<float>(1, 3000).front();
  const std::vector<std::byte> stream = compress(Any{stack}, values);
  Floats restored(values.size());
  decompress(Any{inspect(stream).compressor}, stream, restored);
  CHECK(same_bits(restored, round_trip(Any{stack}, values)));
  CHECK_THROWS_AS(decompress(Any{"block"}, stream, restored), InvalidArgument);
}

TEST_CASE("A registered compressor or adaptor works in strings, also within built-in adaptors") {
  register_own();
  CHECK(sums_and_state(Any{"ef+CUT"}) == sums_and_state(ErrorFeedback{Truncated{}}));
  CHECK(Any{"scaled(factor=8)+cut"}.describe() == "Scaled(Truncated, factor=8)");

  const Floats tiny(10, 0x1p-30F);  // Below the range of fp16.
  CHECK(round_trip(Any{"fp16"}, tiny) == Floats(10, 0));
  CHECK(round_trip(Any{"scaled(1048576)+fp16"}, tiny) == tiny);
}

TEST_CASE("A string or a name that cannot work is refused with its cause") {
  register_own();
  CHECK_THROWS_WITH(Any{"blok(4)"}, contains("\"blok\" is unknown") && contains(", cut"));
  CHECK_THROWS_WITH(Any{""}, contains("unknown"));
  CHECK_THROWS_WITH(Any{"block/ring"}, contains("no reducer"));
  CHECK_THROWS_WITH(Any{"scaled"}, contains("needs a compressor"));
  CHECK_THROWS_WITH(Any{"scaled(size=2)+cut"}, contains("it takes factor"));
  CHECK_THROWS_WITH(Any{"scaled+ef+cut"}, contains("needs a keeps_state()"));
  CHECK_THROWS_WITH(Any{"cut+block"}, contains("out of place"));
  CHECK_THROWS_WITH(Any{"ef+ef+signs"}, contains("one ef"));
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "hadamard+";
  CHECK_THROWS_WITH(Any{deep + "none"}, contains("at most 16"));

  CHECK_THROWS_WITH(register_compressor("Block", Truncated{}), contains("is built in"));
  for (const char* name : {"", "4bit", "two words", "a+b"}) {
    CHECK_THROWS_WITH(register_compressor(name, Truncated{}), contains("use a letter"));
  }
}

/// It has no codec for doubles, and its description is a built-in compressor's.
struct FloatsOnly {
  [[nodiscard]] static std::string describe() { return "Signs"; }

  template <std::same_as<float> T>
  [[nodiscard]] Truncated::Bytes<T> codec(const Call& /*call*/) const {
    return {};
  }
};

TEST_CASE("A registered compressor refuses values that it cannot take, on every rank") {
  register_compressor("floats", FloatsOnly{});
  CHECK(sums_and_state(Any{"signs"}) == sums_and_state(Signs{}));
  const std::string stack = GENERATE("floats", "ef+hadamard+floats");
  const auto errors = by_rank(2, [&](const ThreadTransport& transport) {
    Allreduce allreduce{Any{stack}, Ring{}, transport};
    std::vector<double> doubles(4);
    const std::string error = thrown_by([&] { allreduce.sum(doubles); });
    allreduce.sum(Floats(4));
    return error;
  });
  for (const std::string& error : errors) CHECK_THAT(error, contains("cannot take double values"));
}

TEST_CASE("A stack that would not compile as types is refused where it is used") {
  const ThreadTransport alone = ThreadTransport::group(1).front();
  for (const char* stack : {"lowrank", "ef+lowrank"}) {
    CHECK_THROWS_AS(AllGather(Any{stack}, Ring{}, alone), InvalidArgument);
    CHECK_THROWS_AS(AllToAll(Any{stack}, alone), InvalidArgument);
    CHECK_THROWS_AS(Allreduce(Any{stack}, Gossip{}, alone), InvalidArgument);
  }
  register_own();
  CHECK_THROWS_WITH(AllToAll(Any{"scaled+hadamard(0)+block"}, alone), contains("power of two"));
  CHECK_THROWS_AS(AllToAll(ErrorFeedback{Any{"lowrank"}}, alone), InvalidArgument);
  CHECK_THROWS_AS(Allreduce(Any{"hadamard+bounded(0.1)"}, Deadline{}, alone), InvalidArgument);
  CHECK_THROWS_AS(compress(Any{"ef+signs"}, Floats(4)), InvalidArgument);
}

}  // namespace
}  // namespace qcomm::test
