#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/util/arithmetic.hpp>
#include <vector>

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
    int size;    ///< Of a team.
    int stride;  ///< Between the ranks of its members.
    std::vector<int> others{};
  };

  Transpose(int rank, int ranks, int members) {
    const bool has_groups = members > 1 && members < ranks;
    levels_.push_back({has_groups ? members : ranks, 1});
    if (has_groups) levels_.push_back({ranks / members, members});
    for (Level& level : levels_) {
      const int own = place(level, rank);
      for (int step = 1; step < level.size; ++step) {
        level.others.push_back(rank + ((own + step) % level.size - own) * level.stride);
        partners_.push_back(level.others.back());
      }
    }
  }

  [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }
  [[nodiscard]] const std::vector<int>& partners() const { return partners_; }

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

  std::vector<Level> levels_;
  std::vector<int> partners_;
};

}  // namespace qcomm::detail
