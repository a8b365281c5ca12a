#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <concepts>
#include <cstdint>
#include <qcomm/detail/codecs/block/block_rule_codec.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <string>
#include <type_traits>

namespace qcomm {

/// A rule for `Custom` that encodes one value at a time. `bits` is 1, 2, 4 or 8, `encode(x)`
/// returns a code below 2^bits, and `decode(code)` returns a float. A rule that rounds at random
/// has `encode(x, draw)` instead, which also gets a uniform draw from [0, 1).
template <class R>
concept ValueRule = requires(const R& rule, float x) {
  requires R::bits == 1 || R::bits == 2 || R::bits == 4 || R::bits == 8;
  { rule.decode(0) } -> std::convertible_to<float>;
  requires requires { rule.encode(x); } || requires { rule.encode(x, x); };
};

/// A rule for `Custom` that encodes `block` values as one `Code`, a plain struct without padding.
/// `encode(values)` or `encode(values, Random)` returns the code, and `decode(code, values)` writes
/// the values. A short last block is filled with zeros.
template <class R>
concept BlockRule = requires(const R& rule, const float* in, float* out, typename R::Code code) {
  requires R::block >= 1 && std::is_trivially_copyable_v<typename R::Code>;
  rule.decode(code, out);
  requires requires { code = rule.encode(in); } || requires { code = rule.encode(in, Random{0}); };
};

/// Makes a compressor of a `ValueRule` or a `BlockRule`, whose functions are marked
/// `KOKKOS_INLINE_FUNCTION`. A rule sees floats in [-1, 1]: qcomm divides each block, of 128 values
/// for a `ValueRule`, by its largest magnitude, and takes care of zero blocks, NaN and Inf.
///
/// A rule has a `static constexpr const char* name`, or if it has settings a `describe()` that
/// names them all. It may claim `static constexpr bool unbiased = true`.
template <class Rule>
struct Custom {
  static_assert(
      ValueRule<Rule> || BlockRule<Rule>,
      "Custom needs a rule with `bits` of 1, 2, 4 or 8, encode(float) and decode(int); or "
      "with `block`, a `Code`, encode(const float*) and decode(Code, float*).");
  static_assert(
      requires(const Rule& rule) { rule.describe(); } ||
          (std::is_empty_v<Rule> && requires { Rule::name; }),
      "A rule needs a `static constexpr const char* name`, or if it has settings a "
      "describe() that names them, so that ranks can compare it.");

  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  Rule rule{};             ///< The rule, with any settings that it has.
  std::uint64_t seed = 0;  ///< Seeds the draws that the rule gets.

  /// Returns whether the rule claims to be unbiased.
  static constexpr bool unbiased() {
    return requires { requires Rule::unbiased; };
  }

  /// Returns its name, the rule's name or description, and the seed.
  [[nodiscard]] std::string describe() const {
    if constexpr (requires { rule.describe(); }) {
      return detail::text("Custom(", rule.describe(), ", seed=", seed, ")");
    } else {
      return detail::text("Custom(", Rule::name, ", seed=", seed, ")");
    }
  }

  /// Returns the `Codec` for one call.
  template <class T>
  [[nodiscard]] auto codec(const Call& call) const {
    const Random random = Random{seed}.fork(call.number);
    if constexpr (ValueRule<Rule>) {
      return detail::TileCodec<detail::RuleFormat<T, Rule>>{{rule, random}, call};
    } else {
      return detail::BlockRuleCodec<T, Rule>{rule, random};
    }
  }
};

/// Deduces the rule's type in `Custom{rule}` and `Custom{rule, seed}`.
template <class Rule>
Custom(Rule, std::uint64_t = 0) -> Custom<Rule>;

}  // namespace qcomm
