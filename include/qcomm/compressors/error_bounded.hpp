#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <qcomm/compressors/effort.hpp>
#include <qcomm/detail/codecs/bounded/codec.hpp>
#include <qcomm/detail/codecs/bounded/grids.hpp>
#include <qcomm/detail/codecs/bounded/narrow.hpp>
#include <qcomm/detail/codecs/bounded/survey.hpp>
#include <span>
#include <string>

namespace qcomm {

/// Guarantees an error bound for every finite value. NaN, Inf and the fill value come back exactly,
/// and zeros stay zeros. Give exactly one of the four bounds. In a reduction the bound is for the
/// final result, and must be `absolute` or `relative`. Values that it has restored come back
/// unchanged from further round trips with the same settings, unless they are added.
struct ErrorBounded {
  static constexpr bool runs_on_device = true;  ///< See `DeviceCompressor`.

  std::optional<double>
      absolute{};  ///< The largest error, in the values' own units. For integers it may be 0.
  /// The largest error, as a share of the range of all ranks' finite values.
  std::optional<double> relative{};
  std::optional<double> pointwise{};  ///< The largest error, as a share of each value's magnitude.
  std::optional<double> psnr{};       ///< The least 20 log10(range / RMS error), in decibels.
  Effort effort = Effort::fast;       ///< How much time to spend on a small result.
  /// A value that marks missing data, and is left out of the range. Where any rank's input has it,
  /// so does the sum or the mean.
  std::optional<double> fill{};

  /// What the ranks combine before they encode, such as the range.
  using Summary = detail::Survey;

  /// Throws `InvalidArgument` unless there is exactly one bound, which is finite and above 0, and
  /// `effort` is valid. It also throws for `pointwise` or `psnr` in a sum or a mean.
  void validate(const Call& call) const {
    using detail::text;
    const auto* const narrow =
        call.field != nullptr && call.field->narrow ? &*call.field->narrow : nullptr;
    int given = 0;
    each_bound([&](const char* name, double value) {
      ++given;
      if (value == 0 && narrow != nullptr && narrow->is_integer() && (absolute || relative)) return;
      if (!std::isfinite(value) || value <= 0) {
        throw InvalidArgument(
            text("ErrorBounded: ", name, " is ", value, "; use a finite number above 0"));
      }
    });
    if (given != 1) {
      throw InvalidArgument(text(describe(), " has ", given,
                                 " bounds; give one of absolute, relative, pointwise and psnr"));
    }
    detail::check_effort("ErrorBounded", effort, Effort::smallest);
    if (fill && narrow != nullptr && !detail::has_number(*narrow, *fill)) {
      throw InvalidArgument(text("ErrorBounded: fill is ", *fill,
                                 ", which the values' type cannot hold; give it as it is stored"));
    }
    if (call.field != nullptr && call.field->bounds != nullptr && (pointwise || psnr))
      throw InvalidArgument(
          text(describe(), " cannot take bounds by region; use absolute or relative"));
    if (call.operation != Operation::copy && (pointwise || psnr)) {
      throw InvalidArgument(text(
          describe(), " cannot bound a sum, whose terms may cancel; use absolute or relative"));
    }
  }

  /// Returns whether there is a finite fill value, on which adaptors must not do arithmetic.
  [[nodiscard]] bool has_markers() const { return fill && std::isfinite(*fill); }

  /// Returns its name and the settings that were given.
  [[nodiscard]] std::string describe() const {
    std::string settings;
    const auto add = [&](const char* name, const auto& value) {
      settings += detail::text(settings.empty() ? "" : ", ", name, "=", value);
    };
    each_bound(add);
    if (effort != Effort::fast) add("effort", effort == Effort::compact ? "compact" : "smallest");
    if (fill) add("fill", *fill);
    return "ErrorBounded(" + settings + ")";
  }

  /// Returns the range of this rank's values, and for `psnr` an absolute bound that meets it.
  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    Summary survey = detail::survey_values(space, values, fill_value<T>(), scratch);
    if (!psnr || survey.is_empty()) return survey;
    const double allowed = allowed_rms(survey, *psnr);
    double most = psnr_factors.front();
    int attempts = 0;
    for (const double factor : psnr_factors) {
      if (factor > most) continue;
      if (factor == 1 || ++attempts > 4 || !std::isnormal(allowed * 2)) break;
      auto quantizer = detail::checked_quantizer(allowed * factor, fill_value<T>());
      if (effort == Effort::smallest) detail::take_coded_step(quantizer);
      const double excess =
          factor * std::sqrt(detail::mean_squared_error(space, values, quantizer, scratch));
      if (excess <= 0.9999) {
        survey.psnr_bound = allowed * factor;
        break;
      }
      most = factor * 0.99 / excess;
    }
    return survey;
  }

