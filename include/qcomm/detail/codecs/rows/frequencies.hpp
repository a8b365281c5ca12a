#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/row_format.hpp>

namespace qcomm::detail {

/// Counts of a table's look-ups. A small table has a counter for each row. In a large one a row has
/// two, which it shares, and the lesser is its count (Cormode and Muthukrishnan's count-min
/// sketch). That can only overstate a frequency, and so tighten a bound.
struct Sketch {
  std::uint64_t* counters = nullptr;
  std::size_t size = 0;
  bool is_exact = true;

  QCOMM_INLINE void add(std::uint64_t id, std::uint64_t count) const {
    Kokkos::atomic_fetch_add(counters + place(id, 0), count);
    if (!is_exact) Kokkos::atomic_fetch_add(counters + place(id, 1), count);
  }

  [[nodiscard]] QCOMM_INLINE std::uint64_t count(std::uint64_t id) const {
    return lesser(counters[place(id, 0)], counters[place(id, 1)]);
  }

 private:
  [[nodiscard]] QCOMM_INLINE std::size_t place(std::uint64_t id, std::size_t side) const {
    if (is_exact) return id;
    const std::uint64_t hash = hash_combine(0, id) >> 32 * side & 0xffffffffU;
    return side * (size / 2) + (hash * (size / 2) >> 32);
  }
};

struct HalveCounts {
  static constexpr const char* label = "qcomm::decay";
  static constexpr bool is_scalar = true;

  Sketch sketch;

  [[nodiscard]] std::size_t parts() const { return sketch.size == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.each(static_cast<int>(sketch.size), [&](int i) QCOMM_LAMBDA { sketch.counters[i] /= 2; });
  }
};

/// Each row's heat, from the frequencies that were given, or else from the sketch.
template <class T>
struct FindHeats {
  static constexpr const char* label = "qcomm::heats";
  static constexpr bool is_scalar = true;

  const std::uint64_t* ids = nullptr;  ///< Without them, the first rows.
  int count = 0;
  const T* given = nullptr;
  Sketch sketch{};
  double batches = 1;  ///< That the sketch has counted.
  int hottest = 0;
  std::uint8_t* heats = nullptr;
  std::uint64_t* bad_row = nullptr;  ///< One more than a row whose given frequency is unusable.

  [[nodiscard]] std::size_t parts() const { return count == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    team.tasks(count, [&](int i) QCOMM_LAMBDA {
      const std::uint64_t id = ids == nullptr ? static_cast<std::uint64_t>(i) : ids[i];
      const double frequency =
          given != nullptr ? given[id] : static_cast<double>(sketch.count(id)) / batches;
      const bool usable = frequency >= 0;
      if (!usable) Kokkos::atomic_fetch_max(bad_row, id + 1);
      const auto whole = static_cast<std::uint64_t>(usable ? lesser(frequency, 0x1p63) : 0);
      heats[i] = lesser(heat_of(whole), static_cast<std::uint8_t>(hottest));
    });
  }
};

}  // namespace qcomm::detail
