#pragma once

#include <qcomm/detail/codecs/rows/library_sort.hpp>
#include <qcomm/detail/codecs/rows/team_sort.hpp>

namespace qcomm::detail {

template <class Space>
concept HasSortLibrary = requires { &SortLibrary<Space>::run; };

/// The groups of each run, which lie side by side. The keys are used up.
template <class Space>
std::span<const Groups> group_keys(Launcher<Space>& launcher, std::uint64_t* keys,
                                   std::span<const KeyRun> runs) {
  if constexpr (HasSortLibrary<Space>) {
    if (SortLibrary<Space>::run != nullptr)
      return group_by_library<SortLibrary<Space>>(launcher, keys, runs);
  }
  return group_by_teams(launcher, keys, runs);
}

/// The most of a launcher's memory that `count` keys in two runs take, themselves included.
template <class Space>
std::size_t grouping_bytes([[maybe_unused]] const Space& space, std::size_t count) {
  std::size_t sorting = sizeof(std::uint32_t) * 2 * sort_slices<Space> * SortRun::most_digits;
  if constexpr (HasSortLibrary<Space>) {
    if (SortLibrary<Space>::run != nullptr)
      sorting = SortLibrary<Space>::scratch_bytes(space, {.count = static_cast<int>(count)});
  }
  return 40 * count + sorting + 2048;
}

}  // namespace qcomm::detail
