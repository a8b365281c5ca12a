#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/util/arithmetic.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>

namespace qcomm::detail {

/// Consecutive chunks of a buffer.
struct ChunkRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

/// Who adds which chunks in a Transpose AllReduce. At each level the members of a team split what
/// they hold among themselves. One level is the flat form, and two are the form with groups.
class Transpose {
 public:
  struct Level {
    int size = 1;    ///< Of a team.
    int stride = 1;  ///< Between the ranks of its members.
    PodVector<int> others{};
  };

  Transpose(int rank, int ranks, int members) {
    const bool has_groups = members > 1 && members < ranks;
    levels_[0] = {has_groups ? members : ranks, 1};
    if (has_groups) levels_[depth_++] = {ranks / members, members};
    for (Level& level : levels_) {
      const int own = place(level, rank);
      for (int step = 1; step < level.size; ++step) {
        level.others.push_back(rank + ((own + step) % level.size - own) * level.stride);
        partners_.push_back(level.others.back());
      }
    }
  }

  [[nodiscard]] std::span<const Level> levels() const { return {levels_.data(), depth_}; }
  [[nodiscard]] const PodVector<int>& partners() const { return partners_; }

  /// What `rank` holds after `levels` levels of call `turn`, out of `chunks`.
  [[nodiscard]] ChunkRange held(int rank, std::size_t levels, std::size_t chunks,
                                std::uint64_t turn) const {
    ChunkRange range{0, chunks};
    for (std::size_t l = 0; l < levels; ++l) {
      const auto size = static_cast<std::size_t>(levels_[l].size);
      const std::size_t part = (static_cast<std::size_t>(place(levels_[l], rank)) + turn) % size;
      turn /= size;
      const std::size_t first = part_begin(range.count, size, part);
      range = {range.first + first, part_begin(range.count, size, part + 1) - first};
    }
    return range;
  }

 private:
  static int place(const Level& level, int rank) { return rank / level.stride % level.size; }

  std::array<Level, 2> levels_{};
  std::size_t depth_ = 1;
  PodVector<int> partners_;
};

}  // namespace qcomm::detail
