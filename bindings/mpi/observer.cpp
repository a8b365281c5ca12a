#include "observer.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace qcomm::run {

bool Observer::count(Kind kind, const Values& sent) {
  const std::scoped_lock lock{mutex_};
  Tally::Sums& sums = tallies_[kind].sums;
  ++sums.calls;
  sums.bytes += static_cast<double>(sent.bytes);
  ++sums.calls_below[std::min<std::size_t>(std::bit_width(sent.bytes),
                                           sums.calls_below.size() - 1)];
  if (sent.type == Type::other || sent.bytes == 0 || sent.bytes < min_bytes_) return false;
  sums.candidate_bytes += static_cast<double>(sent.bytes);
  if (takes_samples_ && sent.data != nullptr) sample(kind, sent);
  return true;
}

void Observer::add_time(Kind kind, double seconds, bool is_candidate) {
  const std::scoped_lock lock{mutex_};
  tallies_[kind].sums.seconds += seconds;
  if (is_candidate) tallies_[kind].candidate_seconds += seconds;
}

void Observer::add_taken(Kind kind, std::size_t bytes, const Taken& taken) {
  const std::scoped_lock lock{mutex_};
  Tally& tally = tallies_[kind];
  ++tally.sums.taken_calls;
  tally.sums.taken_bytes += static_cast<double>(bytes);
  tally.sums.raw_bytes += taken.raw_bytes;
  tally.sums.wire_bytes += taken.wire_bytes;
  tally.largest.bound = std::max(tally.largest.bound, taken.bound.value_or(-1));
}

Tallies Observer::finish() {
  try_samples();
  const std::scoped_lock lock{mutex_};
  return tallies_;
}

// This is reservoir sampling: in the end, each byte that was sent is as likely to be in a sample.
void Observer::sample(Kind kind, const Values& sent) {
  std::bernoulli_distribution replaces{static_cast<double>(sent.bytes) /
                                       tallies_[kind].sums.candidate_bytes};
  for (Sample& sample : samples_[kind]) {
    if (!replaces(random_) || !is_host_memory(sent.data, false)) continue;
    const std::size_t size = std::min(sent.readable_bytes, sample_bytes);
    const std::size_t first =
        std::uniform_int_distribution<std::size_t>{0, (sent.readable_bytes - size) / 16}(random_) *
        16;
    const std::byte* const from = static_cast<const std::byte*>(sent.data) + first;
    sample.type = sent.type;
    sample.bytes.assign(from, from + size);
    if (!watches_kokkos_) watches_kokkos_ = call_before_kokkos_ends([this] { try_samples(); });
  }
}

void Observer::try_samples() {
  const std::scoped_lock lock{mutex_};
  if (!std::exchange(takes_samples_, false)) return;
  for (std::size_t kind = 0; kind < kind_count; ++kind) run_trials(samples_[kind], tallies_[kind]);
}

}  // namespace qcomm::run
