#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <qcomm/detail/protocols/attachments.hpp>
#include <qcomm/detail/registry/reducers.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/planning/hardware.hpp>

// The performance model of Global-QSGD (arXiv 2305.18627) weighs the bytes saved against the
// codec's time. This one adds latency, the pipeline's overlap, and the transport's share of the
// processor.

namespace qcomm::detail {

/// What lies on the critical path of a call, in units of the whole buffer.
struct CriticalPath {
  double hops = 0;    ///< Exchanges, one after another.
  double sent = 0;    ///< How many times the encoded buffer is sent.
  double passes = 0;  ///< How many times the buffer is encoded or decoded.
  double shards = 1;
};

inline CriticalPath critical_path(const ChosenReducer& chosen, int all_ranks,
                                  const Workload& work) {
  if (work.operation == Operation::copy) return {.hops = 1, .sent = 1, .passes = 2};
  const auto ranks = static_cast<double>(all_ranks);
  const double depth = std::ceil(std::log2(ranks));
  // Each of the P - 1 shards that a rank sends is encoded, decoded by its owner, and decoded again
  // as a result. Its own is encoded and decoded once.
  CriticalPath path{2, 2 * (ranks - 1) / ranks, (3 * ranks - 1) / ranks, ranks};
  if (chosen.kind == ChosenReducer::Kind::ring) path.hops = 2 * (ranks - 1);
  if (chosen.kind == ChosenReducer::Kind::hierarchical && all_ranks > 2) path.hops = 4;
  if (chosen.kind == ChosenReducer::Kind::tree) {
    path.hops = 2 * depth;
    if (chosen.tree.shards(all_ranks, work.count) == 1)
      path = {2 * depth, 2 * depth, 2 * depth + 2, 1};
  }
  // An exchange with many peers takes longer than one with a single peer.
  if (path.hops == 2) path.hops *= 1 + (ranks - 2) / 8;
  return path;
}

inline double agreement_hops(int ranks) { return std::ceil(std::log2(ranks) / 4); }

/// Whether the link is so long that a call which latency does not dominate takes long to time.
inline bool is_long(const Hardware& hardware) { return hardware.latency > 5e-4; }

/// A compressor as the model sees it.
struct ModelledCodec {
  CodecSpeed speed;
  bool can_attach = false;  ///< Whether small calls can send their values with the agreement.
};

/// The path of a call with the agreement, which carries all of a small call, and the first batch of
/// a somewhat larger one.
inline CriticalPath whole_path(const Hardware& hardware, bool can_attach,
                               const ChosenReducer& reducer, const Workload& work) {
  CriticalPath path = critical_path(reducer, hardware.ranks, work);
  const double agreement = agreement_hops(hardware.ranks);
  path.hops += agreement;
  if (!can_attach || !hardware.has_small_calls || work.operation == Operation::copy) return path;
  const auto ranks = static_cast<double>(hardware.ranks);
  const double ratio = work.ratio.value_or(1);
  const std::size_t raw = work.count * work.value_bytes;
  const double encoded = static_cast<double>(raw) / ratio;
  const double round_trip = 2 * hardware.latency;
  const double held =
      round_trip < short_round_trip ? 0 : std::min(round_trip * hardware.bandwidth, 1e9);
  const std::size_t room = attachment_room(hardware.ranks);
  if (raw < room && pays_to_attach(hardware.ranks, raw, static_cast<std::size_t>(encoded),
                                   static_cast<std::size_t>(held))) {
    return {agreement, (ranks - 1) * ratio, 2 * ranks, 1};
  }
  if (hardware.ranks <= direct_ranks && encoded / path.shards <= static_cast<double>(room))
    --path.hops;
  return path;
}

/// The share of a buffer that comes from memory and not from the cache.
inline double coldness(double bytes) { return std::clamp(std::log2(bytes / 0x1p22) / 3, 0.0, 1.0); }

inline double call_seconds(const Hardware& hardware, const ModelledCodec& modelled,
                           const ChosenReducer& reducer, const Workload& work) {
  if (hardware.ranks == 1) return 0;
  const CodecSpeed& codec = modelled.speed;
  const CriticalPath path = whole_path(hardware, modelled.can_attach, reducer, work);
  const auto raw = static_cast<double>(work.count * work.value_bytes);
  const double encoded = raw / work.ratio.value_or(1);
  const double cold = coldness(raw);
  const double coding = raw * path.passes * (cold / codec.in_memory + (1 - cold) / codec.in_cache);
  const double wire = encoded * path.sent / hardware.bandwidth;
  const double copying = std::min(encoded * path.sent / hardware.copy_bandwidth, wire);
  const double chunks =
      std::max(encoded / path.shards / static_cast<double>(hardware.message_bytes), 1.0);
  // While a chunk is on its way to the next rank, the chunks behind it are still being sent.
  const double hops = std::max(path.hops - agreement_hops(hardware.ranks), 1.0);
  const double hidden = (hops - 1) * std::min(hardware.latency, wire / hops * (1 - 1 / chunks));
  const double waits = path.hops * hardware.latency - hidden + codec.seconds_a_call;
  // The codec overlaps the wire in all but one of a shard's chunks.
  return std::max(wire + (1 - hardware.overlap) * (waits + coding / chunks),
                  waits + coding + copying);
}

inline double plain_seconds(const Hardware& hardware, const CodecSpeed& plain, Workload work) {
  work.ratio = 1;
  double least = HUGE_VAL;
  for (const ChosenReducer& reducer : {ChosenReducer{}, ChosenReducer{ChosenReducer::Kind::ring},
                                       ChosenReducer{ChosenReducer::Kind::tree}}) {
    least = std::min(least, call_seconds(hardware, {plain, true}, reducer, work));
  }
  return least;
}

/// `plain` is the speed without compression.
inline Prediction prediction(Hardware hardware, const ModelledCodec& codec, const CodecSpeed& plain,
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
