#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/util/arithmetic.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// A shard whose size the caller chose.
struct Part {
  std::size_t count = 0;
  std::size_t input = 0;
  std::size_t output = 0;
  int label = 0;  ///< Gives each part that one rank encodes its own random numbers.
};

/// Cuts a buffer into shards. They depend on neither the backend nor the transport, which keeps the
/// bits the same.
class Shards {
 public:
  /// Without `parts`, the shards are equal. `unit` and `granule` are the codec's.
  Shards(std::size_t count, std::size_t unit, std::size_t granule, std::size_t shards,
         std::span<const Part> parts)
      : parts_{parts},
        count_{count},
        unit_{unit},
        granule_{shards > few_shards ? granule : unit},
        least_{parts.empty() && shards != 0 ? divide_up(count, granule_) / shards : 0},
        longer_{parts.empty() && shards != 0 ? divide_up(count, granule_) % shards : 0} {}

  [[nodiscard]] Range range(std::size_t shard) const {
    if (parts_.empty()) return {start(shard), start(shard + 1) - start(shard)};
    const Part& part = parts_[shard];
    const std::size_t spacing = round_up(std::size_t{1} << 42, unit_);
    return {static_cast<std::size_t>(part.label) * spacing, part.count, part.input, part.output};
  }

  [[nodiscard]] std::size_t longest() const {
    std::size_t most = parts_.empty() ? start(1) : 0;
    for (const Part& part : parts_) most = std::max(most, part.count);
    return most;
  }

 private:
  [[nodiscard]] std::size_t start(std::size_t shard) const {
    return std::min((least_ * shard + std::min(shard, longer_)) * granule_, count_);
  }

  std::span<const Part> parts_;
  std::size_t count_;
  std::size_t unit_;
  std::size_t granule_;
  std::size_t least_;   // The granules in a shard.
  std::size_t longer_;  // So many shards, from the first, have one more.
};

/// Cuts shards into chunks of one message each. Chunks do not affect results.
class Chunks {
 public:
  /// With `up_to`, every rank's link can receive a message without knowing its size.
  Chunks(const Payload& payload, std::size_t shards, Window window,
         std::span<const Part> parts = {}, bool up_to = false)
      : shards_{payload.traits().count, payload.traits().unit, payload.traits().granule, shards,
                parts},
        announces_sizes_{!payload.traits().fixed_rate && !up_to} {
    std::size_t message_bytes = window.message_bytes;
    std::size_t lag = window.lag;
    if (!payload.traits().fixed_rate && lag > Window::least_lag) {
      lag *= 2;  // Messages of varying size fill only a part of their room.
      // Announcing sizes empties the window at each tick, so only large messages fill a long link.
      if (announces_sizes_)
        message_bytes *= std::exchange(lag, Window::least_lag) / Window::least_lag;
    }
    if (!payload.traits().fixed_rate)
      message_bytes =
          std::max(message_bytes, std::size_t{window.varying_bytes} * Window::least_lag / lag);
    const std::size_t unit = payload.traits().unit;
    const std::size_t most = shards_.longest();
    const std::size_t longest = std::max<std::size_t>(divide_up(most, unit), 1);
    std::size_t unit_bytes = std::max<std::size_t>(payload.max_bytes(unit), 1);
    // Room that is never touched must not make the messages short, unless the user has set their
    // size.
    if (payload.traits().has_spare_room && window.varying_bytes != 0)
      unit_bytes = std::min(unit_bytes, unit * payload.traits().value_bytes);
    const std::size_t units = std::clamp<std::size_t>(message_bytes / unit_bytes, 1, longest);
    length_ = std::clamp<std::size_t>(most, 1, units * unit);
    per_shard_ = divide_up(longest, units);
    even_unit_ = payload.traits().fixed_rate ? 0 : unit;
    lag_ = std::min(lag, per_shard_);
    stride_ = round_up<std::size_t>(payload.max_bytes(length_), 128);
  }

  /// No chunk is longer, in this call or in a shorter one.
  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::size_t per_shard() const { return per_shard_; }

  /// As in `Window`.
  [[nodiscard]] std::size_t lag() const { return lag_; }

  /// Whether each message's size must be sent ahead of it.
  [[nodiscard]] bool announces_sizes() const { return announces_sizes_; }

  /// The room for one message.
  [[nodiscard]] std::size_t stride() const { return stride_; }

  /// Empty past the end of the shard.
  [[nodiscard]] Range range(std::size_t shard, std::size_t chunk) const {
    const Range whole = shards_.range(shard);
    std::size_t step = length_;
    if (even_unit_ != 0 && whole.count > length_)
      step = round_up(divide_up(whole.count, divide_up(whole.count, length_)), even_unit_);
    const std::size_t skipped = chunk * step;
    return {whole.offset + skipped, std::min(step, whole.count - std::min(skipped, whole.count)),
            whole.input + skipped, whole.output + skipped};
  }

 private:
  Shards shards_;
  bool announces_sizes_;
  std::size_t lag_ = 0;
  std::size_t length_ = 0;
  // If it is not 0, a shard's chunks are equal but for such a unit. They are few and large, and a
  // short last one would leave most of a GPU idle.
  std::size_t even_unit_ = 0;
  std::size_t per_shard_ = 0;
  std::size_t stride_ = 0;
};

}  // namespace qcomm::detail
