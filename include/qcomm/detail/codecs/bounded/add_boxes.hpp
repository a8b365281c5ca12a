#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/message.hpp>

namespace qcomm::detail {

/// Adds the sources' levels to this rank's, and encodes the sum. Only an owner meets exceptions
/// here, and then each source is one rank's input.
template <class T>
struct AddBoxes {
  static constexpr const char* label = "qcomm::merge";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  Quantizer<T> quantizer;
  BoxOptions options;
  T* values;
  const std::byte* messages;
  std::size_t stride;
  std::byte* out;
  ExceptionReader<T>* readers;  ///< For each team, source and section.
  int sources;
  int divisor;
  bool seal;
  bool expects_exceptions;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    ExceptionReader<T>* const lists =
        readers + std::ptrdiff_t{index} * sources * sections_on(Team::is_device);
    const auto encode = [&](const BoxMemory<T>& memory, TileIndex tile) QCOMM_LAMBDA {
      const Box box = tiles.boxes[tile];
      add_levels(team, memory, tile, box, lists);
      const bool any_exception = expects_exceptions && settle(team, memory, box, lists);
      if (seal) store(team, box, memory.levels, any_exception);
      return write_box<BoxUse::sum>(team, memory, values, box, any_exception, options,
                                    [](T sealed) QCOMM_LAMBDA { return sealed; });
    };
    tiles.write(team, index, quantizer.grid, out, encode);
  }

 private:
  using F = Float<T>;

  // What the ranks' exceptions at one position hold. A NaN counts as both infinities. A higher mark
  // overrules a lower one, so `settle` tells positions apart by the range that their marks lie in.
  static constexpr int own_mark = 1;
  static constexpr int number_mark = 2;
  static constexpr int fill_mark = 4;
  static constexpr int plus_mark = 8;
  static constexpr int minus_mark = 16;

  [[nodiscard]] QCOMM_INLINE int mark_of(T x) const {
    const int finite = select(quantizer.is_fill(x) != 0, fill_mark, number_mark);
    const int infinite = select(bit_copy<typename F::Bits>(x) < 0, minus_mark, plus_mark);
    return select(F::is_finite(x), finite,
                  select(F::magnitude(x) > F::infinity, plus_mark | minus_mark, infinite));
  }

