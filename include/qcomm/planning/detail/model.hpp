#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <qcomm/detail/registry/policies.hpp>
#include <qcomm/planning/hardware.hpp>
#include <variant>

// The performance model of Global-QSGD (arXiv 2305.18627) weighs the bytes saved against the
// codec's time. This one adds latency, the pipeline's overlap, and the transport's share of the
// processor.

namespace qcomm::detail {

/// What lies on the critical path of a call, in units of the whole buffer.
struct CriticalPath {
  double hops = 0;    ///< Exchanges, one after another.
  double sent = 0;    ///< Encoded buffers.
  double passes = 0;  ///< Of a codec.
  double shards = 1;
};

inline CriticalPath critical_path(const ChosenReducer& chosen, int all_ranks, std::size_t count) {
  const auto ranks = static_cast<double>(all_ranks);
  const double depth = std::ceil(std::log2(ranks));
  // Each of the P - 1 shards that a rank sends is encoded, decoded by its owner, and decoded again
  // as a result. Its own is encoded and decoded once.
  CriticalPath path{2, 2 * (ranks - 1) / ranks, (3 * ranks - 1) / ranks, ranks};
  if (std::holds_alternative<Ring>(chosen.reducer)) path.hops = 2 * (ranks - 1);
  if (std::holds_alternative<Hierarchical<>>(chosen.reducer) && all_ranks > 2) path.hops = 4;
  if (const auto* const tree = std::get_if<Tree>(&chosen.reducer)) {
    path.hops = 2 * depth;
    if (tree->shards(all_ranks, count) == 1) path = {2 * depth, 2 * depth, 2 * depth + 2, 1};
  }
  // An exchange with many peers takes longer than one with a single peer.
  if (path.hops == 2) path.hops *= 1 + (ranks - 2) / 8;
  return path;
}

inline double agreement_hops(int ranks) { return std::ceil(std::log2(ranks) / 4); }

/// The share of a buffer that comes from memory and not from the cache.
inline double coldness(double bytes) { return std::clamp(std::log2(bytes / 0x1p22) / 3, 0.0, 1.0); }

inline double call_seconds(const Hardware& hardware, const CodecSpeed& codec,
                           const ChosenReducer& reducer, const Workload& work) {
  if (hardware.ranks == 1) return 0;
  const CriticalPath path = critical_path(reducer, hardware.ranks, work.count);
  const auto raw = static_cast<double>(work.count * work.value_bytes);
  const double encoded = raw / work.ratio.value_or(1);
  const double cold = coldness(raw);
  const double coding = raw * path.passes * (cold / codec.in_memory + (1 - cold) / codec.in_cache);
  const double wire = encoded * path.sent / hardware.bandwidth;
  const double copying = std::min(encoded * path.sent / hardware.copy_bandwidth, wire);
  const double waits =
      (agreement_hops(hardware.ranks) + path.hops) * hardware.latency + codec.seconds_a_call;
  // The codec overlaps the wire in all but one of a shard's chunks.
  const double chunks =
      std::max(encoded / path.shards / static_cast<double>(hardware.message_bytes), 1.0);
  return std::max(wire + (1 - hardware.overlap) * (waits + coding / chunks),
                  waits + coding + copying);
}

inline double plain_seconds(const Hardware& hardware, const CodecSpeed& plain, Workload work) {
  work.ratio = 1;
  double least = HUGE_VAL;
  for (const ChosenReducer& reducer :
       {ChosenReducer{ScatterReduce{}}, ChosenReducer{Ring{}}, ChosenReducer{Tree{}}}) {
    least = std::min(least, call_seconds(hardware, plain, reducer, work));
  }
  return least;
}

/// `plain` is the speed without compression.
inline Prediction prediction(Hardware hardware, const CodecSpeed& codec, const CodecSpeed& plain,
                             const ChosenReducer& reducer, const Workload& work) {
  const auto speedup = [&] {
    return plain_seconds(hardware, plain, work) / call_seconds(hardware, codec, reducer, work);
  };
  Prediction made{.seconds = call_seconds(hardware, codec, reducer, work)};
  if (made.seconds == 0) return made;
  made.speedup = speedup();
  if (work.ratio <= 1) return made;
  double slow = 1;
  double fast = 1e15;
  for (int step = 0; step < 48; ++step) {
    hardware.bandwidth = std::sqrt(slow * fast);
    (speedup() > 1 ? slow : fast) = hardware.bandwidth;
  }
  made.break_even_bandwidth = slow == 1 ? 0 : fast == 1e15 ? HUGE_VAL : slow;
  return made;
}

}  // namespace qcomm::detail
