#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/compressors/effort.hpp>
#include <qcomm/detail/codecs/rows/codec.hpp>
#include <string>

namespace qcomm {

/// What the bounds of `FrequencyAware` are measured in.
enum class BoundScale {
  table,     ///< Multiples of a typical row's largest magnitude, or less: see docs/embeddings.md.
  absolute,  ///< The values' own units.
};

/// For rows of embedding tables (after Feng et al., arXiv 2407.04272). It sends equal rows once,
/// and keeps each row within a bound that follows how often the row is used. A row that holds a NaN
/// or an Inf comes back exactly.
///
/// `EmbeddingExchange` knows rows by id. Elsewhere a row is the last extent of the shape, or 64
/// values, and its frequency is how often it occurs in the buffer.
struct FrequencyAware {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  /// The error bound of a row that is used once in a rank's batch. With 0, all rows are exact.
  double cold = 0.08;
  /// The error bound of the most used rows. Each doubling of a row's frequency divides its bound by
  /// sqrt(2), until it is this or less. The default is a sixteenth of `cold`.
  std::optional<double> hot{};
  BoundScale scale = BoundScale::table;  ///< The unit of `cold` and `hot`.
  /// Multiplies all bounds at the first step. It falls to 1 in four equal cuts.
  double loose_start = 1;
  std::uint64_t tighten_steps = 1000;  ///< The steps after which `loose_start` has no effect.
  Effort effort = Effort::fast;        ///< Whether to add entropy coding.
  std::size_t counters = 32768;  ///< How many counters of 8 bytes track one table's frequencies.
  std::uint64_t half_life = 64;  ///< The steps after which a look-up counts half.
  std::uint64_t seed = 0;        ///< Seeds the random rounding.

  /// Throws `InvalidArgument`, with the valid range, for a setting that is out of it.
  void validate(const Call& /*call*/) const {
    const auto require = [](bool holds, const char* name, auto value, const char* remedy) {
      if (holds) return;
      throw InvalidArgument(
          detail::text("FrequencyAware: ", name, " is ", value, "; use ", remedy));
    };
    require(std::isfinite(cold) && cold >= 0, "cold", cold, "a finite number from 0 up");
    require(!hot || *hot == cold || (*hot < cold && *hot >= cold * 0x1p-31), "hot", hot.value_or(0),
            "a number from cold down to cold / 2^31");
    require(scale == BoundScale::table || scale == BoundScale::absolute, "scale",
            static_cast<int>(scale), "table or absolute");
    require(loose_start >= 1 && std::isfinite(loose_start * cold), "loose_start", loose_start,
            "a finite number from 1 up");
    require(tighten_steps >= 1, "tighten_steps", tighten_steps, "1 or more");
    detail::check_effort("FrequencyAware", effort);
    require(counters >= 2 && counters <= 1U << 30, "counters", counters, "2 to 2^30");
    require(half_life >= 1, "half_life", half_life, "1 or more");
  }

  static constexpr bool unbiased() { return true; }  ///< Sums and means are rounded without bias.

  /// Returns its name, `cold`, and the other settings that are not the default.
  [[nodiscard]] std::string describe() const {
    const FrequencyAware usual;
    std::string settings = detail::text("cold=", cold);
    const auto add = [&](bool differs, const char* name, const auto& value) {
      if (differs) settings += detail::text(", ", name, "=", value);
    };
    add(hot.has_value(), "hot", hot.value_or(0));
    add(scale != usual.scale, "scale", "absolute");
    add(loose_start != usual.loose_start, "loose_start", loose_start);
    add(tighten_steps != usual.tighten_steps, "tighten_steps", tighten_steps);
    add(effort != usual.effort, "effort", "compact");
    add(counters != usual.counters, "counters", counters);
    add(half_life != usual.half_life, "half_life", half_life);
    add(seed != usual.seed, "seed", seed);
    return "FrequencyAware(" + settings + ")";
  }

  /// Returns the `Codec` for one call, which rounds at random if values will be added, and
  /// otherwise to nearest. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] detail::RowCodec<T> codec(const Call& call) const;
};

namespace detail {

inline RowPrecision precision_at(const FrequencyAware& settings, std::uint64_t step,
                                 bool stochastic) {
  constexpr std::uint64_t cuts = 4;
  int cuts_left = 0;
  for (std::uint64_t cut = 1; cut <= cuts; ++cut) {
    if (step < part_begin(settings.tighten_steps, cuts, cut)) ++cuts_left;
  }
  const double looseness =
      1 + RoundedProduct<double>{}(settings.loose_start - 1, cuts_left / double{cuts});
  const double hot = settings.hot.value_or(settings.cold / 16);
  int hottest = 0;
  while (hottest < most_heat && settings.cold * shrinking_at(hottest) > hot) ++hottest;
  return {.bound = settings.cold * looseness,
          .is_relative = settings.scale == BoundScale::table && settings.cold != 0,
          .hottest = hottest,
          .stochastic = stochastic,
          .entropy_coded = settings.effort == Effort::compact};
}

}  // namespace detail

template <class T>
detail::RowCodec<T> FrequencyAware::codec(const Call& call) const {
  validate(call);
  return {detail::precision_at(*this, call.number, call.operation != Operation::copy),
          Random{seed}.fork(call.number), call};
}

}  // namespace qcomm
