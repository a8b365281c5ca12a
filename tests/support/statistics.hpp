#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

namespace qcomm::test {

struct Moments {
  double mean = 0;
  double mean_square = 0;
  std::size_t samples = 0;
};

/// Of the errors of `values[first]`, `values[first + stride]` and so on.
template <class T>
Moments error_moments(const std::vector<T>& values, double exact, std::size_t first = 0,
                      std::size_t stride = 1) {
  Moments moments;
  for (std::size_t i = first; i < values.size(); i += stride) {
    const double error = static_cast<double>(values[i]) - exact;
    moments.mean += error;
    moments.mean_square += error * error;
    ++moments.samples;
  }
  moments.mean /= static_cast<double>(moments.samples);
  moments.mean_square /= static_cast<double>(moments.samples);
  return moments;
}

/// How far the mean of independent samples, each within `range` of its expectation, may stray. By
/// Bernstein's inequality it goes further less than once in a million times.
inline double mean_tolerance(double variance, double range, std::size_t samples) {
  const double share = 14.6 / static_cast<double>(samples);  // ln(2 / 1e-6), rounded up.
  return std::sqrt(2 * variance * share) + 2 * range * share / 3;
}

/// The same for the mean of their squared errors, whose variance is at most variance * range^2.
inline double variance_tolerance(double variance, double range, std::size_t samples) {
  return mean_tolerance(variance * range * range, range * range, samples);
}

/// The correlation of `a[i]` with `b[i + lag]`, for values whose expectation is zero.
inline double correlation(const std::vector<double>& a, const std::vector<double>& b,
                          std::size_t lag = 0) {
  double ab = 0;
  double aa = 0;
  double bb = 0;
  for (std::size_t i = 0; i + lag < a.size(); ++i) {
    ab += a[i] * b[i + lag];
    aa += a[i] * a[i];
    bb += b[i + lag] * b[i + lag];
  }
  return ab / std::sqrt(aa * bb);
}

}  // namespace qcomm::test
