#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace qcomm {

/// Packets of a `Deadline` that were dropped on arrival, and those that it sent again.
struct PacketCounts {
  std::uint64_t late = 0;          ///< Arrived after their stage or their call was over.
  std::uint64_t duplicate = 0;     ///< Held a chunk that had already arrived.
  std::uint64_t truncated = 0;     ///< Had the wrong size.
  std::uint64_t out_of_range = 0;  ///< Had a chunk number or another field out of range.
  std::uint64_t foreign = 0;       ///< Did not come from a rank of this collective.
  std::uint64_t resent = 0;        ///< Were sent again by this rank.
};

/// What one rank's collective has done since it was constructed.
struct Stats {
  std::uint64_t calls = 0;       ///< Calls that completed.
  std::uint64_t raw_bytes = 0;   ///< What this rank would have sent as plain values.
  std::uint64_t wire_bytes = 0;  ///< What it gave the transport, with all of qcomm's headers.
  /// Time in the codec. On a device this is the time to launch; the kernels' own time is waiting.
  double codec_seconds = 0;
  double wait_seconds = 0;        ///< Time in the transport, or waiting for a device.
  std::size_t scratch_bytes = 0;  ///< Message memory held now.
  PacketCounts packets{};         ///< Counted only under `Deadline`.
};

namespace detail {

/// Adds its own lifetime to a total.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_{&seconds} {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { *seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double* seconds_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace detail
}  // namespace qcomm
