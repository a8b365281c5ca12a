#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/check_compressor.hpp>
#include <set>
#include <string>

#include "support/catch.hpp"
#include "support/isa_levels.hpp"

namespace qcomm::test {
namespace {

using testing::check_compressor;
using testing::Report;
using Names = std::set<std::string>;

/// The claims of a compressor that must pass.
template <class T = float, class C>
Names proven_claims(const C& compressor) {
  const Report report = check_compressor<T>(compressor);
  INFO(report.text());
  CHECK(report.passed());
  Names claims;
  for (const char* claim : {"unbiased", "bounded", "summable", "lossless"}) {
    if (report.ran(claim)) claims.insert(claim);
  }
  return claims;
}

struct TwoBits {
  static constexpr const char* name = "TwoBits";
  static constexpr int bits = 2;
  static constexpr bool unbiased = true;

  KOKKOS_INLINE_FUNCTION int encode(float x, float draw) const {
    return x < 0 ? 1 - int{draw < -x} : 1 + int{draw < x};
  }
  KOKKOS_INLINE_FUNCTION float decode(int code) const { return static_cast<float>(code - 1); }
};

struct SignsOfFive {
  static constexpr const char* name = "SignsOfFive";
  static constexpr int block = 5;
  using Code = std::uint8_t;

  KOKKOS_INLINE_FUNCTION Code encode(const float* x) const {
    int code = 0;
    for (int i = 0; i < block; ++i) code |= int{x[i] < 0} << i;
    return static_cast<Code>(code);
  }
  KOKKOS_INLINE_FUNCTION void decode(Code code, float* x) const {
    for (int i = 0; i < block; ++i) x[i] = (code >> i & 1) != 0 ? -0.5F : 0.5F;
  }
};

enum class Fault {
  none,
  refuses,
  overruns,
  miscounts,
  reads_beyond,
  writes_beyond,
  drops_tail,
  blurs_zeros,
  hides_nan,
  throws_on_one_rank,
  remembers_nan,
  decodes_by_rank,
  counts_runs,
  ignores_offset,
  heeds_isa,
  adds_floats_as_words,
  shrinks,
  breaks_bound,
  loses_a_bit,
  fails_when_long
};

/// Sends floats as they are, and claims all that this deserves, but for one fault.
struct Faulty {
  Fault fault = Fault::none;
  std::shared_ptr<std::atomic<int>> runs = std::make_shared<std::atomic<int>>();
  mutable int run = -1;  // Each rank has a copy of its own.
  mutable bool saw_nan = false;

  struct Floats {
    static constexpr bool fixed_rate = true;
    static constexpr bool lossless = true;

    const Faulty* owner;
    Call call;

    [[nodiscard]] bool is(Fault fault) const { return owner->fault == fault; }
    [[nodiscard]] std::size_t unit() const { return 4; }
    [[nodiscard]] std::size_t max_bytes(std::size_t count) const { return 4 * count; }
    [[nodiscard]] bool adds_as_words() const { return is(Fault::adds_floats_as_words); }

    [[nodiscard]] std::optional<double> bound() const {
      return is(Fault::none) || is(Fault::breaks_bound) ? std::optional{1e-3} : std::nullopt;
    }

    [[nodiscard]] float distort(float x, std::size_t i, std::size_t count) const {
      if (is(Fault::drops_tail) && i >= count / 4 * 4) return 0;
      if (is(Fault::blurs_zeros) && x == 0) return 1e-30F;
      if (is(Fault::hides_nan) && call.rank == 3 && std::isnan(x)) return 0;
      if (is(Fault::throws_on_one_rank) && call.rank == 2 && std::isinf(x)) throw Error("no Inf");
      if (is(Fault::remembers_nan) && call.number > 0) {
        owner->saw_nan = owner->saw_nan || std::isnan(x);
        if (owner->saw_nan) return NAN;
      }
      if (call.operation == Operation::copy) {
        return is(Fault::loses_a_bit) ? std::nextafter(x, 0.0F) : x;
      }
      if (is(Fault::counts_runs) && owner->run > 0)
        return x * (1 + 0x1p-23F * static_cast<float>(owner->run));
      if (is(Fault::ignores_offset) && i == 0) return std::nextafter(x, 2 * x);
      if (is(Fault::heeds_isa) && detail::active_isa() == detail::Isa::baseline) return x * 1.001F;
      if (is(Fault::shrinks)) {  // By much less than the noise of one call.
        const float draw = Random{call.number}.fork(call.rank).uniform(std::bit_cast<unsigned>(x));
        return x * (0.945F + draw / 10);
      }
      if (is(Fault::breaks_bound) && std::abs(x) > 100) return x * 1.001F;

      return x;
    }

