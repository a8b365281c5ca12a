#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/groups.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/exec/sort_library.hpp>
#include <span>

// Grouping with a library's sort and unique, which use the whole device for all runs at once.

namespace qcomm::detail {

struct NumberKeys {
  static constexpr const char* label = "qcomm::number";
  static constexpr bool is_scalar = true;

  KeyRun run;
  std::uint32_t* positions;

  [[nodiscard]] std::size_t parts() const { return run.count == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    std::uint32_t* const own = positions + run.first;
    team.each(static_cast<int>(run.count),
              [&](int i) QCOMM_LAMBDA { own[i] = static_cast<std::uint32_t>(i); });
  }
};

/// Finds a run's groups among those of all runs.
struct CutGroups {
  static constexpr const char* label = "qcomm::cut";
  static constexpr bool is_scalar = true;

  KeyRun run;
  Groups all;
  const std::uint32_t* distinct;
  Groups* result;

  [[nodiscard]] std::size_t parts() const { return run.count == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    const std::uint32_t first = group_at(run.first);
    const std::uint32_t end = group_at(run.first + run.count - 1) + 1;
    std::uint32_t* const group_of = all.group_of + run.first;
    team.tasks(static_cast<int>(run.count), [&](int i) QCOMM_LAMBDA {
      const std::uint32_t at = run.first + static_cast<std::uint32_t>(i);
      group_of[all.order[at]] = group_at(at) - first;
    });
    alone(team, [&]() QCOMM_LAMBDA {
      if (end == *distinct) all.starts[end] = run.first + run.count;
      *result = {end - first, all.keys + first, all.starts + first, all.order, group_of};
    });
  }

 private:
  [[nodiscard]] QCOMM_INLINE std::uint32_t group_at(std::uint32_t index) const {
    std::uint32_t low = 0;
    for (std::uint32_t high = *distinct; high - low > 1;) {
      const std::uint32_t middle = low + (high - low) / 2;
      if (all.starts[middle] <= index) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

template <class Library, class Space>
std::span<const Groups> group_by_library(Launcher<Space>& launcher, const std::uint64_t* keys,
                                         std::span<const KeyRun> runs) {
  const auto results = launcher.template shared<Groups>(runs.size());
  const std::size_t n = runs.empty() ? 0 : runs.back().first + runs.back().count;
  if (n == 0) return launcher.fetch(results);
  auto* const positions = launcher.template take<std::uint32_t>(n);
  launcher.run(runs.size(), [&](std::size_t r) { return NumberKeys{runs[r], positions}; });
  const Groups all{
      0, launcher.template take<std::uint64_t>(n), launcher.template take<std::uint32_t>(n + 1),
      launcher.template take<std::uint32_t>(n), launcher.template take<std::uint32_t>(n)};
  const SortRequest request{
      .count = static_cast<int>(n),
      .bits = lesser(greater(bit_width(runs.back().base), runs.back().bits) + 1, 64),
      .keys = keys,
      .positions = positions,
      .sorted_keys = launcher.template take<std::uint64_t>(n),
      .order = all.order,
      .distinct_keys = all.keys,
      .starts = all.starts,
      .distinct = launcher.template take<std::uint32_t>(1)};
  const std::size_t bytes = Library::scratch_bytes(launcher.space(), request);
  Library::run(launcher.space(), request, {launcher.template take<std::byte>(bytes), bytes});
  launcher.run(runs.size(), [&](std::size_t r) {
    return CutGroups{runs[r], all, request.distinct, results.device + r};
  });
  return launcher.fetch(results);
}

}  // namespace qcomm::detail
