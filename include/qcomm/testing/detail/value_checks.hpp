#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <qcomm/testing/detail/harness.hpp>
#include <vector>

// Checks how a compressor handles special values and awkward lengths.

namespace qcomm::detail::kit {

template <class T>
bool is_all_finite(const Trial<T>& trial) {
  return std::ranges::all_of(trial.results[0], [](T x) { return std::isfinite(x); });
}

/// The collective itself throws if a message is larger than its codec promised.
template <class T>
void check_any_bits(const Harness<T>& harness) {
  Trial<T> trial;
  for (std::size_t r = 0; r < harness_ranks; ++r) trial.inputs[r] = random_patterns<T>(1025, r);
  harness({trial});
}

template <class T>
void check_zeros(const Harness<T>& harness) {
  const Run<T> run =
      harness({bell_trial<T>(Operation::sum, 129, 0), bell_trial<T>(Operation::mean, 1025, 0)});
  for (const Trial<T>& trial : run.trials) {
    for (const T x : trial.results[0]) require(x == 0, "zeros on all ranks give ", x);
  }
}

template <class T>
void check_lengths(const Harness<T>& harness) {
  std::vector<Trial<T>> trials;
  trials.reserve(awkward_lengths.size());
  for (const std::size_t count : awkward_lengths) {
    trials.push_back(bell_trial<T>(count % 2 == 0 ? Operation::sum : Operation::mean, count));
  }
  for (const Trial<T>& trial : harness(trials).trials) {
    require(is_all_finite(trial), trial.count(), " finite values give one that is not");
  }
}

/// A compressor may lose any value, even at random. So a dropped tail shows only as a lone value
/// that always arrives from the first place, and never from the last.
template <class T>
void check_last_value(const Harness<T>& harness) {
  constexpr std::size_t count = 257;
  constexpr int tries = 8;
  const auto arrivals = [&](std::size_t place) {
    Trial<T> lone = bell_trial<T>(Operation::sum, count, 0);
    for (std::vector<T>& input : lone.inputs) input[place] = 1;
    return std::ranges::count_if(
        harness(std::vector(tries, lone)).trials,
        [&](const Trial<T>& trial) { return trial.results[0][place] > 0; });
  };
  require(arrivals(count - 1) != 0 || arrivals(0) != tries, "the last of ", count,
          " values is always lost");
}

/// Calls in pairs: one with a NaN or an Inf on one rank, and then a clean one.
template <class T>
std::vector<Trial<T>> poisoned_trials() {
  using Limits = std::numeric_limits<T>;
  constexpr std::size_t count = 1025;
  std::vector<Trial<T>> trials;
  for (std::size_t r = 0; r < harness_ranks; ++r) {
    Trial<T> clean = bell_trial<T>(r % 2 == 0 ? Operation::sum : Operation::mean, count);
    clean.follows = true;
    std::size_t place = 0;
    for (const T poison : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      trials.push_back(clean);
      trials.back().inputs[r][place] = poison;
      trials.push_back(clean);
      place += count / 2;
    }
  }
  return trials;
}

template <class T>
void check_poison_arrives(const std::vector<Trial<T>>& trials) {
  for (const Trial<T>& trial : trials) {
    for (std::size_t r = 0; r < harness_ranks; ++r) {
      for (std::size_t i = 0; i < trial.count(); ++i) {
        if (std::isfinite(trial.inputs[r][i])) continue;
        require(!std::isfinite(trial.results[0][i]), trial.inputs[r][i], " at place ", i,
                " on rank ", r, " gives ", trial.results[0][i]);
      }
    }
  }
}

template <class T>
void check_poison_leaves(const std::vector<Trial<T>>& trials) {
  if (trials.empty()) throw DoesNotApply{};
  for (std::size_t t = 1; t < trials.size(); t += 2) {
    require(is_all_finite(trials[t]), "a NaN or an Inf spoils the call after its own");
  }
}

}  // namespace qcomm::detail::kit
