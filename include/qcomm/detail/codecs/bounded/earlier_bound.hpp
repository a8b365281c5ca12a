#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <qcomm/detail/codecs/bounded/narrow.hpp>
#include <qcomm/detail/codecs/bounded/survey.hpp>
#include <qcomm/detail/codecs/bounded/witnesses.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/sent_values.hpp>
#include <span>

// Restored values have another range than their original. A bound that follows the range would give
// them another grid, and so each round trip would add an error. The grid of the first trip changes
// none of them, so the encoder looks for a bound that may have been that trip's. Any bound will do
// whose grid changes nothing, and so ranks need not find the same one.

namespace qcomm::detail {

/// How a bound follows the range: it is `share` of it, times one of the factors.
struct RangeRule {
  static constexpr std::array<double, 1> only_one{1};

  double share = 0;
  std::span<const double> factors = only_one;  ///< They fall to 1.
};

/// Goes through the bounds from the largest down, and skips all that a witness rules out.
template <class T>
class EarlierBoundSearch {
 public:
  /// Returns two values that the quantizer would change, or zeros if there are none.
  using Probe = FunctionRef<std::array<T, 2>(const Quantizer<T>&)>;

  /// `survey` is that of all ranks, and not empty.
  EarlierBoundSearch(RangeRule rule, const Survey& survey, T fill_value, const SentValues<T>& sent,
                     Probe probe)
      : rule_{rule},
        survey_{survey},
        fill_{fill_value},
        most_tries_{4096 + sent.count() / 1024},
        probe_{probe},
        witnesses_{least_with(1), most_with(rule.factors.front()), fill_value} {
    // These two settle most buffers without a launch.
    if (!sent.covers_summary) return;
    witnesses_.add(static_cast<T>(survey_.lowest));
    witnesses_.add(static_cast<T>(survey_.highest));
  }

  /// A bound whose grid changes no value, or else `usual`, which is what fresh values get.
  [[nodiscard]] double find(double usual) {
    if (usual <= lossless_bound() || (witnesses_.next_bound(usual) == usual && keeps_all(usual))) {
      return usual;
    }
    for (const double factor : rule_.factors) {
      if (const double found = search_with(factor); found != 0) return found;
    }
    return usual;
  }

 private:
  /// Bounds up to this one change nothing, so values that they restored are the original ones.
  [[nodiscard]] double lossless_bound() const {
    const auto least = static_cast<T>(std::max({survey_.lowest, -survey_.highest, 0.0}));
    const double spacing = last_place(least == 0 ? least : just_below(least));
    return std::max({spacing, double{least} / (2 * level_limit<T>), least_step / 2});
  }

  /// The first trip moved each extreme by less than its bound. These two give the limits of that.
  [[nodiscard]] double least_with(double factor) const {
    const double bound = share_of_range(rule_.share, survey_.lowest, survey_.highest) * factor;
    const double growth = 1 + 2 * std::min(rule_.share * factor, greatest_step) + 0x1p-48;
    return std::max(std::min(bound, greatest_step) / growth, lossless_bound());
  }

  [[nodiscard]] double most_with(double factor) const {
    const double bound = share_of_range(rule_.share, survey_.lowest, survey_.highest) * factor;
    const double shrinkage = 1 - 2 * rule_.share * factor - 0x1p-48;
    // Restored values that differ are half a step apart or more, and one is not at level 0.
    const double most = std::min({2 * (survey_.highest - survey_.lowest),
                                  std::max(-survey_.lowest, survey_.highest), greatest_step});
    return shrinkage > 0 ? std::min(bound / shrinkage, most) : most;
  }

  /// The original's range was a whole number of last places. If the bound is only a few of those,
  /// that leaves far fewer bounds than the witnesses would.
  double search_with(double factor) {
    const double most = most_with(factor);
    const double least = std::min(std::abs(survey_.lowest), std::abs(survey_.highest)) - most;
    const double spacing = least > 0 ? last_place(just_below(static_cast<T>(least))) : 0;
    const auto bound_for = [&](double places) {
      return share_of_range(rule_.share, 0, places * spacing) * factor;
    };
    const double unit = bound_for(1);
    const bool is_coarse = unit >= least_step && most < std::min(unit * 0x1p48, greatest_step) &&
                           std::isfinite(most / unit * spacing * 2);
    const auto whole_places = [&](double bound) {
      const double places = std::floor(bound / unit + 0.5);
      return bound_for(bound_for(places) <= bound ? places : places - 1);
    };
    if (is_coarse) {
      if (const auto found = search(least_with(factor), most, whole_places)) return *found;
    }
    // Witnesses that are nearly equal rule out few bounds, but then many others will do as well.
    return search(least_with(factor), most, [](double bound) { return bound; }).value_or(0);
  }

  /// Returns 0 if there is none, and nothing if it gives up, before the tries cost more than a
  /// small part of the encoding. `round_down` gives the next bound that is possible at all.
  std::optional<double> search(double least, double most, FunctionRef<double(double)> round_down) {
    double bound = round_down(most);
    for (std::size_t tries = 0; bound >= least; ++tries) {
      if (tries >= most_tries_) return std::nullopt;
      if (const double next = witnesses_.next_bound(bound); next != bound) {
        bound = round_down(next);
      } else if (keeps_all(bound)) {
        return bound;
      } else {
        tries += most_tries_ / most_passes;
      }
    }
    return 0;
  }

  bool keeps_all(double bound) {
    const std::array<T, 2> changed = probe_(checked_quantizer(bound, fill_));
    if (changed[0] == 0) return true;
    for (const T x : changed) witnesses_.add(x);
    return false;
  }

  static constexpr std::size_t most_passes = 64;

  RangeRule rule_;
  Survey survey_;
  T fill_;
  std::size_t most_tries_;
  Probe probe_;
  Witnesses<T> witnesses_;
};

/// The same search for values that were rounded to a narrow type after their trip. Their bounds are
/// codes, so it tries all that are near the `usual` one, from the largest down.
template <class T>
Quantizer<T> earlier_narrow_quantizer(const NarrowType& type, const Quantizer<T>& usual,
                                      double share, const Survey& survey,
                                      typename EarlierBoundSearch<T>::Probe probe) {
  const double largest = std::max(-survey.lowest, survey.highest);
  const double other = std::min(std::abs(survey.lowest), std::abs(survey.highest));
  // A step up to this one leaves the range as it was, and so `usual` would be that step.
  const double least = spacing_at(type, other == 0 ? largest : other);
  // The room that is left for rounding doubles where the largest value passes a power of two.
  const int reach = codes_within(share) + (type.is_integer() ? 0 : 32);
  const int middle = code_of_step(type.is_integer() ? usual.bound + 0.5 : usual.bound);
  const int last = code_of_step(type.is_integer() ? usual.bound - 0.5 : usual.bound) - reach;
  std::array witnesses{static_cast<T>(survey.lowest), static_cast<T>(survey.highest), T{0}, T{0}};
  for (int code = std::min(middle + reach, code_of_step(largest)); code >= last; --code) {
    Quantizer<T> tried = narrow_grid(type, step_of_code(code), usual.fill);
    if (tried.grid.step <= least) break;
    keep_off_fill(type, tried);
    const auto changes = [&](T x) { return changes_in(type, tried, x) != 0; };
    if (std::any_of(witnesses.begin(), witnesses.end(), changes)) continue;
    const std::array<T, 2> changed = probe(tried);
    if (changed[0] == 0) return tried;
    std::copy(changed.begin(), changed.end(), witnesses.begin() + 2);
  }
  return usual;
}

}  // namespace qcomm::detail
