#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

namespace qcomm::detail {

/// A few vectors, side by side, brought to the host. They are small beside their matrix, and there
/// their sums have one order.
template <class T, class Space>
class Basis {
 public:
  Basis(Launcher<Space>& launcher, const T* vectors, std::size_t count, std::size_t length)
      : launcher_{&launcher},
        values_{launcher.template list<T>(count * length)},
        work_{launcher.template list<double>(values_.size())},
        length_{length} {
    launcher.copy(values_.data(), vectors, values_.size());
    Backend<Space>::fence(launcher.space());
    std::copy(values_.begin(), values_.end(), work_.begin());
  }

  [[nodiscard]] bool is_finite() const {
    return std::ranges::all_of(values_, [](T x) { return std::isfinite(x); });
  }

  void randomize_zero_vectors(Random random) {
    for (std::size_t first = 0; first < work_.size(); first += length_) {
      if (largest(vector_at(first)) != 0) continue;
      for (std::size_t i = first; i < first + length_; ++i) work_[i] = random.uniform(i) - 0.5;
    }
  }

  /// By Gram-Schmidt. A vector that the earlier ones span becomes zero, and if any value is not
  /// finite, all become NaN.
  void orthonormalize_into(T* vectors) {
    const bool finite = is_finite();
    for (std::size_t first = 0; finite && first < work_.size(); first += length_) {
      const std::span<double> vector = vector_at(first);
      divide(vector, largest(vector));
      const double before = dot(vector, vector);
      for (int pass = 0; pass < 2; ++pass) {  // The second removes what the first has rounded.
        for (std::size_t other = 0; other < first; other += length_)
          project_out(vector_at(other), vector);
      }
      const double after = dot(vector, vector);
      divide(vector, after > before * 0x1p-80 ? std::sqrt(after) : 0);
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i] = finite ? static_cast<T>(work_[i]) : Float<T>::nan();
    }
    launcher_->copy(vectors, values_.data(), values_.size());
  }

 private:
  [[nodiscard]] std::span<double> vector_at(std::size_t first) const {
    return work_.subspan(first, length_);
  }

  static double largest(std::span<const double> vector) {
    double most = 0;
    for (const double x : vector) most = std::max(most, std::abs(x));
    return most;
  }

  /// Dividing by 0 gives zeros.
  static void divide(std::span<double> vector, double divisor) {
    for (double& x : vector) x = divisor == 0 ? 0 : x / divisor;
  }

  [[nodiscard]] double dot(std::span<const double> a, std::span<const double> b) const {
    double sum = 0;
    for (std::size_t i = 0; i < a.size(); ++i) sum += product_(a[i], b[i]);
    return sum;
  }

  void project_out(std::span<const double> unit, std::span<double> vector) const {
    const double along = dot(unit, vector);
    for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= product_(along, unit[i]);
  }

  Launcher<Space>* launcher_;
  std::span<T> values_;
  std::span<double> work_;
  std::size_t length_;
  RoundedProduct<double> product_;
};

}  // namespace qcomm::detail
