#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/groups.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

namespace qcomm::detail {

/// The portable form: a team sorts a run by radix, stably, and lists its groups.
struct SortRun {
  static constexpr const char* label = "qcomm::sort";
  static constexpr bool is_scalar = true;
  static constexpr int most_digits = 256;

  KeyRun run;
  std::uint64_t* keys;  ///< These four are the run's own.
  std::uint64_t* spare_keys;
  std::uint32_t* spare;
  Groups groups;
  std::uint32_t* histograms;
  int slices;  ///< Each is counted and moved by one thread.
  Groups* result;

  [[nodiscard]] std::size_t parts() const { return run.count == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const auto n = static_cast<int>(run.count);
    const int passes = divide_up(run.bits, 8);
    Pairs from{keys, passes % 2 == 0 ? groups.order + run.first : spare};
    Pairs to{spare_keys, passes % 2 == 0 ? spare : groups.order + run.first};
    team.each(n, [&](int i) QCOMM_LAMBDA { from.positions[i] = static_cast<std::uint32_t>(i); });
    for (int pass = 0; pass < passes; ++pass) {
      const int width = divide_up(run.bits, passes);
      distribute(team, histograms + std::ptrdiff_t{item.team} * slices * most_digits, pass * width,
                 1 << width, from, to);
      const Pairs sorted = to;
      to = from;
      from = sorted;
    }
    list_groups(team, from, to.positions);
  }

 private:
  struct Pairs {
    std::uint64_t* keys;
    std::uint32_t* positions;
  };

  template <class Team>
  QCOMM_INLINE void distribute(const Team& team, std::uint32_t* ends, int shift, int digits,
                               Pairs from, Pairs to) const {
    const auto start = [&](int slice) QCOMM_LAMBDA {
      return part_begin(static_cast<int>(run.count), slices, slice);
    };
    const auto end_for = [&](std::uint64_t key, int slice) QCOMM_LAMBDA {
      const auto digit = (key - run.base) >> shift & static_cast<std::uint64_t>(digits - 1);
      return ends + static_cast<std::ptrdiff_t>(digit) * slices + slice;
    };
    team.each(digits * slices, [&](int i) QCOMM_LAMBDA { ends[i] = 0; });
    team.tasks(slices, [&](int slice) QCOMM_LAMBDA {
      for (int i = start(slice), end = start(slice + 1); i < end; ++i) {
        ++*end_for(from.keys[i], slice);
      }
    });
    team.accumulate(ends, digits * slices, 1);
    team.tasks(slices, [&](int slice) QCOMM_LAMBDA {
      for (int i = start(slice + 1) - 1, first = start(slice); i >= first; --i) {
        const std::uint64_t key = from.keys[i];
        const std::uint32_t at = --*end_for(key, slice);
        to.keys[at] = key;
        to.positions[at] = from.positions[i];
      }
    });
  }

  template <class Team>
  QCOMM_INLINE void list_groups(const Team& team, Pairs sorted, std::uint32_t* seen) const {
    const auto n = static_cast<int>(run.count);
    const auto opens = [&](int i)
                           QCOMM_LAMBDA { return i == 0 || sorted.keys[i] != sorted.keys[i - 1]; };
    team.each(n, [&](int i) QCOMM_LAMBDA { seen[i] = opens(i) ? 1 : 0; });
    team.accumulate(seen, n, 1);
    team.tasks(n, [&](int i) QCOMM_LAMBDA {
      const std::uint32_t group = groups.group_of[sorted.positions[i]] = seen[i] - 1;
      if (!opens(i)) return;
      groups.keys[group] = sorted.keys[i];
      groups.starts[group] = run.first + static_cast<std::uint32_t>(i);
    });
    alone(team, [&]() QCOMM_LAMBDA {
      *result = groups;
      result->count = seen[n - 1];
      groups.starts[result->count] = run.first + run.count;
    });
  }
};

template <class Space>
inline constexpr int sort_slices = Backend<Space>::is_device ? 128 : 1;

template <class Space>
std::span<const Groups> group_by_teams(Launcher<Space>& launcher, std::uint64_t* keys,
                                       std::span<const KeyRun> runs) {
  const auto results = launcher.template shared<Groups>(runs.size());
  const std::size_t total = runs.empty() ? 0 : runs.back().first + runs.back().count;
  auto* const order = launcher.template take<std::uint32_t>(total);
  auto* const histograms = launcher.template take<std::uint32_t>(
      lesser(runs.size(), launcher.teams()) * sort_slices<Space> * SortRun::most_digits);
  launcher.run(runs.size(), [&](std::size_t r) {
    const std::size_t n = runs[r].count;
    return SortRun{.run = runs[r],
                   .keys = keys + runs[r].first,
                   .spare_keys = launcher.template take<std::uint64_t>(n),
                   .spare = launcher.template take<std::uint32_t>(n),
                   .groups = {0, launcher.template take<std::uint64_t>(n),
                              launcher.template take<std::uint32_t>(n + 1), order,
                              launcher.template take<std::uint32_t>(n)},
                   .histograms = histograms,
                   .slices = sort_slices<Space>,
                   .result = results.device + r};
  });
  return launcher.fetch(results);
}

}  // namespace qcomm::detail
