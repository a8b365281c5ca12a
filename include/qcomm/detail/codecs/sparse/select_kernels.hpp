#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/codecs/sparse/stretches.hpp>
#include <qcomm/detail/exec/launcher.hpp>

// The steps of the selection in select.hpp.

namespace qcomm::detail {

/// How far a selection has come. It stays in the space's memory, so the host never waits for it.
template <class T>
struct Selection {
  Level<T> threshold = 0;  ///< The digits that are known of the least magnitude to keep.
  std::uint64_t keep = 0;  ///< How many to keep of the magnitudes with these digits.
  std::uint64_t ties = 0;  ///< How many such there are.
  /// Of those that equal the threshold, all before this part are kept, and its first `keep`.
  std::size_t last_part = SIZE_MAX;

  [[nodiscard]] QCOMM_INLINE bool is_settled() const { return ties == keep; }

  /// Zeros need no choice, and what is not finite is always kept.
  [[nodiscard]] QCOMM_INLINE bool splits_ties() const {
    return !is_settled() && threshold != 0 && threshold < static_cast<Level<T>>(Float<T>::infinity);
  }
};

/// One digit of the magnitudes.
template <class T>
struct Pass {
  Selection<T>* selection;
  std::uint64_t keep;  ///< Of all values.
  int shift;
  int bits;

  [[nodiscard]] QCOMM_INLINE Selection<T> so_far() const {
    return shift + bits == 8 * sizeof(T) - 1 ? Selection<T>{0, keep} : *selection;
  }
};

template <class Team, class T>
QCOMM_INLINE int count_equal(const Team& team, const T* values, int n, Level<T> magnitude) {
  return team.sum(n,
                  [&](int i) QCOMM_LAMBDA { return int{magnitude_bits(values[i]) == magnitude}; });
}

/// Counts by their next digit the magnitudes that have the digits which are known.
template <class T>
struct CountDigits {
  static constexpr const char* label = "qcomm::digits";
  static constexpr int digit_bits = 11;
  static constexpr int digits = 1 << digit_bits;
  static constexpr int group = 32;

  Stretches<T> stretches;
  Pass<T> pass;
  std::uint64_t* histograms;
  int copies;  ///< Of the histogram.

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  static std::size_t fast_bytes(std::size_t /*limit*/) { return digits * sizeof(std::uint32_t); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const Selection<T> known = pass.so_far();
    if (known.is_settled()) return;
    const T* const values = stretches.first(item.part);
    const int n = stretches.size(item.part);
    std::uint64_t* const counts = histograms + std::ptrdiff_t{digits} * (item.team % copies);
    if constexpr (Team::is_device) {
      count_in_fast_memory(team, values, n, known.threshold, counts);
    } else {
      count_alone(values, n, known.threshold, counts);
    }
  }

 private:
  [[nodiscard]] QCOMM_INLINE Level<T> span() const {
    return Level<T>{1} << (pass.shift + pass.bits);
  }

  /// After the first pass few groups hold anything to count, and a vector finds that out.
  QCOMM_INLINE void count_alone(const T* values, int n, Level<T> lowest,
                                std::uint64_t* counts) const {
    for (int first = 0; first < n; first += group) {
      const int end = lesser(n, first + group);
      Level<T> nearest = span();
      for (int i = first; i < end; ++i) {
        nearest = lesser<Level<T>>(nearest, magnitude_bits(values[i]) - lowest);
      }
      for (int i = first; i < end && nearest < span(); ++i) {
        const Level<T> above = magnitude_bits(values[i]) - lowest;
        if (above < span()) ++counts[above >> pass.shift];
      }
    }
  }

  template <class Team>
  QCOMM_INLINE void count_in_fast_memory(const Team& team, const T* values, int n, Level<T> lowest,
                                         std::uint64_t* counts) const {
    auto* const own = reinterpret_cast<std::uint32_t*>(team.fast_memory().next);
    team.each(digits, [&](int digit) QCOMM_LAMBDA { own[digit] = 0; });
    team.gather(
        n, [&](int i) QCOMM_LAMBDA { return values[i]; },
        [&](int /*i*/, T x) QCOMM_LAMBDA {
          const Level<T> above = magnitude_bits(x) - lowest;
          if (above < span()) team.increment(own + (above >> pass.shift), 1);
        });
    team.each(digits, [&](int digit) QCOMM_LAMBDA {
      if (own[digit] != 0) Kokkos::atomic_fetch_add(counts + digit, std::uint64_t{own[digit]});
    });
  }
};

/// Calls `use(i, total before i, count(i))` for the first i at which the counts add up to `wanted`.
/// A GPU leaves the running totals in `totals`.
template <class Team, class Count, class Use>
QCOMM_INLINE void find_reaching(const Team& team, [[maybe_unused]] std::uint64_t* totals,
                                [[maybe_unused]] int n, std::uint64_t wanted, const Count& count,
                                const Use& use) {
  int found = 0;
  std::uint64_t before = 0;
  std::uint64_t own = 0;
  if constexpr (Team::is_device) {
    team.each(n, [&](int i) QCOMM_LAMBDA { totals[i] = count(i); });
    team.accumulate(totals, n, 1);
    found = team.sum(n, [&](int i) QCOMM_LAMBDA { return int{totals[i] < wanted}; });
    before = found == 0 ? 0 : totals[found - 1];
    own = totals[found] - before;
  } else {
    for (own = count(0); before + own < wanted; own = count(++found)) before += own;
  }
  alone(team, [&]() QCOMM_LAMBDA { use(found, before, own); });
}

/// Finds the next digit of the threshold, and clears the histograms for the next pass.
template <class T>
struct ChooseDigit {
  static constexpr const char* label = "qcomm::digit";
  static constexpr int digits = CountDigits<T>::digits;

