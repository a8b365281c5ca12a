// Tries a few stacks on samples of a program's values.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <qcomm/any_compressor.hpp>
#include <qcomm/qcomm.hpp>
#include <utility>

#include "observer.hpp"

namespace qcomm::run {
namespace {

struct Trial {
  double share = 0;  ///< Of the sample's bytes, that are left.
  double seconds_for_a_byte = HUGE_VAL;
  double error = 0;
};

/// The largest error of a finite value, over the range of those values.
template <class T>
double relative_error(std::span<const T> given, std::span<const T> restored) {
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
  double error = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!std::isfinite(given[i])) continue;
    lowest = std::min<double>(lowest, given[i]);
    highest = std::max<double>(highest, given[i]);
    error = std::max(error, std::abs(double{restored[i]} - given[i]));
  }
  return error == 0 ? 0 : error / (highest > lowest ? highest - lowest : std::abs(highest));
}

template <class V>
Trial try_stack(const AnyCompressor& stack, const Sample& sample) {
  std::vector<V> given(sample.bytes.size() / sizeof(V));
  std::memcpy(static_cast<void*>(given.data()), sample.bytes.data(), given.size() * sizeof(V));
  std::vector<V> restored(given.size());
  const auto bytes = static_cast<double>(sample.bytes.size());
  const double start = detail::steady_seconds();
  const std::vector<std::byte> stream = compress(stack, given);
  decompress(stack, stream, restored);
  const double seconds = detail::steady_seconds() - start;
  const auto reals = [](const std::vector<V>& values) {
    return detail::Buffer<const V>{values, {}}.as_reals().values;
  };
  return {static_cast<double>(stream.size()) / bytes, seconds / bytes,
          relative_error(reals(given), reals(restored))};
}

}  // namespace

void run_trials(std::span<const Sample> samples, Tally& tally) {
  std::vector<const Sample*> filled;
  for (const Sample& sample : samples) {
    if (!sample.bytes.empty()) filled.push_back(&sample);
  }
  if (filled.empty()) return;
  try {
    detail::require_kokkos();
  } catch (const Error&) {
    return;  // The program has ended Kokkos, so there is no advice.
  }
  const double bytes = tally.sums.sampled_bytes = tally.sums.candidate_bytes;
  for (std::size_t s = 0; s < trial_stacks.size(); ++s) {
    const AnyCompressor stack{trial_stacks[s]};
    std::vector<double> times;
    for (const Sample* const sample : filled) {
      Trial trial;
      with_type(sample->type, [&]<class V>(V* /*type*/) { trial = try_stack<V>(stack, *sample); });
      tally.sums.trial_bytes[s] += bytes * trial.share / static_cast<double>(filled.size());
      tally.largest.trial_error[s] = std::max(tally.largest.trial_error[s], trial.error);
      times.push_back(trial.seconds_for_a_byte);
    }
    std::ranges::sort(times);
    tally.sums.trial_seconds[s] = bytes * times[times.size() / 2];
  }
}

bool call_before_kokkos_ends(std::function<void()> hook) {
  if (Kokkos::is_initialized()) Kokkos::push_finalize_hook(std::move(hook));
  return Kokkos::is_initialized();
}

}  // namespace qcomm::run
