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
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  Quantizer<T> quantizer;
  BoxOptions options;
  T* values;
  const std::byte* messages;
  std::size_t stride;
  std::byte* out;
  ExceptionReader<T>* readers;  ///< For each team and source.
  int sources;
  int divisor;
  bool seal;
  bool expects_exceptions;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    ExceptionReader<T>* const lists = readers + std::ptrdiff_t{index} * sources;
    const auto encode = [&](const BoxMemory<T>& memory, TileIndex tile) QCOMM_LAMBDA {
      const Box box = tiles.boxes[tile];
      add_levels(team, memory, tile, box, lists);
      const bool any_exception = expects_exceptions && settle(team, memory, box, lists);
      if (seal) store(team, box, memory.levels, any_exception);
      return write_box(team, memory, values, box, any_exception, options,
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
    if (F::is_finite(x)) return quantizer.is_fill(x) != 0 ? int{fill_mark} : int{number_mark};
    if (F::magnitude(x) > F::infinity) return plus_mark | minus_mark;
    return x > 0 ? int{plus_mark} : int{minus_mark};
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
      team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
        const bool off = sum[i] == off_grid<T>;
        marks[i] = static_cast<std::uint8_t>(off ? own_mark | mark_of(values[at]) : 0);
        sum[i] = off ? 0 : sum[i];
      });
    }
    for (int source = 0; source < sources; ++source) {
      const std::byte* const message = messages + static_cast<std::size_t>(source) * stride;
      const ByteReader bytes = tiles.first().find(team, tile, message, stride);
      ByteReader exceptions;
      const bool sound = read_levels(team, memory, bytes, box, exceptions);
      if (!sound || (!expects_exceptions && exceptions.left() != 0)) tiles.report_damage(team);
      if (expects_exceptions) {
        const ExceptionReader<T> list{sound ? exceptions : ByteReader{}, box.size()};
        alone(team, [&]() QCOMM_LAMBDA { lists[source] = list; });
        mark_exceptions(team, list, term, marks);
      }
      Level<T>* const total = source + 1 == sources ? term : sum;
      team.gather(
          box.size(), [&](int i) QCOMM_LAMBDA { return sum[i] + term[i]; },
          [&](int i, Level<T> level) QCOMM_LAMBDA { total[i] = level; });
    }
  }

  template <class Team>
  QCOMM_INLINE void mark_exceptions(const Team& team, const ExceptionReader<T>& list,
                                    Level<T>* term, std::uint8_t* marks) const {
    constexpr int step = exception_readers<Team>;
    team.tasks(step, [&](int reader) QCOMM_LAMBDA {
      for (ExceptionReader<T> runs = list; runs.advance();) {
        for (int i = runs.first() + reader; i < runs.end(); i += step) {
          term[i] = 0;
          marks[i] = static_cast<std::uint8_t>(marks[i] | mark_of(runs.value(i)));
        }
      }
    });
  }

  /// Puts each marked position's result in the buffer, as an exception. Returns whether any was.
  template <class Team>
  QCOMM_INLINE bool settle(const Team& team, const BoxMemory<T>& memory, const Box& box,
                           ExceptionReader<T>* lists) const {
    const std::uint8_t* const marks = memory.scratch->marks.at;
    std::uint32_t* const mask = memory.masks->repeats.at;  // Free until `write_box`.
    const auto count_marks = [&](int lowest, int limit) QCOMM_LAMBDA {
      team.mark(box.size(), mask,
                [&](int i) QCOMM_LAMBDA { return marks[i] >= lowest && marks[i] < limit; });
      return team.sum(divide_up(box.size(), 32),
                      [&](int w) QCOMM_LAMBDA { return count_ones(mask[w]); });
    };
    const int specials = count_marks(fill_mark, 2 * minus_mark);
    team.each_marked(mask, 0, box.size(), [&](int i) QCOMM_LAMBDA {
      values[box.at(i)] = special_result(marks[i]);
      memory.levels[i] = off_grid<T>;
    });
    if (count_marks(number_mark, fill_mark) == 0) return specials != 0;
    alone(team, [&]() QCOMM_LAMBDA {
      ExactSum& exact = memory.scratch->exact;
      exact.clear();
      each_one(mask, 0, box.size(), [&](int i) QCOMM_LAMBDA {
        T& value = values[box.at(i)];
        if ((marks[i] & own_mark) != 0) exact.add(static_cast<double>(value));
        value = add_exactly(exact, i, memory.levels[i], lists);
        memory.levels[i] = off_grid<T>;
      });
    });
    return true;
  }

  /// For a position where some rank has the fill value, or no finite value.
  [[nodiscard]] QCOMM_INLINE T special_result(int mark) const {
    if ((mark & plus_mark) != 0)
      return (mark & minus_mark) != 0 ? F::nan() : F::from_bits(F::infinity);
    return (mark & minus_mark) != 0 ? -F::from_bits(F::infinity) : quantizer.fill;
  }

  /// Adds the sources' exceptions at a position, and `level`, which is the sum of the other ranks'
  /// levels. A mean's step is already divided.
  QCOMM_INLINE T add_exactly(ExactSum& exact, int i, Level<T> level,
                             ExceptionReader<T>* lists) const {
    for (int source = 0; source < sources; ++source) {
      if (lists[source].seek(i)) exact.add(static_cast<double>(lists[source].value(i)));
    }
    exact.add(quantizer.grid.step * divisor, static_cast<typename F::Bits>(level));
    const T sum = exact.take<T>(divisor);
    return quantizer.grid.saturates ? F::saturate(sum) : sum;
  }

  template <class Team>
  QCOMM_INLINE void store(const Team& team, const Box& box, const Level<T>* sum,
                          bool any_exception) const {
    const Grid<T> grid = quantizer.grid;
    if (any_exception) {
      team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
        if (sum[i] != off_grid<T>) values[at] = grid.even_value(sum[i]);
      });
    } else {
      team.store_over(box, sum, values,
                      [&](Level<T> level) QCOMM_LAMBDA { return grid.even_value(level); });
    }
  }
};

}  // namespace qcomm::detail
