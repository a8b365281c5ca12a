#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/exceptions.hpp>
#include <qcomm/detail/codecs/bounded/group_packer.hpp>
#include <qcomm/detail/exec/stretches.hpp>

// A list of exceptions says only where its first run begins. So that a GPU's threads can share the
// work, the tile is cut into sections, and each gets a reader that stands just before the first run
// that reaches it. A CPU has one section, whose reader stands at the start.

namespace qcomm::detail {

inline constexpr int most_sections = 128;

QCOMM_INLINE constexpr int sections_on(bool is_device) { return is_device ? most_sections : 1; }

template <class Team>
inline constexpr int section_length = largest_box / sections_on(Team::is_device);

/// Finds the runs in a window of a list's bytes. Each thread reads a run as if one began at its
/// byte. Following the links from the first byte, in jumps that double, then shows which do.
template <class Team, class T>
class RunFinder {
 public:
  QCOMM_INLINE RunFinder(const Team& team, GroupTables& memory, ByteReader list, int size)
      : team_{team}, tables_{reinterpret_cast<Tables*>(memory.bytes.at)}, list_{list}, size_{size} {
    static_assert(sizeof(Tables) <= sizeof memory.bytes);
  }

  [[nodiscard]] QCOMM_INLINE bool is_done() const { return list_.left() == 0; }

  /// Sets the readers of the sections that the next window's runs reach. False for damage.
  QCOMM_INLINE bool place_readers(ExceptionReader<T>* readers) {
    Tables& t = *tables_;
    const auto n = static_cast<int>(lesser(list_.left(), std::size_t{window}));
    mark_starts(n);
    team_.tasks(n, [&](int at) QCOMM_LAMBDA {
      t.ends[at] = 0;
      t.setters[at] = 0;
      if (t.starts[at] == 0) return;
      const ExceptionReader<T> run = run_at(at);
      t.ends[at] = static_cast<std::uint32_t>(run.damaged() ? size_ + 1 : run.end());
      if (run.sets_repeated()) t.setters[at] = static_cast<std::uint16_t>(at + 1);
    });
    team_.accumulate(t.ends.at, n, 1);
    team_.running_max(t.setters.at, n);
    if (end_before(n) > size_) return false;
    team_.tasks(n, [&](int at) QCOMM_LAMBDA {
      constexpr int length = section_length<Team>;
      for (int s = divide_up(end_before(at), int{length}); s * length < end_before(at + 1); ++s)
        readers[s] = {from(at), size_, end_before(at), repeated_before(at)};
    });
    const int last = team_.max(n, [&](int at) QCOMM_LAMBDA { return t.starts[at] * at; });
    end_ = end_before(n);
    repeated_ = repeated_before(n);
    static_cast<void>(list_.take(list_.left() - run_at(last).bytes_left()));
    return true;
  }

 private:
  static constexpr int window = 1024;

  /// Each array has an element for each byte of the window.
  struct Tables {
    Array<std::uint32_t, window> ends;  ///< Of the runs so far, from the end of the last window's.
    Array<std::uint16_t, window> setters;  ///< One more than the latest run with a repeated value.
    Array<Array<std::uint16_t, window + 1>, 2> jumps;  ///< To a later run, or to the window's end.
    Array<std::uint16_t, window> reached;
    Array<std::uint8_t, window> starts;  ///< 1 if a run begins there.
  };

  [[nodiscard]] QCOMM_INLINE ByteReader from(int at) const {
    return {list_.next() + at, list_.left() - static_cast<std::size_t>(at)};
  }

  [[nodiscard]] QCOMM_INLINE ExceptionReader<T> run_at(int at) const {
    ExceptionReader<T> run{from(at), size_};
    static_cast<void>(run.advance());
    return run;
  }

  [[nodiscard]] QCOMM_INLINE int end_before(int at) const {
    return end_ + (at == 0 ? 0 : static_cast<int>(tables_->ends[at - 1]));
  }

