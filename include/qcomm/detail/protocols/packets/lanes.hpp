#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/protocols/packets/wire.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// Consecutive chunks in host memory. Each has a mask of the ranks in it, which is zero until the
/// chunk is there.
struct ChunkRun {
  std::size_t chunks = 0;
  std::byte* bytes = nullptr;
  std::size_t stride = 0;
  std::size_t chunk_bytes = 0;
  std::size_t last_bytes = 0;
  std::byte* masks = nullptr;
  std::size_t mask_bytes = 0;

  [[nodiscard]] std::span<std::byte> chunk(std::size_t index) const {
    return {bytes + index * stride, index + 1 == chunks ? last_bytes : chunk_bytes};
  }

  [[nodiscard]] std::span<std::byte> mask(std::size_t index) const {
    return {masks + index * mask_bytes, mask_bytes};
  }

  [[nodiscard]] bool has(std::size_t index) const {
    std::byte any{};
    for (const std::byte bits : mask(index)) any |= bits;
    return any != std::byte{};
  }
};

/// The chunks that go to one peer in one phase.
class OutLane {
 public:
  ChunkRun run;
  bool is_closed = true;  ///< The peer accepts no more chunks.

  void open(const ChunkRun& chunks) {
    run = chunks;
    is_closed = is_released_ = false;
    gaps_.clear();
  }

  /// The chunks are ready. Unless `pushes`, only those that the peer asks for are sent.
  void release(bool pushes, std::uint32_t sent) {
    is_released_ = true;
    is_repeating_ = false;
    mark_ = sent;
    if (pushes && run.chunks != 0) gaps_.push_back({0, 0, static_cast<std::uint32_t>(run.chunks)});
  }

  [[nodiscard]] bool has_work() const { return !is_closed && !gaps_.empty(); }
  [[nodiscard]] bool has_ended() const { return is_released_ && gaps_.empty(); }
  [[nodiscard]] bool is_repeating() const { return is_repeating_; }
  [[nodiscard]] std::uint32_t next() const { return gaps_.back().first; }

  void advance(std::uint32_t sent) {
    mark_ = sent;
    ++gaps_.back().first;
    if (--gaps_.back().count == 0) gaps_.pop_back();
  }

  /// Whether to act on the peer's list of missing chunks. It must have been made after the peer saw
  /// the last chunk sent, or chunks that are still in flight would be sent twice.
  [[nodiscard]] bool takes_gaps(std::uint32_t seen) const {
    return !is_closed && has_ended() && ahead(seen, mark_) >= 0;
  }

  bool repeat(const Gap& gap) {
    if (gap.count == 0 || gap.first >= run.chunks || gap.count > run.chunks - gap.first) {
      return false;
    }
    gaps_.reserve(most_gaps);
    gaps_.push_back(gap);
    is_repeating_ = true;
    return true;
  }

  static constexpr std::size_t most_gaps = 96;  ///< In one status.

 private:
  PodVector<Gap> gaps_;
  std::uint32_t mark_ = 0;
  bool is_released_ = false;
  bool is_repeating_ = false;
};

/// The chunks that come from one peer in one phase.
class InLane {
 public:
  ChunkRun run;
  bool is_closed = true;
  bool has_ended = false;   ///< The peer has sent all.
  bool asks_again = false;  ///< Whether missing chunks are requested again.
  bool was_cut_short = false;

  void open(const ChunkRun& chunks, bool repairs) {
    run = chunks;
    is_closed = has_ended = was_cut_short = false;
    asks_again = repairs;
    arrived_.resize(run.chunks);
    count_ = 0;
    for (std::size_t chunk = 0; chunk < run.chunks; ++chunk) {
      arrived_[chunk] = run.has(chunk) ? 1 : 0;
      count_ += arrived_[chunk];
    }
  }

  [[nodiscard]] bool has(std::size_t chunk) const { return arrived_[chunk] != 0; }
  [[nodiscard]] bool is_full() const { return count_ == run.chunks; }
  [[nodiscard]] bool is_flowing() const { return !is_closed && !has_ended && count_ != 0; }

  void store(std::size_t chunk, std::span<const std::byte> mask_and_bytes) {
    copy_bytes(mask_and_bytes.first(run.mask_bytes), run.mask(chunk).data());
    copy_bytes(mask_and_bytes.subspan(run.mask_bytes), run.chunk(chunk).data());
    arrived_[chunk] = 1;
    ++count_;
  }

  /// Appends the missing ranges after the first `used` of `gaps`, and returns the new count.
  std::size_t list_gaps(Leg leg, std::span<Gap> gaps, std::size_t used) const {
    if (is_closed || !has_ended || !asks_again) return used;
    for (auto first = arrived_.begin(); used < gaps.size();) {
      first = std::find(first, arrived_.end(), 0);
      if (first == arrived_.end()) break;
      const auto last = std::find(first, arrived_.end(), 1);
      gaps[used++] = {leg, static_cast<std::uint32_t>(first - arrived_.begin()),
                      static_cast<std::uint32_t>(last - first)};
      first = last;
    }
    return used;
  }

 private:
  PodVector<std::uint8_t> arrived_;
  std::size_t count_ = 0;
};

}  // namespace qcomm::detail
