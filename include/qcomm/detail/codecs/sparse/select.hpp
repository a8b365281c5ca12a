#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>
#include <utility>

// The k largest magnitudes, by a radix selection on their bits: a few passes, and no sort.

namespace qcomm::detail {

template <class T>
struct Stretches {
  static constexpr std::size_t length = 16384;

  T* values;
  std::size_t count;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, length); }
  [[nodiscard]] QCOMM_INLINE T* first(std::size_t part) const { return values + part * length; }
  [[nodiscard]] QCOMM_INLINE int size(std::size_t part) const {
    return static_cast<int>(lesser(count - part * length, std::size_t{length}));
  }
};

template <class T>
QCOMM_INLINE Level<T> magnitude_bits(T x) {
  return static_cast<Level<T>>(Float<T>::magnitude(x));
}

template <class Team, class T>
QCOMM_INLINE int count_equal(const Team& team, const T* values, int n, Level<T> magnitude) {
  return team.sum(n,
                  [&](int i) QCOMM_LAMBDA { return int{magnitude_bits(values[i]) == magnitude}; });
}

/// Counts by their next digit the magnitudes that lie from `lowest` up to the next digit above.
template <class T>
struct CountDigits {
  static constexpr const char* label = "qcomm::digits";
  static constexpr int digit_bits = 11;
  static constexpr int digits = 1 << digit_bits;
  static constexpr int group = 32;

  Stretches<T> stretches;
  Level<T> lowest;
  int shift;
  int bits;
  std::uint64_t* histograms;
  int copies;  ///< Of the histogram.

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  static std::size_t fast_bytes(std::size_t /*limit*/) { return digits * sizeof(std::uint32_t); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const T* const values = stretches.first(item.part);
    const int n = stretches.size(item.part);
    std::uint64_t* const counts = histograms + std::ptrdiff_t{digits} * (item.team % copies);
    if constexpr (Team::is_device) {
      count_in_fast_memory(team, values, n, counts);
    } else {
      count_alone(values, n, counts);
    }
  }

 private:
  [[nodiscard]] QCOMM_INLINE Level<T> span() const { return Level<T>{1} << (shift + bits); }

  /// After the first pass few groups hold anything to count, and a vector finds that out.
  QCOMM_INLINE void count_alone(const T* values, int n, std::uint64_t* counts) const {
    for (int first = 0; first < n; first += group) {
      const int end = lesser(n, first + group);
      Level<T> nearest = span();
      for (int i = first; i < end; ++i) {
        nearest = lesser<Level<T>>(nearest, magnitude_bits(values[i]) - lowest);
      }
      for (int i = first; i < end && nearest < span(); ++i) {
        const Level<T> above = magnitude_bits(values[i]) - lowest;
        if (above < span()) ++counts[above >> shift];
      }
    }
  }

  template <class Team>
  QCOMM_INLINE void count_in_fast_memory(const Team& team, const T* values, int n,
                                         std::uint64_t* counts) const {
    auto* const own = reinterpret_cast<std::uint32_t*>(team.fast_memory().next);
    team.each(digits, [&](int digit) QCOMM_LAMBDA { own[digit] = 0; });
    team.gather(
        n, [&](int i) QCOMM_LAMBDA { return values[i]; },
        [&](int /*i*/, T x) QCOMM_LAMBDA {
          const Level<T> above = magnitude_bits(x) - lowest;
          if (above < span()) team.increment(own + (above >> shift));
        });
    team.each(digits, [&](int digit) QCOMM_LAMBDA {
      if (own[digit] != 0) Kokkos::atomic_fetch_add(counts + digit, std::uint64_t{own[digit]});
    });
  }
};

template <class T>
struct CountTies {
  static constexpr const char* label = "qcomm::ties";
  static constexpr bool is_scalar = true;

  Stretches<T> stretches;
  Level<T> threshold;
  int* ties;  ///< By part.

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const int found =
        count_equal(team, stretches.first(item.part), stretches.size(item.part), threshold);
    alone(team, [&]() QCOMM_LAMBDA { ties[item.part] = found; });
  }
};

