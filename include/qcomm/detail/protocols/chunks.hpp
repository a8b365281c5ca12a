#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/detail/protocols/ports.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>

namespace qcomm::detail {

/// How many batches are in flight at once, and so how many ticks a message has to arrive.
inline constexpr std::size_t pipeline_lag = 2;

/// A shard whose size the caller chose.
struct Part {
  std::size_t count = 0;
  std::size_t input = 0;
  std::size_t output = 0;
  int label = 0;  ///< Differs between the parts that one rank encodes, so that their draws do.
};

/// Cuts a buffer into shards, and those into chunks of one message each. Shards depend on neither
/// the backend nor the transport, and chunks do not affect results: that keeps the bits the same.
class Chunks {
 public:
  /// Without `parts`, the shards are equal.
  Chunks(const Payload& payload, std::size_t shards, std::size_t message_bytes,
         std::span<const Part> parts = {})
      : parts_{parts},
        count_{payload.traits().count},
        unit_{payload.traits().unit},
        units_{divide_up(count_, unit_)},
        shards_{shards} {
    std::size_t longest = parts.empty() ? std::max<std::size_t>(divide_up(units_, shards), 1) : 1;
    for (const Part& part : parts) longest = std::max(longest, divide_up(part.count, unit_));
    const std::size_t unit_bytes = std::max<std::size_t>(payload.max_bytes(unit_), 1);
    const std::size_t units = std::clamp<std::size_t>(message_bytes / unit_bytes, 1, longest);
    std::size_t most = parts.empty() ? count_ : 0;
    for (const Part& part : parts) most = std::max(most, part.count);
    length_ = std::clamp<std::size_t>(most, 1, units * unit_);
    per_shard_ = divide_up(longest, units);
    stride_ = round_up<std::size_t>(payload.max_bytes(length_), 128);
  }

  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::size_t per_shard() const { return per_shard_; }

  /// The room for one message.
  [[nodiscard]] std::size_t stride() const { return stride_; }

  /// Empty past the end of the shard.
  [[nodiscard]] Range range(std::size_t shard, std::size_t chunk) const {
    const std::size_t skipped = chunk * length_;
    if (!parts_.empty()) {
      const Part& part = parts_[shard];
      const std::size_t spacing = round_up(std::size_t{1} << 42, unit_);
      return {static_cast<std::size_t>(part.label) * spacing + skipped, left(skipped, part.count),
              part.input + skipped, part.output + skipped};
    }
    const std::size_t end = std::min(part_begin(units_, shards_, shard + 1) * unit_, count_);
    const std::size_t offset = part_begin(units_, shards_, shard) * unit_ + skipped;
    return {offset, left(offset, end)};
  }

 private:
  [[nodiscard]] std::size_t left(std::size_t first, std::size_t end) const {
    return first < end ? std::min(length_, end - first) : 0;
  }

  std::span<const Part> parts_;
  std::size_t count_;
  std::size_t unit_;
  std::size_t units_;
  std::size_t shards_;
  std::size_t length_ = 0;
  std::size_t per_shard_ = 0;
  std::size_t stride_ = 0;
};

}  // namespace qcomm::detail
