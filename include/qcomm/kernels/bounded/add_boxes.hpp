#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/bounded/message.hpp>

namespace qcomm::detail {

/// What the owner makes of one element for which some rank sent an exception.
template <class T>
class ExceptionSum {
  using F = Float<T>;

 public:
  QCOMM_INLINE ExceptionSum(ExactSum& exact, const Quantizer<T>& quantizer)
      : exact_{&exact}, quantizer_{&quantizer} {}

  QCOMM_INLINE void add(T x) {
    if (!F::is_finite(x)) {
      special_ += x;
    } else if (quantizer_->is_fill(x) != 0) {
      filled_ = true;
    } else {
      exact_->add(static_cast<double>(x));
    }
  }

  /// `level` is the sum of the other ranks' levels. A mean's step is already divided.
  QCOMM_INLINE T finish(Level<T> level, int divisor) {
    const Grid<T>& grid = quantizer_->grid;
    if (!filled_) exact_->add(grid.step * divisor, static_cast<typename F::Bits>(level));
    const T sum = exact_->take<T>(divisor);
    if (!F::is_finite(special_)) return F::magnitude(special_) > F::infinity ? F::nan() : special_;
    if (filled_) return quantizer_->fill;
    return grid.saturates ? F::saturate(sum) : sum;
  }

 private:
  ExactSum* exact_;
  const Quantizer<T>* quantizer_;
  T special_ = 0;
  bool filled_ = false;
};

/// Adds the sources' levels to this rank's, and encodes the sum. Only an owner meets exceptions
/// here, and then each source is one rank's input.
template <class T>
struct AddBoxes {
  static constexpr const char* label = "qcomm::merge";

  Batch<T> batch;
  Quantizer<T> quantizer;
  BoxOptions options;
  T* values;
  const std::byte* messages;
  std::size_t stride;
  std::size_t first_tile_at;
  ExceptionReader<T>* readers;  ///< For each team and source.
  int sources;
  int divisor;
  bool seal;
  bool expects_exceptions;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const Box box = batch.boxes[batch.tile(index)];
    BoxScratch<T>& scratch = batch.scratch[index];
    Level<T>* const sum = scratch.levels.at;
    ExceptionReader<T>* const lists = readers + std::ptrdiff_t{index} * sources;
    static_cast<void>(quantize_box(team, quantizer, values, box, sum));
    if (expects_exceptions) {
      team.each(box.size(), [&](int i) QCOMM_LAMBDA {
        scratch.marks[i] = sum[i] == off_grid<T> ? own_mark : 0;
        sum[i] = sum[i] == off_grid<T> ? 0 : sum[i];
      });
    }
    for (int source = 0; source < sources; ++source) {
      if (!add_source(team, scratch, batch.tile(index), source, lists[source])) {
        batch.report_damage(team);
      }
    }
    const bool any_exception = expects_exceptions && team.once([&]() QCOMM_LAMBDA {
      return settle_exceptions(scratch, box, lists);
    }) != 0;
    if (seal) store(team, box, sum, any_exception);
    write_box(team, scratch, values, box, any_exception, options,
              [](T sealed) QCOMM_LAMBDA { return sealed; });
  }

 private:
  static constexpr std::uint8_t own_mark = 1;
  static constexpr std::uint8_t source_mark = 2;

  template <class Team>
  QCOMM_INLINE bool add_source(const Team& team, BoxScratch<T>& scratch, std::size_t tile,
                               int source, ExceptionReader<T>& list) const {
    const Box box = batch.boxes[tile];
    const std::byte* const message = messages + static_cast<std::size_t>(source) * stride;
    const ByteReader bytes = find_tile(team, message, stride, 0, first_tile_at, tile);
    Level<T>* const term = scratch.spare.at;
    ByteReader exceptions;
    const bool sound = read_levels(team, scratch, bytes, box, term, exceptions);
    if (expects_exceptions) {
      alone(team, [&]() QCOMM_LAMBDA {
        list = {sound ? exceptions : ByteReader{}, box.size()};
        for (ExceptionReader<T> runs = list; runs.advance();) {
          for (int i = runs.first(); i < runs.end(); ++i) {
            term[i] = 0;
            scratch.marks[i] |= source_mark;
          }
        }
      });
    }
    Level<T>* const sum = scratch.levels.at;
    team.each(box.size(), [&](int i) QCOMM_LAMBDA { sum[i] += term[i]; });
    return sound && (expects_exceptions || exceptions.left() == 0);
  }

  /// Puts each marked element's result in the buffer, as an exception. Returns whether any was.
  QCOMM_INLINE int settle_exceptions(BoxScratch<T>& scratch, const Box& box,
                                     ExceptionReader<T>* lists) const {
    int any = 0;
    scratch.exact.clear();
    for (int i = 0; i < box.size(); ++i) {
      if (scratch.marks[i] == 0) continue;
      T& value = values[box.at(i)];
      ExceptionSum<T> total{scratch.exact, quantizer};
      if ((scratch.marks[i] & own_mark) != 0) total.add(value);
      for (int source = 0; source < sources; ++source) {
        if (lists[source].seek(i)) total.add(lists[source].value(i));
      }
      value = total.finish(scratch.levels[i], divisor);
      scratch.levels[i] = off_grid<T>;
      any = 1;
    }
    return any;
  }

  template <class Team>
  QCOMM_INLINE void store(const Team& team, const Box& box, const Level<T>* sum,
                          bool any_exception) const {
    const Grid<T> grid = quantizer.grid;
    if (any_exception) {
      each_in(team, box, [&](int i, std::size_t at) QCOMM_LAMBDA {
        if (sum[i] != off_grid<T>) values[at] = grid.even_value(sum[i]);
      });
    } else {
      each_in(team, box,
              [&](int i, std::size_t at) QCOMM_LAMBDA { values[at] = grid.even_value(sum[i]); });
    }
  }
};

}  // namespace qcomm::detail