  /// Leaves the sum in `memory.levels`, and the marks of exceptions in the scratch. Each source is
  /// decoded into `memory.levels` too, so the sum lies elsewhere until the last.
  template <class Team>
  QCOMM_INLINE void add_levels(const Team& team, const BoxMemory<T>& memory, TileIndex tile,
                               const Box& box, ExceptionReader<T>* lists) const {
    Level<T>* const term = memory.levels;
    Level<T>* const sum = sources == 0 ? term : memory.scratch->spare.at;
    std::uint8_t* const marks = memory.scratch->marks.at;
    static_cast<void>(quantize_box(team, quantizer, values, box, sum));
    if (expects_exceptions) {
      team.vectorized([=, self = *this]() QCOMM_LAMBDA {
        team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
          const bool off = sum[i] == off_grid<T>;
          marks[i] =
              static_cast<std::uint8_t>(select(off, own_mark | self.mark_of(self.values[at]), 0));
          sum[i] = off ? 0 : sum[i];
        });
      });
    }
    for (int source = 0; source < sources; ++source) {
      const std::byte* const message = messages + static_cast<std::size_t>(source) * stride;
      const ByteReader bytes = tiles.first().find(team, tile, message, stride);
      ByteReader exceptions;
      const bool sound = read_levels<BoxUse::sum>(team, memory, bytes, box, exceptions);
      if (!sound || (!expects_exceptions && exceptions.left() != 0)) tiles.report_damage(team);
      if (expects_exceptions) {
        ExceptionReader<T>* const own =
            lists + std::ptrdiff_t{source} * sections_on(Team::is_device);
        if (!index_exceptions(team, *memory.residuals.groups, sound ? exceptions : ByteReader{},
                              box.size(), own) ||
            !mark_exceptions(team, own, box.size(), term, marks)) {
          tiles.report_damage(team);
        }
      }
      Level<T>* const total = source + 1 == sources ? term : sum;
      team.vectorized([=, n = box.size()]() QCOMM_LAMBDA {
        team.gather(
            n, [&](int i) QCOMM_LAMBDA { return sum[i] + term[i]; },
            [&](int i, Level<T> level) QCOMM_LAMBDA { total[i] = level; });
      });
    }
  }

  /// False for damage.
  template <class Team>
  QCOMM_INLINE bool mark_exceptions(const Team& team, const ExceptionReader<T>* list, int size,
                                    Level<T>* term, std::uint8_t* marks) const {
    return team.vectorized([=, self = *this]() QCOMM_LAMBDA {
      return each_run(
          team, list, size,
          [&](const ExceptionReader<T>& run, int first, int end, auto columns) QCOMM_LAMBDA {
            if (!Team::is_device && run.is_uniform()) {
              assign_stretch<Team>(term, first, end, size,
                                   [](int /*i*/) QCOMM_LAMBDA { return Level<T>{0}; });
              assign_stretch<Team>(marks, first, end, size,
                                   [&, same = self.mark_of(run.value(first))](int i)
                                       QCOMM_LAMBDA { return marks[i] | same; });
              return;
            }
            columns.each(end - first, [&](int k) QCOMM_LAMBDA {
              const int i = first + k;
              term[i] = 0;
              marks[i] = static_cast<std::uint8_t>(marks[i] | self.mark_of(run.value(i)));
            });
          });
    });
  }

  /// Puts each marked position's result in the buffer, as an exception. Returns whether any was.
  template <class Team>
  QCOMM_INLINE bool settle(const Team& team, const BoxMemory<T>& memory, const Box& box,
                           ExceptionReader<T>* lists) const {
    const std::uint8_t* const marks = memory.scratch->marks.at;
    std::uint32_t* const mask = memory.masks->repeats.at;  // Free until `write_box`.
    const auto count_marks = [&](int lowest, int limit) QCOMM_LAMBDA {
      return team.vectorized([=, n = box.size()]() QCOMM_LAMBDA {
        team.mark(n, mask,
                  [&](int i) QCOMM_LAMBDA { return marks[i] >= lowest && marks[i] < limit; });
        return team.sum(divide_up(n, 32), [&](int w) QCOMM_LAMBDA { return count_ones(mask[w]); });
      });
    };
    if constexpr (Team::is_device) {
      const int specials = count_marks(fill_mark, 2 * minus_mark);
      team.each_marked(mask, 0, box.size(), [&](int i) QCOMM_LAMBDA {
        values[box.at(i)] = special_result(marks[i]);
        memory.levels[i] = off_grid<T>;
      });
      if (count_marks(number_mark, fill_mark) == 0) return specials != 0;
    } else {
      const unsigned found = settle_specials(team, box, marks, memory.levels);
      if (found < 2) return found != 0;
      count_marks(number_mark, fill_mark);
    }
    constexpr int length = section_length<Team>;
    team.tasks(divide_up(box.size(), int{length}), [&](int s) QCOMM_LAMBDA {
      ExactSum& exact = memory.scratch->exact[s];
      exact.clear();
      each_one(mask, s * length, lesser((s + 1) * length, box.size()), [&](int i) QCOMM_LAMBDA {
        T& value = values[box.at(i)];
        if ((marks[i] & own_mark) != 0) exact.add(static_cast<double>(value));
        value = add_exactly(exact, i, memory.levels[i], lists + s, sections_on(Team::is_device));
        memory.levels[i] = off_grid<T>;
      });
    });
    return true;
  }

  /// In whole vectors. Bit 0 of the result says that there were any, and bit 1 that some other
  /// position needs a sum.
  template <class Team>
  QCOMM_INLINE unsigned settle_specials(const Team& team, const Box& box, const std::uint8_t* marks,
                                        Level<T>* levels) const {
    return team.vectorized([=, self = *this]() QCOMM_LAMBDA {
      T* const to = self.values;
      team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
        const int mark = marks[i];
        to[at] = select_bits(mark >= fill_mark, self.special_result(mark), to[at]);
        levels[i] = select_bits(mark >= fill_mark, off_grid<T>, levels[i]);
      });
      return team.unite(box.size(), [&](int i) QCOMM_LAMBDA {
        return unsigned{marks[i] >= fill_mark} | unsigned{marks[i] >> 1 == number_mark >> 1} << 1;
      });
    });
  }

  /// For a position where some rank has the fill value, or no finite value.
  [[nodiscard]] QCOMM_INLINE T special_result(int mark) const {
    const bool has_minus = (mark & minus_mark) != 0;
    const T infinity = F::from_bits(F::infinity);
    return select_bits((mark & plus_mark) != 0, select_bits(has_minus, F::nan(), infinity),
                       select_bits(has_minus, -infinity, quantizer.fill));
  }

  /// Adds the sources' exceptions at a position, and `level`, which is the sum of the other ranks'
  /// levels. A mean's step is already divided.
  QCOMM_INLINE T add_exactly(ExactSum& exact, int i, Level<T> level, ExceptionReader<T>* lists,
                             std::ptrdiff_t sections) const {
    for (int source = 0; source < sources; ++source) {
      ExceptionReader<T>& list = lists[source * sections];
      if (list.seek(i)) exact.add(static_cast<double>(list.value(i)));
    }
    exact.add(quantizer.grid.step * divisor, static_cast<typename F::Bits>(level));
    const T sum = exact.take<T>(divisor);
    return quantizer.grid.saturates ? F::saturate(sum) : sum;
  }

  template <class Team>
  QCOMM_INLINE void store(const Team& team, const Box& box, const Level<T>* sum,
                          bool any_exception) const {
    team.vectorized([=, grid = quantizer.grid, to = values]() QCOMM_LAMBDA {
      if (any_exception) {
        team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
          const bool is_kept = sum[i] == off_grid<T>;
          if (Team::is_device && is_kept) return;
          const T value = grid.even_value(select_bits(is_kept, Level<T>{0}, sum[i]));
          to[at] = Team::is_device ? value : select_bits(is_kept, to[at], value);
        });
      } else {
        team.store_over(box, sum, to,
                        [&](Level<T> level) QCOMM_LAMBDA { return grid.even_value(level); });
      }
    });
  }
};

}  // namespace qcomm::detail
