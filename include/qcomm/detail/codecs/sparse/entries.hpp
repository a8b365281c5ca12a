#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/word_coder.hpp>

// Converts between a dense run of values and its nonzero entries, with the gaps between them.

namespace qcomm::detail {

/// `Items` has `Item`, an unsigned type, and gives that for each position; 0 is left out.
template <class Items>
struct ListEntries {
  static constexpr int group = 32;
  using Item = typename Items::Item;

  Items items;
  int count;
  std::uint32_t* masks;  ///< These two are by group.
  std::uint32_t* ends;
  std::uint32_t* gaps;  ///< These two are by entry.
  std::byte* entries;
  std::uint32_t* kept;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team) const {
    const int groups = divide_up(count, int{group});
    team.mark(count, masks, [&](int i) QCOMM_LAMBDA { return items(i) != 0; });
    team.each(groups, [&](int g) QCOMM_LAMBDA {
      ends[g] = static_cast<std::uint32_t>(count_ones(masks[g]));
    });
    team.accumulate(ends, groups, 1);
    team.tasks(groups, [&](int g) QCOMM_LAMBDA {
      if (g + 1 == groups) *kept = ends[g];
      if (masks[g] == 0) return;
      std::size_t k = g == 0 ? 0 : ends[g - 1];
      int next = after_last_entry(g);
      for (std::uint32_t mask = masks[g]; mask != 0; mask &= mask - 1, ++k) {
        const int i = g * group + lowest_one(mask);
        gaps[k] = static_cast<std::uint32_t>(i - next);
        write_as(entries + k * sizeof(Item), items(i));
        next = i + 1;
      }
    });
  }

 private:
  /// Of the groups before `g`. No two groups pass the same empty one, so the work is linear.
  [[nodiscard]] QCOMM_INLINE int after_last_entry(int g) const {
    while (--g >= 0) {
      if (masks[g] != 0) return g * group + bit_width(masks[g]);
    }
    return 0;
  }
};

/// `Entries` gives the value of each entry, and the `background()` of the other positions.
template <class T, class Entries>
struct SpreadEntries {
  Entries entries;
  std::uint32_t* gaps;  ///< Used up.
  int kept;
  T* dense;
  int count;
  std::uint64_t* damaged;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team) const {
    const auto limit = static_cast<std::uint32_t>(count);
    const T background = entries.background();
    team.each(kept, [&](int k) QCOMM_LAMBDA { gaps[k] = lesser(gaps[k], limit) + 1; });
    team.accumulate(gaps, kept, 1);
    if (kept != 0 && gaps[kept - 1] > limit) return raise_flag(team, damaged);
    team.each(count, [&](int i) QCOMM_LAMBDA { dense[i] = background; });
    team.tasks(kept, [&](int k) QCOMM_LAMBDA { dense[gaps[k] - 1] = entries(k); });
  }
};

}  // namespace qcomm::detail