  [[nodiscard]] QCOMM_INLINE Level<T> repeated_before(int at) const {
    const int setter = at == 0 ? 0 : tables_->setters[at - 1];
    return setter == 0 ? repeated_ : run_at(setter - 1).repeated();
  }

  QCOMM_INLINE void mark_starts(int n) const {
    Tables& t = *tables_;
    const auto out = static_cast<std::uint16_t>(n);
    team_.tasks(n, [&](int at) QCOMM_LAMBDA {
      const ExceptionReader<T> run = run_at(at);
      const std::size_t next = run.damaged() ? out : list_.left() - run.bytes_left();
      t.jumps[0][at] = static_cast<std::uint16_t>(lesser<std::size_t>(next, out));
      t.starts[at] = at == 0 ? 1 : 0;
      if (at == 0) t.jumps[0][n] = t.jumps[1][n] = out;
    });
    for (int side = 0; t.jumps[side][0] != out; side = 1 - side) {
      const std::uint16_t* const jumps = t.jumps[side].at;
      team_.each(n, [&](int at) QCOMM_LAMBDA {
        t.reached[at] = t.starts[at] != 0 ? jumps[at] : out;
        t.jumps[1 - side][at] = jumps[jumps[at]];
      });
      team_.each(n, [&](int at) QCOMM_LAMBDA {
        if (t.reached[at] != out) t.starts[t.reached[at]] = 1;
      });
    }
  }

  Team team_;
  Tables* tables_;
  ByteReader list_;  // What is left of it. The next two are the state after the runs so far.
  int end_ = 0;
  Level<T> repeated_ = 0;
  int size_;
};

/// Sets a reader for each section. It works in the `bytes` of the group tables. False for damage,
/// which a CPU finds only in `each_run`.
template <class Team, class T>
QCOMM_INLINE bool index_exceptions(const Team& team, [[maybe_unused]] GroupTables& memory,
                                   ByteReader list, int size, ExceptionReader<T>* readers) {
  if constexpr (Team::is_device) {
    team.each(most_sections, [&](int s) QCOMM_LAMBDA { readers[s] = {}; });
    for (RunFinder<Team, T> finder{team, memory, list, size}; !finder.is_done();) {
      if (!finder.place_readers(readers)) return false;
    }
  } else {
    readers[0] = {list, size};
  }
  return true;
}

/// Calls `f(run, first, end, columns)` for the part of each run in each section. `columns` shares
/// out a range among the section's threads. False for damage.
template <class Team, class T, class F>
QCOMM_INLINE bool each_run(const Team& team, const ExceptionReader<T>* readers, int size,
                           const F& f) {
  constexpr int length = section_length<Team>;
  return team.sum_rows(divide_up(size, int{length}), [&](int s, auto columns) QCOMM_LAMBDA {
    const int end = (s + 1) * length;
    ExceptionReader<T> runs = readers[s];
    while (runs.advance() && runs.first() < end)
      f(runs, greater(runs.first(), s * length), lesser(runs.end(), end), columns);
    return int{runs.damaged()};
  }) == 0;
}

/// False for damage.
template <class Team, class T>
QCOMM_CPU_OUTLINE bool restore_exceptions(Team team, const ExceptionReader<T>* readers, Box box,
                                          T* values) {
  return team.vectorized([=]() QCOMM_LAMBDA {
    return each_run(
        team, readers, box.size(),
        [&](const ExceptionReader<T>& run, int i, int end, auto columns) QCOMM_LAMBDA {
          while (i < end) {
            T* const row = values + box.at(i);
            const int count = lesser(end - i, box.left_in_row(i));
            if (!Team::is_device && run.is_uniform()) {
              assign_stretch<Team>(row, 0, count, box.left_in_row(i),
                                   [same = run.value(i)](int /*k*/) QCOMM_LAMBDA { return same; });
            } else {
              columns.each(count, [&](int k) QCOMM_LAMBDA { row[k] = run.value(i + k); });
            }
            i += count;
          }
        });
  });
}

}  // namespace qcomm::detail