    template <class Space>
    [[nodiscard]] std::size_t encode(const Space& /*space*/, Piece piece,
                                     std::span<const float> values,
                                     std::span<std::byte> bytes) const {
      const std::size_t count = values.size();
      for (std::size_t i = 0; i < count; ++i) {
        float x = distort(values[i], i, count);
        if (is(Fault::reads_beyond) && count % 4 != 0) x += *(values.data() + count);
        if (is(Fault::fails_when_long) && piece.offset + i > 20000) x = NAN;
        std::memcpy(&bytes[4 * i], &x, 4);
      }
      const bool has_nan = std::ranges::any_of(values, [](float x) { return std::isnan(x); });
      if (is(Fault::overruns) && has_nan) *(bytes.data() + 4 * count) = std::byte{0};
      return 4 * count + (is(Fault::miscounts) ? 1 : 0);
    }

    template <class Space>
    void decode(const Space& /*space*/, Piece piece, std::span<const std::byte> bytes,
                std::span<float> values) const {
      std::ranges::copy(bytes, std::as_writable_bytes(values).begin());
      if (is(Fault::writes_beyond) && values.size() % 4 != 0) *(values.data() + values.size()) = 1;
      if (is(Fault::decodes_by_rank) && call.rank == 3 && piece.contributors == call.ranks) {
        for (float& x : values) x *= 2;
      }
    }
  };

  [[nodiscard]] std::string describe() const { return "Faulty"; }
  [[nodiscard]] bool unbiased() const { return fault == Fault::none || fault == Fault::shrinks; }

  void validate(const Call& call) const {
    if (fault == Fault::refuses) throw InvalidArgument("never");
    if (call.rank == 1 && run < 0) run = ++*runs;
  }

