#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "allreduce/contender.hpp"

namespace bench {

/// While a shaped link rests, its token bucket fills, and the next 256 KiB (see bench/hosts) pass
/// at no cost: all of a short call, and 3% of 64 MiB at 4 bits. This spends them. Collective.
void empty_token_bucket();

/// The calls that are timed together: back to back, each on a buffer of its own.
struct Batch {
  std::size_t length;
  std::size_t calls;

  /// Small buffers get many calls, so that the clock and the barrier do not count.
  static Batch of_bytes(std::size_t bytes);
  [[nodiscard]] std::size_t total_length() const { return length * calls; }
};

/// Times batches on buffers that the caller owns, of at least the batch's total length.
struct Stopwatch {
  Batch batch;
  std::span<const float> input;
  std::span<float> values;
  bool shaped_link;

  /// Collective. Restores `values`, runs the batch and returns the slowest rank's seconds a call.
  [[nodiscard]] double sample(const Contender& contender) const;
};

/// How many samples of the given duration to take within `budget` seconds.
std::size_t samples_within(double budget, double sample_seconds);

}  // namespace bench
