#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/core/detail/arithmetic.hpp>
#include <qcomm/reducers/detail/ports.hpp>

namespace qcomm::detail {

/// How many batches are in flight at once, and so how many ticks a message has to arrive.
inline constexpr std::size_t pipeline_lag = 2;

/// Cuts a buffer into shards, and those into chunks of one message each. Shards depend on neither
/// the backend nor the transport, and chunks do not affect results: that keeps the bits the same.
class Chunks {
 public:
  Chunks(const Payload& payload, std::size_t shards, std::size_t message_bytes)
      : count_{payload.traits().count},
        unit_{payload.traits().unit},
        units_{divide_up(count_, unit_)},
        shards_{shards} {
    const std::size_t longest = std::max<std::size_t>(divide_up(units_, shards), 1);
    const std::size_t unit_bytes = std::max<std::size_t>(payload.max_bytes(unit_), 1);
    const std::size_t units = std::clamp<std::size_t>(message_bytes / unit_bytes, 1, longest);
    length_ = units * unit_;
    per_shard_ = divide_up(longest, units);
    stride_ = round_up<std::size_t>(payload.max_bytes(length_), 128);
  }

  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::size_t per_shard() const { return per_shard_; }

  /// The room for one message.
  [[nodiscard]] std::size_t stride() const { return stride_; }

  /// Empty past the end of the shard.
  [[nodiscard]] Range range(std::size_t shard, std::size_t chunk) const {
    const std::size_t end = std::min(part_begin(units_, shards_, shard + 1) * unit_, count_);
    const std::size_t offset = part_begin(units_, shards_, shard) * unit_ + chunk * length_;
    return {offset, offset < end ? std::min(length_, end - offset) : 0};
  }

 private:
  std::size_t count_;
  std::size_t unit_;
  std::size_t units_;
  std::size_t shards_;
  std::size_t length_ = 0;
  std::size_t per_shard_ = 0;
  std::size_t stride_ = 0;
};

}  // namespace qcomm::detail
