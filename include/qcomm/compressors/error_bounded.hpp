#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <qcomm/compressors/effort.hpp>
#include <qcomm/detail/codecs/bounded/codec.hpp>
#include <qcomm/detail/codecs/bounded/grids.hpp>
#include <qcomm/detail/codecs/bounded/survey.hpp>
#include <span>
#include <string>

namespace qcomm {

/// Keeps every finite value within a bound, with no slack. NaN, Inf and the fill value come back
/// exactly, and zeros stay zeros. Give exactly one of the four bounds. In a reduction the bound is
/// for the final result, and must be `absolute` or `relative`.
struct ErrorBounded {
  static constexpr bool runs_on_device = true;

  std::optional<double> absolute{};   ///< The largest error.
  std::optional<double> relative{};   ///< The same, over the range of all ranks' finite values.
  std::optional<double> pointwise{};  ///< The same, over each value's own magnitude.
  std::optional<double> psnr{};       ///< The least 20 log10(range / RMS error), in decibels.
  Effort effort = Effort::fast;
  /// Marks missing data, and is left out of the range. Where any rank has it, so does a sum or
  /// mean.
  std::optional<double> fill{};

  using Summary = detail::Survey;

  void validate(const Call& call) const {
    using detail::text;
    int given = 0;
    each_bound([&](const char* name, double value) {
      ++given;
      if (!std::isfinite(value) || value <= 0) {
        throw InvalidArgument(
            text("ErrorBounded: ", name, " is ", value, "; use a finite number above 0"));
      }
    });
    if (given != 1) {
      throw InvalidArgument(text(describe(), " has ", given,
                                 " bounds; give one of absolute, relative, pointwise and psnr"));
    }
    detail::check_effort("ErrorBounded", effort);
    if (call.operation != Operation::copy && (pointwise || psnr)) {
      throw InvalidArgument(text(
          describe(), " cannot bound a sum, whose terms may cancel; use absolute or relative"));
    }
  }

  [[nodiscard]] bool has_markers() const { return fill && std::isfinite(*fill); }

  [[nodiscard]] std::string describe() const {
    std::string settings;
    const auto add = [&](const char* name, const auto& value) {
      settings += detail::text(settings.empty() ? "" : ", ", name, "=", value);
    };
    each_bound(add);
    if (effort != Effort::fast) add("effort", "compact");
    if (fill) add("fill", *fill);
    return "ErrorBounded(" + settings + ")";
  }

  template <class Space, class T>
  [[nodiscard]] Summary summarize(const Space& space, std::span<const T> values,
                                  std::span<std::byte> scratch) const {
    Summary survey = detail::survey_values(space, values, fill_value<T>(), scratch);
    if (!psnr || survey.is_empty()) return survey;
    // Evenly spread errors allow sqrt(3) times the RMS error, but that has to be checked.
    const double allowed = allowed_rms(survey, *psnr);
    double factor = 1.73;
    for (int attempt = 0; attempt < 4 && factor > 1 && std::isnormal(allowed * 2); ++attempt) {
      const auto quantizer = detail::checked_quantizer(allowed * factor, fill_value<T>());
      const double excess =
          factor * std::sqrt(detail::mean_squared_error(space, values, quantizer, scratch));
      if (excess <= 0.9999) {
        survey.psnr_bound = allowed * factor;
        break;
      }
      factor *= 0.99 / excess;
    }
    return survey;
  }

  [[nodiscard]] Summary merge(const Summary& a, const Summary& b) const {
    return detail::merge_surveys(a, b);
  }

  template <class T>
  [[nodiscard]] detail::BoundedCodec<T> codec(const Call& call, const Summary& survey) const {
    validate(call);
    using detail::Scrutiny;
    typename detail::BoundedCodec<T>::Settings settings{};
    settings.entropy_coded = effort == Effort::compact;
    if (pointwise) {
      settings.quantizer =
          detail::relative_quantizer(*pointwise, survey.lowest < 0, fill_value<T>());
      return {settings, call};
    }
    const double bound = absolute_bound(survey);
    settings.bound = bound;
    if (call.operation == Operation::copy) {
      settings.quantizer = detail::checked_quantizer(bound, fill_value<T>());
      if (!survey.is_empty() &&
          detail::always_passes(settings.quantizer, survey.lowest, survey.highest)) {
        settings.quantizer.scrutiny = survey.any_irregular != 0 ? Scrutiny::range : Scrutiny::none;
      }
      return {settings, call};
    }
    const bool mean = call.operation == Operation::mean;
    const double largest = survey.is_empty() ? 0 : std::max(-survey.lowest, survey.highest);
    // Near the largest value only an exact sum can tell whether the result is finite.
    const double headroom = double{std::numeric_limits<T>::max()} / 2 - bound;
    const bool may_overflow = !mean && largest >= headroom / call.ranks;
    auto& shared = settings.quantizer =
        detail::shared_quantizer(may_overflow ? 0 : bound, call.ranks, mean, fill_value<T>());
    const bool has_grid = shared.scrutiny == Scrutiny::range;
    const bool all_fit = !has_grid ? largest == 0 : largest * shared.inverse < shared.limit;
    settings.any_exception = survey.any_irregular != 0 || !all_fit;
    if (!settings.any_exception) shared.scrutiny = Scrutiny::none;
    return {settings, call};
  }

 private:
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