  Pass<T> pass;
  std::uint64_t* histograms;
  int copies;
  std::uint64_t* totals;

  static std::size_t parts() { return 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    const Selection<T> known = pass.so_far();
    if (known.is_settled()) return;
    const auto from_highest = [&](int i) QCOMM_LAMBDA {
      std::uint64_t count = 0;
      for (int copy = 1; copy <= copies; ++copy) count += histograms[digits * copy - 1 - i];
      return count;
    };
    find_reaching(team, totals, digits, known.keep, from_highest,
                  [&](int i, std::uint64_t above, std::uint64_t ties) QCOMM_LAMBDA {
                    const Level<T> digit = static_cast<Level<T>>(digits - 1 - i) << pass.shift;
                    *pass.selection = {known.threshold + digit, known.keep - above, ties};
                  });
    team.each(digits * copies, [&](int i) QCOMM_LAMBDA { histograms[i] = 0; });
  }
};

template <class T>
struct CountTies {
  static constexpr const char* label = "qcomm::ties";
  static constexpr bool is_scalar = true;

  Stretches<T> stretches;
  const Selection<T>* selection;
  std::uint64_t* ties;  ///< By part.

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    if (!selection->splits_ties()) return;
    const int found = count_equal(team, stretches.first(item.part), stretches.size(item.part),
                                  selection->threshold);
    alone(team, [&]() QCOMM_LAMBDA { ties[item.part] = static_cast<std::uint64_t>(found); });
  }
};

/// Finds the part with the last tie that is kept.
template <class T>
struct SplitTies {
  static constexpr const char* label = "qcomm::split";
  static constexpr bool is_scalar = true;

  Selection<T>* selection;
  std::uint64_t* ties;
  int counted;

  static std::size_t parts() { return 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    if (!selection->splits_ties()) return;
    find_reaching(
        team, ties, counted, selection->keep, [&](int part) QCOMM_LAMBDA { return ties[part]; },
        [&](int part, std::uint64_t before, std::uint64_t /*own*/) QCOMM_LAMBDA {
          selection->last_part = static_cast<std::size_t>(part);
          selection->keep -= before;
        });
  }
};

/// Keeps what a finished selection says.
template <class T>
struct DropSmall {
  static constexpr const char* label = "qcomm::drop";

  Stretches<T> stretches;
  T* errors;
  const Selection<T>* selection;

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    T* const values = stretches.first(item.part);
    const int n = stretches.size(item.part);
    const Selection<T> chosen = *selection;
    const Level<T> threshold = lesser(chosen.threshold, static_cast<Level<T>>(Float<T>::infinity));
    const int cut = item.part == chosen.last_part  ? after_last_tie(team, values, n, chosen)
                    : item.part < chosen.last_part ? n
                                                   : 0;
    // All ones for a value that is kept.
    const auto mask = [&](int i, T x) QCOMM_LAMBDA {
      return Level<T>{0} - Level<T>{magnitude_bits(x) + Level<T>{i < cut} > threshold};
    };
    const auto masked = [](T x, Level<T> bits)
                            QCOMM_LAMBDA { return bit_copy<T>(bit_copy<Level<T>>(x) & bits); };
    if (errors != nullptr) {
      T* const lost = errors + item.part * Stretches<T>::length;
      if constexpr (!Team::is_device) {  // One pass, while each value is in a register.
        return team.each(n, [&](int i) QCOMM_LAMBDA {
          const T x = values[i];
          lost[i] += masked(x, ~mask(i, x));
          values[i] = masked(x, mask(i, x));
        });
      }
      team.gather(
          n, [&](int i) QCOMM_LAMBDA { return lost[i] + masked(values[i], ~mask(i, values[i])); },
          [&](int i, T total) QCOMM_LAMBDA { lost[i] = total; });
    }
    team.gather(
        n, [&](int i) QCOMM_LAMBDA { return values[i]; },
        [&](int i, T x) QCOMM_LAMBDA { values[i] = masked(x, mask(i, x)); });
  }

 private:
  /// By bisection, in which all threads can count.
  template <class Team>
  static QCOMM_INLINE int after_last_tie(const Team& team, const T* values, int n,
                                         const Selection<T>& chosen) {
    int first = 0;
    for (auto wanted = static_cast<int>(chosen.keep); n > 1;) {
      const int half = n / 2;
      const int ties = count_equal(team, values + first, half, chosen.threshold);
      if (ties >= wanted) {
        n = half;
      } else {
        wanted -= ties;
        first += half;
        n -= half;
      }
    }
    return first + 1;
  }
};

}  // namespace qcomm::detail