/// Keeps what is above the threshold. Of what equals it, it keeps all before `last_part`, and the
/// first `last_ties` there.
template <class T>
struct DropSmall {
  static constexpr const char* label = "qcomm::drop";

  Stretches<T> stretches;
  T* errors;
  Level<T> threshold;
  std::size_t last_part = SIZE_MAX;
  std::uint64_t last_ties = 0;

  [[nodiscard]] std::size_t parts() const { return stretches.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    T* const values = stretches.first(item.part);
    const int n = stretches.size(item.part);
    const int cut = item.part == last_part  ? after_last_tie(team, values, n)
                    : item.part < last_part ? n
                                            : 0;
    // All ones for a value that is kept.
    const auto mask = [&](int i, T x) QCOMM_LAMBDA {
      return Level<T>{0} - Level<T>{magnitude_bits(x) + Level<T>{i < cut} > threshold};
    };
    const auto masked = [](T x, Level<T> bits)
                            QCOMM_LAMBDA { return bit_copy<T>(bit_copy<Level<T>>(x) & bits); };
    if (errors != nullptr) {
      T* const lost = errors + item.part * Stretches<T>::length;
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
  QCOMM_INLINE int after_last_tie(const Team& team, const T* values, int n) const {
    int first = 0;
    for (auto wanted = static_cast<int>(last_ties); n > 1;) {
      const int half = n / 2;
      const int ties = count_equal(team, values + first, half, threshold);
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

/// Zeroes all but the `keep` largest magnitudes, and adds what it drops to `errors` unless that is
/// null. Ties go to the lower position. What is not finite is always kept.
template <class Space, class T>
void keep_largest(Launcher<Space>& launcher, std::span<T> values, T* errors, std::size_t keep) {
  if (keep >= values.size()) return;
  using Count = CountDigits<T>;
  const Stretches<T> stretches{values.data(), values.size()};
  // A device's teams share a few histograms, atomically.
  const std::size_t copies =
      lesser(Backend<Space>::is_device ? 8 : launcher.teams(), stretches.parts());
  const auto histograms = launcher.template list<std::uint64_t>(copies * Count::digits);
  DropSmall<T> drop{stretches, errors, 0};
  std::uint64_t ties = 0;
  for (int shift = 8 * sizeof(T) - 1; shift > 0 && ties != keep;) {
    const int bits = lesser(shift, int{Count::digit_bits});
    shift -= bits;
    std::ranges::fill(histograms, 0);
    const auto counts = launcher.share(histograms);
    launcher.run(1, [&](std::size_t /*job*/) {
      return Count{stretches, drop.threshold, shift, bits, counts.device, static_cast<int>(copies)};
    });
    launcher.fetch(counts);
    std::size_t digit = Count::digits;
    for (ties = 0; ties < keep;) {
      keep -= std::exchange(ties, 0);
      --digit;
      for (std::size_t copy = 0; copy < copies; ++copy)
        ties += histograms[copy * Count::digits + digit];
    }
    drop.threshold += static_cast<Level<T>>(digit) << shift;
  }
  constexpr auto infinity = static_cast<Level<T>>(Float<T>::infinity);
  if (ties != keep && drop.threshold != 0 && drop.threshold < infinity) {
    const auto counts = launcher.template shared<int>(stretches.parts());
    launcher.run(1, [&](std::size_t /*job*/) {
      return CountTies<T>{stretches, drop.threshold, counts.device};
    });
    const int* count = launcher.fetch(counts).data();
    for (; std::cmp_less(*count, keep); ++count) keep -= static_cast<std::size_t>(*count);
    drop.last_part = static_cast<std::size_t>(count - counts.host.data());
    drop.last_ties = keep;
  }
  drop.threshold = lesser(drop.threshold, infinity);
  launcher.run(1, [&](std::size_t /*job*/) { return drop; });
}

}  // namespace qcomm::detail