  template <class T>
    requires std::is_same_v<T, float>
  [[nodiscard]] Floats codec(const Call& call) const {
    return {this, call};
  }
};

Names failures_of(Fault fault) {
  Names names;
  for (const Report::Check& check : check_compressor(Faulty{fault}).checks) {
    if (!check.failure.empty()) names.insert(check.name);
  }
  return names;
}

TEST_CASE("The built-in codecs pass the kit, with the claims that they make") {
  CHECK(proven_claims(Uncompressed{}) == Names{"lossless"});
  CHECK(proven_claims(Lossless{}) == Names{"lossless"});
  CHECK(proven_claims<double>(Fp32{}).empty());
  CHECK(proven_claims(Fp16{}).empty());
  CHECK(proven_claims(Bf16{}).empty());
  CHECK(proven_claims(Signs{}).empty());
  CHECK(proven_claims(AdaptiveQuantizer{}) == Names{"unbiased"});
  CHECK(proven_claims<double>(AdaptiveQuantizer{.bits = 1.25, .group = 1024}) == Names{"unbiased"});
  CHECK(proven_claims(NOfM{}).empty());
  CHECK(proven_claims(Quantized{NOfM{.n = 3, .m = 10}, BlockQuantizer{}}).empty());
  CHECK(proven_claims(BlockQuantizer{.bits = 2}) == Names{"unbiased"});
  CHECK(proven_claims(BlockQuantizer{.rounding = Rounding::nearest}).empty());
  CHECK(proven_claims<double>(BlockQuantizer{4, Rounding::stochastic}) == Names{"unbiased"});
  CHECK(proven_claims(GlobalQsgd{}) == Names{"unbiased", "summable"});
  CHECK(proven_claims(GlobalQsgd{4, Dithering::exponential}) == Names{"unbiased"});
  CHECK(proven_claims(SparseQsgd{}) == Names{"unbiased"});
  CHECK(proven_claims(ErrorBounded{.absolute = 0.01}) == Names{"bounded"});
  CHECK(proven_claims(FrequencyAware{.scale = BoundScale::absolute}) ==
        Names{"unbiased", "bounded"});
  CHECK(proven_claims(Custom{TwoBits{}}) == Names{"unbiased"});
  CHECK(proven_claims(Custom{SignsOfFive{}}).empty());
}

TEST_CASE("Stacks pass the kit, and keep only the claims that they deserve") {
  CHECK(proven_claims(TopK{}).empty());
  CHECK(proven_claims(ErrorFeedback{LowRank{}}).empty());
  CHECK(proven_claims(Quantized{TopK{.fraction = 0.1}, BlockQuantizer{}}).empty());
  CHECK(proven_claims(Hadamard{GlobalQsgd{}}) == Names{"unbiased", "summable"});
  // Alone, it is proven bounded and unbiased.
  CHECK(proven_claims(Hadamard{Faulty{}}) == Names{"unbiased"});
  CHECK(proven_claims(ErrorFeedback{Faulty{}}).empty());
  // Errors are tracked at each merge, and a transport's own allreduce has none.
  CHECK(proven_claims(ErrorFeedback{Hadamard{GlobalQsgd{}}}).empty());
}

TEST_CASE("The kit measures error against bits") {
  const Report report = check_compressor(BlockQuantizer{.bits = 4});
  // A scale of 32 bits for 128 values, and the headers.
  CHECK_THAT(report.figures.at("bits a value"), WithinAbs(4.3, 0.06));
  // Steps of about 5.2 / 15 deviations, in encodings of 1, 1, 2 and 4 of the 4 ranks.
  CHECK_THAT(report.figures.at("squared error / squared norm"), WithinRel(0.02, 0.25));
  CHECK_THAT(report.text(), contains("seed=0): passed\n") && contains("  bits a value: 4."));
}

TEST_CASE("A broken compressor fails the check for its fault") {
  CHECK(proven_claims(Faulty{}) == Names{"unbiased", "bounded", "lossless"});
  CHECK(failures_of(Fault::refuses) == Names{"settings"});
  CHECK(failures_of(Fault::overruns) == Names{"size bound"});
  CHECK(failures_of(Fault::miscounts) == Names{"size bound"});
  CHECK(failures_of(Fault::reads_beyond) == Names{"tails"});
  CHECK(failures_of(Fault::writes_beyond) == Names{"tails"});
  CHECK(failures_of(Fault::drops_tail) == Names{"tails"});
  CHECK(failures_of(Fault::blurs_zeros) == Names{"zeros"});
  CHECK(failures_of(Fault::hides_nan) == Names{"NaN and Inf"});
  CHECK(failures_of(Fault::remembers_nan) == Names{"clean next call"});
  CHECK(failures_of(Fault::decodes_by_rank) == Names{"all ranks"});
  CHECK(failures_of(Fault::counts_runs) == Names{"rerun"});
  CHECK(failures_of(Fault::ignores_offset) == Names{"cutting"});
  CHECK(failures_of(Fault::adds_floats_as_words) == Names{"summable"});
  CHECK(failures_of(Fault::shrinks) == Names{"unbiased"});
  CHECK(failures_of(Fault::breaks_bound) == Names{"bounded"});
  CHECK(failures_of(Fault::loses_a_bit) == Names{"lossless"});
  CHECK(failures_of(Fault::fails_when_long) == Names{"long buffer"});
  const detail::Isa before = detail::active_isa();
  if (usable_isas().size() > 1) CHECK(failures_of(Fault::heeds_isa) == Names{"instruction sets"});
  CHECK(detail::active_isa().load() == before);
}

TEST_CASE("An exception on one rank is a failure that gives its message") {
  const Report report = check_compressor(Faulty{Fault::throws_on_one_rank});
  CHECK(report.failed("NaN and Inf"));
  CHECK_FALSE(report.failed("zeros"));
  CHECK_THAT(report.text(), contains("Faulty: FAILED\n") && contains("no Inf"));
}

}  // namespace
}  // namespace qcomm::test
