#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/launcher.hpp>

// Takes the zeros out of an array, and puts them back. A bit marks each value that is not zero.

namespace qcomm::detail {

/// What `MarkNonzeros` finds. All is 0 at first.
struct NonzeroTotals {
  std::uint64_t count;
  std::uint64_t has_negative;
  std::uint64_t least;  ///< `INT32_MAX` less the top 32 bits of the least magnitude above zero.
};

inline constexpr std::size_t marks_in_part = 8192;

template <class T>
struct MarkNonzeros {
  static constexpr const char* label = "qcomm::mark";

  const T* values;
  std::size_t count;
  std::uint32_t* marks;
  NonzeroTotals* totals;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, marks_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    using F = Float<T>;
    const T* const x = values + item.part * marks_in_part;
    const auto n =
        static_cast<int>(lesser(count - item.part * marks_in_part, std::size_t{marks_in_part}));
    std::uint32_t* const own = marks + item.part * (marks_in_part / 32);
    team.mark(n, own, [&](int i) QCOMM_LAMBDA { return F::magnitude(x[i]) != 0; });
    const int found =
        team.sum(divide_up(n, 32), [&](int w) QCOMM_LAMBDA { return count_ones(own[w]); });
    const unsigned negative = team.unite(n, [&](int i) QCOMM_LAMBDA { return unsigned{x[i] < 0}; });
    // Of a double only the upper half counts, which rounds it down.
    constexpr int dropped = 8 * sizeof(T) - 32;
    const int least = team.max(n, [&](int i) QCOMM_LAMBDA {
      const auto magnitude = F::magnitude(x[i]);
      return select(magnitude == 0, 0, INT32_MAX - static_cast<int>(magnitude >> dropped));
    });
    alone(team, [&]() QCOMM_LAMBDA {
      Kokkos::atomic_fetch_add(&totals->count, static_cast<std::uint64_t>(found));
      Kokkos::atomic_fetch_max(&totals->has_negative, std::uint64_t{negative});
      Kokkos::atomic_fetch_max(&totals->least, static_cast<std::uint64_t>(least));
    });
  }

  /// A number above zero that none of the values but the zeros lies below, or 0 if there is none.
  static T floor_of(const NonzeroTotals& found) {
    using Bits = typename Float<T>::Bits;
    if (found.has_negative != 0 || found.least == 0) return 0;
    const Bits bits = (INT32_MAX - static_cast<Bits>(found.least)) << (8 * sizeof(T) - 32);
    return bits < Float<T>::infinity ? Float<T>::from_bits(greater<Bits>(bits, 1)) : 0;
  }
};

/// Counts the marks up to the end of each word.
struct CountMarks {
  static constexpr const char* label = "qcomm::count";
  static constexpr bool is_scalar = true;

  const std::uint32_t* marks;
  int words;
  int* ends;

  static std::size_t parts() { return 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(words, [&](int w) QCOMM_LAMBDA { ends[w] = count_ones(marks[w]); });
    team.accumulate(ends, words, 1);
  }
};

/// Copies the marked values side by side into `dense`, or back among zeros.
template <class T>
struct MoveMarked {
  static constexpr const char* label = "qcomm::compact";
  static constexpr bool is_scalar = true;

  T* values;
  std::size_t count;
  const std::uint32_t* marks;
  const int* ends;
  T* dense;
  bool inward;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, marks_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const auto first = static_cast<int>(item.part * marks_in_part);
    const int n = lesser(static_cast<int>(count) - first, int{marks_in_part});
    if (!inward) team.each(n, [&](int i) QCOMM_LAMBDA { values[first + i] = 0; });
    team.tasks(divide_up(n, 32), [&](int w) QCOMM_LAMBDA {
      const int start = first + 32 * w;
      T* next = dense + (ends[start / 32] - count_ones(marks[start / 32]));
      each_one(marks, start, start + 32, [&](int i) QCOMM_LAMBDA {
        if (inward) {
          *next = values[i];
        } else {
          values[i] = *next;
        }
        ++next;
      });
    });
  }
};

/// Replaces the values that lie below `floor` with it.
template <class T>
struct RaiseTo {
  static constexpr const char* label = "qcomm::raise";

  T* values;
  std::size_t count;
  T floor;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, marks_in_part); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t first = item.part * marks_in_part;
    update(team, values + first,
           static_cast<int>(lesser(count - first, std::size_t{marks_in_part})),
           [&](T x) QCOMM_LAMBDA { return greater(x, floor); });
  }
};

}  // namespace qcomm::detail
