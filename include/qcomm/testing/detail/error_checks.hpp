#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <qcomm/testing/detail/harness.hpp>
#include <vector>

// How large a compressor's errors are, and whether they are as it claims.

namespace qcomm::detail::kit {

/// Without bias, the errors of two calls on the same inputs have an inner product of zero on
/// average. Unlike a test of each value's mean, that holds up where a value rarely errs at all.
template <class T>
void check_unbiased(const Harness<T>& harness) {
  constexpr std::size_t calls = 48;
  constexpr std::size_t count = 1000;
  std::vector<std::vector<double>> errors;
  double sum = 0;
  double squares = 0;
  double pairs = 0;
  const Run<T> run = harness(std::vector(calls, bell_trial<T>(Operation::mean, count)));
  for (const Trial<T>& trial : run.trials) {
    std::vector<double> own(count);
    for (std::size_t i = 0; i < count; ++i) own[i] = trial.error(i);
    for (const std::vector<double>& other : errors) {
      const double product = std::inner_product(own.begin(), own.end(), other.begin(), 0.0);
      sum += product;
      squares += product * product;
      ++pairs;
    }
    errors.push_back(std::move(own));
  }
  const double squared_bias = sum / pairs / count;
  constexpr double rounding = 0x1p-18;  // Of float arithmetic, which is the same at every call.
  require(squared_bias <= rounding * rounding || sum <= 10 * std::sqrt(squares), "the mean of ",
          calls, " calls stays ", static_cast<float>(std::sqrt(squared_bias)),
          " (RMS) from the exact result");
}

/// Returns whether a bound was claimed.
template <class T>
bool check_bounded(const Harness<T>& harness) {
  std::vector<Trial<T>> trials;
  for (const Operation operation : {Operation::sum, Operation::mean}) {
    for (const double scale : {1e-3, 1.0, 1e3}) {
      trials.push_back(bell_trial<T>(operation, 1025, scale));
    }
    trials.push_back(bell_trial<T>(operation, 1000));
    trials.back().inputs[1][500] = 10000;
  }
  bool claimed = false;
  for (const Trial<T>& trial : harness(trials).trials) {
    if (!trial.bound) continue;
    claimed = true;
    const double bound = trial.bound.value_or(0);
    for (std::size_t i = 0; i < trial.count(); ++i) {
      double rounding = 0;
      for (const std::vector<T>& input : trial.inputs) {
        rounding += harness_depth * double{std::numeric_limits<T>::epsilon() * std::abs(input[i])};
      }
      const double error = std::abs(trial.error(i));
      require(error <= bound + rounding, "a result errs by ", error, ", but the bound is ", bound);
    }
  }
  return claimed;
}

template <class T>
void measure_error(const Harness<T>& harness, testing::Report& report) {
  const Run<T> run = harness({bell_trial<T>(Operation::mean, 32768)});
  const Trial<T>& trial = run.trials[0];
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < trial.count(); ++i) {
    error += trial.error(i) * trial.error(i);
    norm += trial.exact(i) * trial.exact(i);
  }
  report.figures["bits a value"] = run.wire_share * 8 * sizeof(T);
  report.figures["squared error / squared norm"] = error / norm;
  require(std::isfinite(error), "finite values give one that is not");
}

}  // namespace qcomm::detail::kit
