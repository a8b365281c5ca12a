#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/chunks.hpp>

namespace qcomm::detail {

/// Reduces through the transport's own integer allreduce, a chunk of one shard at a time.
inline void sum_natively(const Chunks& chunks, Payload& payload, Link& link) {
  const std::size_t lag = chunks.lag();
  std::byte* const memory = link.reserve(lag * chunks.stride());
  const auto message = [&](std::size_t chunk) {
    return std::span{memory + chunk % lag * chunks.stride(),
                     payload.max_bytes(chunks.range(0, chunk).count)};
  };
  // The transport does not tell what it sends, so count the least that any allreduce must.
  const auto ranks = static_cast<std::size_t>(link.size());
  const auto sent = [ranks](std::size_t bytes) { return 2 * (ranks - 1) * bytes / ranks; };
  const Route leaf{.owner = -1};

  for (std::size_t tick = 0; tick < chunks.per_shard() + lag; ++tick) {
    if (tick >= lag) {
      link.drain(std::min(tick, chunks.per_shard()) - (tick - lag + 1));
      payload.store(chunks.range(0, tick - lag), link.rank(), message(tick - lag));
    }
    if (tick < chunks.per_shard()) {
      const Range range = chunks.range(0, tick);
      const std::span<std::byte> bytes = message(tick);
      payload.merge(range, leaf, {}, bytes);
      link.post_sum({reinterpret_cast<std::uint32_t*>(bytes.data()), bytes.size() / 4});
      link.stats().wire_bytes += sent(bytes.size());
    }
  }
}

}  // namespace qcomm::detail