  /// Returns the summary of two sets of values together.
  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_surveys(a, b);
  }

  /// Returns the `Codec` for one call, given all ranks' summary. It throws what `validate` throws.
  template <class T>
  [[nodiscard]] detail::BoundedCodec<T> codec(const Call& call, const Summary& survey) const {
    validate(call);
    using detail::ValueCheck;
    Settings<T> settings{};
    if (effort != Effort::fast) settings.coding = detail::ResidualCoding::entropy;
    settings.elementwise = absolute || pointwise;
    if (call.operation == Operation::copy) {
      prepare_to_move<T>(call, survey, settings);
      return {settings, call};
    }
    const double bound = absolute_bound(survey);
    settings.bound = bound;
    const bool mean = call.operation == Operation::mean;
    const double largest = survey.is_empty() ? 0 : std::max(-survey.lowest, survey.highest);
    // Near the largest value only an exact sum can tell whether the result is finite.
    const double headroom = double{std::numeric_limits<T>::max()} / 2 - bound;
    const bool may_overflow = !mean && largest >= headroom / call.ranks;
    auto& shared = settings.quantizer =
        detail::shared_quantizer(may_overflow ? 0 : bound, call.ranks, mean, fill_value<T>());
    const bool has_grid = shared.check == ValueCheck::range;
    const bool all_fit = !has_grid ? largest == 0 : largest * shared.inverse < shared.limit;
    settings.any_exception = survey.any_irregular != 0 || !all_fit;
    if (!settings.any_exception) shared.check = ValueCheck::none;
    return {settings, call};
  }

 private:
  template <class T>
  using Settings = typename detail::BoundedCodec<T>::Settings;

  /// The bounds that `psnr` tries, over the RMS error. Evenly spread errors allow sqrt(3), but that
  /// has to be checked. They are few, so that a later round trip can find the one that was taken.
  static constexpr std::array psnr_factors{1.73, 1.7, 1.65, 1.58, 1.5, 1.4, 1.28, 1.15, 1.0};

  /// For values that are not added.
  template <class T>
  void prepare_to_move(const Call& call, const Summary& survey, Settings<T>& settings) const {
    const detail::FieldRequest request =
        call.field != nullptr && call.field->is_stream ? *call.field : detail::FieldRequest{};
    const bool interpolates = effort == Effort::smallest;
    if (interpolates) {
      settings.coding = detail::ResidualCoding::contexts;
      settings.elementwise = pointwise.has_value();
    }
    detail::Quantizer<T>& quantizer = settings.quantizer;
    const double bound =
        request.narrow && psnr ? allowed_rms(survey, *psnr) : absolute_bound(survey);
    if (!pointwise) settings.bound = bound;
    if (request.narrow && request.narrow->as_bits) {
      settings.bound = 0;
      quantizer = detail::relative_quantizer(0x1p-60, true, detail::Float<T>::nan());
      return;
    }
    // The room that is left for rounding to a 16-bit float depends on the largest value.
    const bool follows_range = !absolute || (request.narrow && !request.narrow->is_integer());
    if (pointwise) {
      quantizer = detail::relative_quantizer(*pointwise, survey.lowest < 0, fill_value<T>());
    } else if (request.narrow) {
      quantizer =
          detail::narrow_quantizer(*request.narrow, bound, follows_range, survey, fill_value<T>());
      settings.cubes.rounding =
          detail::rounding_of(*request.narrow, bound, std::max(-survey.lowest, survey.highest));
    } else if (interpolates || request.bounds != nullptr) {
      quantizer = detail::checked_quantizer(bound, fill_value<T>());
      settings.cubes.limits_squares = psnr.has_value();
      if (!absolute) detail::take_coded_step(quantizer);
      if (relative) settings.cubes.earlier_steps = detail::codes_within(*relative);
      // The earlier trip may also have taken another of the factors.
      if (psnr)
        settings.cubes.earlier_steps =
            detail::codes_within(2 * detail::amplitude_ratio(*psnr)) + 32;
    } else {
      quantizer = detail::surveyed_quantizer(bound, fill_value<T>(), survey);
    }
    if (follows_range && quantizer.grid.spacing == detail::Spacing::even) {
      settings.survey = survey;
      if (relative) settings.rule = {*relative};
      if (psnr) settings.rule = {detail::amplitude_ratio(*psnr), psnr_factors};
    }
    if (call.field == nullptr || !call.field->narrow || !has_markers()) return;
    detail::keep_off_fill(*call.field->narrow, quantizer);
    if (!request.narrow) settings.survey = {};  // The search for wide values would undo that.
  }

  template <class Visitor>
  void each_bound(const Visitor& visit) const {
    if (absolute) visit("absolute", *absolute);
    if (relative) visit("relative", *relative);
    if (pointwise) visit("pointwise", *pointwise);
    if (psnr) visit("psnr", *psnr);
  }

  template <class T>
  [[nodiscard]] T fill_value() const {
    return fill ? static_cast<T>(*fill) : detail::Float<T>::nan();
  }

  static double allowed_rms(const Summary& survey, double decibels) {
    return detail::share_of_range(detail::amplitude_ratio(decibels), survey.lowest, survey.highest);
  }

  [[nodiscard]] double absolute_bound(const Summary& survey) const {
    if (relative) return detail::share_of_range(*relative, survey.lowest, survey.highest);
    if (psnr) return std::max(survey.psnr_bound, allowed_rms(survey, *psnr));
    return absolute.value_or(0);
  }
};

}  // namespace qcomm
