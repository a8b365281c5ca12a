#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/sparse/stretches.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>

// A CPU counts digits one value at a time. So it first lists the few values that can be among the
// largest, which vectors find quickly, and then selects among those.

namespace qcomm::detail {

/// Appends the values whose magnitudes reach `least`, in any order, as far as there is room.
template <class T>
struct ListLarge {
  static constexpr const char* label = "qcomm::large";

  Stretches<T> stretches;
  Level<T> least;
  T* list;
  std::uint64_t room;
  std::uint64_t* found;

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const T* const values = stretches.first(item.part);
    const int n = stretches.size(item.part);
    Array<std::uint32_t, Stretches<T>::length / 32> marks;
    team.mark(n, marks.at, [&](int i) QCOMM_LAMBDA { return magnitude_bits(values[i]) >= least; });
    const auto count = static_cast<std::uint64_t>(
        team.sum(divide_up(n, 32), [&](int w) QCOMM_LAMBDA { return count_ones(marks[w]); }));
    std::uint64_t next = Kokkos::atomic_fetch_add(found, count);
    if (next + count > room) return;
    team.each_marked(marks.at, 0, n, [&](int i) QCOMM_LAMBDA { list[next++] = values[i]; });
  }
};

/// Finds the largest number with 20 leading bits that `wanted` of the numbers reach.
struct ReachedBy {
  const std::int32_t* numbers;
  int count;
  int wanted;

  QCOMM_INLINE std::int32_t operator()() const {
    std::int32_t reached = 0;
    for (int bit = 30; bit >= 11; --bit) {
      const std::int32_t tried = reached | 1 << bit;
      int found = 0;
      for (int i = 0; i < count; ++i) found += int{numbers[i] >= tried};
      if (found >= wanted) reached = tried;
    }
    return reached;
  }
};

/// A magnitude that somewhat more than `keep` of the values probably reach, judged by a sample.
template <class T>
Level<T> guess_least(std::span<const T> values, std::size_t keep) {
  constexpr std::size_t samples = 2048;
  constexpr int shift = 8 * sizeof(T) - 32;
  const std::size_t spacing = values.size() / samples;
  const double expected = static_cast<double>(keep) / static_cast<double>(spacing);
  const auto wanted = static_cast<int>(expected + 3 * std::sqrt(expected)) + 2;
  Array<std::int32_t, samples> tops;
  for (std::size_t s = 0; s < samples; ++s) {
    // A fixed spacing could meet the same column of a matrix every time.
    const std::size_t within = random_word(0, static_cast<std::uint32_t>(s)) * spacing >> 32;
    tops.at[s] = static_cast<std::int32_t>(magnitude_bits(values[s * spacing + within]) >> shift);
  }
  return static_cast<Level<T>>(HostTeam::vectorized(ReachedBy{tops.at, samples, wanted})) << shift;
}

/// Returns values among which are the `keep` largest magnitudes and all that equal the last of
/// them. If it finds no short list, it returns all values.
template <class Space, class T>
std::span<T> shortlist([[maybe_unused]] Launcher<Space>& launcher, std::span<T> values,
                       [[maybe_unused]] std::size_t keep) {
  if constexpr (!Backend<Space>::is_device) {
    if (values.size() < Stretches<T>::length || keep > values.size() / 16) return values;
    const std::size_t room = 3 * keep + values.size() / 64;
    T* const list = launcher.template take<T>(room);
    const Level<T> least = guess_least<T>(values, keep);
    std::uint64_t found = 0;
    launcher.run(ListLarge<T>{{values.data(), values.size()}, least, list, room, &found});
    // With just `keep` values, the selection could end at a threshold below `least`.
    if (found > keep && found <= room) return {list, static_cast<std::size_t>(found)};
  }
  return values;
}

}  // namespace qcomm::detail
