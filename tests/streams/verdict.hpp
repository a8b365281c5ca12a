#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <qcomm/compressors/error_bounded.hpp>
#include <string>
#include <vector>

namespace qcomm::test {

/// Judges what `ErrorBounded` restored by its documentation alone, in long double.
template <class T>
class Verdict {
  using Wide = long double;

 public:
  Verdict(const ErrorBounded& settings, const std::vector<T>& values)
      : settings_{settings}, values_{&values} {
    Wide lowest = std::numeric_limits<Wide>::max();
    Wide highest = -lowest;
    for (const T x : values) {
      if (!is_regular(x)) continue;
      lowest = std::min<Wide>(lowest, x);
      highest = std::max<Wide>(highest, x);
      ++regular_;
    }
    if (regular_ != 0) range_ = highest - lowest;
  }

  /// The first promise that is broken, or nothing. `stated` is the bound that the stream gives.
  [[nodiscard]] std::string fault(const std::vector<T>& restored,
                                  std::optional<double> stated = {}) const {
    if (restored.size() != values_->size()) return "the count changed";
    for (std::size_t i = 0; i < restored.size(); ++i) {
      const T x = (*values_)[i];
      if (const char* what = fault_of(x, restored[i], stated)) {
        return detail::text(what, " at ", i, ": ", x, " became ", restored[i]);
      }
    }
    if (settings_.psnr && psnr(restored) < *settings_.psnr) {
      return detail::text("the PSNR is only ", static_cast<double>(psnr(restored)));
    }
    return {};
  }

  [[nodiscard]] Wide psnr(const std::vector<T>& restored) const {
    Wide squares = 0;
    for (std::size_t i = 0; i < restored.size(); ++i) {
      if (!is_regular((*values_)[i])) continue;
      const Wide error = Wide{(*values_)[i]} - restored[i];
      squares += error * error;
    }
    if (squares == 0) return std::numeric_limits<Wide>::infinity();
    return 20 * std::log10(range_ / std::sqrt(squares / static_cast<Wide>(regular_)));
  }

 private:
  static bool same(T a, T b) {
    return detail::bit_copy<detail::Level<T>>(a) == detail::bit_copy<detail::Level<T>>(b);
  }

  [[nodiscard]] bool is_regular(T x) const {
    return std::isfinite(x) && !(settings_.fill && same(x, static_cast<T>(*settings_.fill)));
  }

  [[nodiscard]] const char* fault_of(T x, T restored, std::optional<double> stated) const {
    if (!is_regular(x)) return same(x, restored) ? nullptr : "a special value changed";
    if (!is_regular(restored)) return "a value became special";
    if (x == 0 && restored != 0) return "a zero changed";
    const Wide error = std::abs(Wide{x} - restored);
    if (stated && error > *stated) return "the stated bound is passed";
    const bool passed = (settings_.absolute && error > *settings_.absolute) ||
                        (settings_.relative && error > *settings_.relative * range_) ||
                        (settings_.pointwise && error > *settings_.pointwise * std::abs(Wide{x}));
    return passed ? "the bound is passed" : nullptr;
  }

  ErrorBounded settings_;
  const std::vector<T>* values_;
  Wide range_ = 0;
  std::size_t regular_ = 0;
};

}  // namespace qcomm::test
