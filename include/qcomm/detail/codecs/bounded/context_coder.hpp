#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/range_coder.hpp>
#include <qcomm/detail/exec/host_team.hpp>

// Codes arrays of residuals, each with probabilities that are chosen by the size of its neighbours.
// It is sequential, so one thread of a team runs it. docs/stream-format.md specifies it.

namespace qcomm::detail {

/// Residuals with folded signs, as a dense array of up to three dimensions.
template <class Word>
struct ResidualArray {
  Word* values = nullptr;
  int planes = 0;
  int rows = 0;
  int columns = 0;

  [[nodiscard]] QCOMM_INLINE int size() const { return planes * rows * columns; }
  [[nodiscard]] QCOMM_INLINE Word* row(int plane, int row) const {
    return values + std::ptrdiff_t{plane * rows + row} * columns;
  }
};

struct ContextTables {
  static constexpr int stretch = 32;  ///< So many residuals of a row may be skipped as zeros.
  static constexpr int sizes = 12;
  static constexpr int kinds = 3;  ///< The signs of the residual before it.

  Array<SymbolModel, kinds * sizes> residuals;
  Array<SymbolModel, 4> skips;
  Array<std::uint8_t, 64> first_model;   ///< For each size that is expected.
  Array<std::uint64_t, stretch> around;  ///< Eight times the size of the neighbours in other rows.
};

template <class Coder, class Word>
class ContextCoder {
 public:
  QCOMM_INLINE ContextCoder(const Coder& given, ContextTables& tables)
      : coder{given}, tables_{&tables} {
    for (int c = 0; c < ContextTables::kinds * ContextTables::sizes; ++c) {
      // A geometric distribution with the mean that the context stands for.
      const int size = c / ContextTables::kinds;
      const int mean = size < 4 ? 2 * size + 1 : (5 + size % 2 * 2) << (size / 2 - 1);
      tables.residuals[c].reset(256 * (mean + 2) / (mean + 34));
    }
    for (int c = 0; c < 4; ++c) tables.skips[c].reset(64);
    for (int size = 0; size < 64; ++size) {
      const int width = bit_width(static_cast<std::uint64_t>(size));
      const int context = size < 2 ? size : 2 * (width - 1) + (size >> (width - 2) & 1);
      tables.first_model[size] = static_cast<std::uint8_t>(ContextTables::kinds * context);
    }
  }

  QCOMM_CPU_OUTLINE void code(const ResidualArray<Word>& array) {
    HostTeam::vectorized([this, array]() QCOMM_LAMBDA {
      ContextCoder own = *this;  // No store can alias a copy.
      for (int plane = 0; plane < array.planes; ++plane) {
        for (int row = 0; row < array.rows && !own.coder.is_full(); ++row)
          own.code_row(array, plane, row);
      }
      *this = own;
    });
  }

  Coder coder;

 private:
  static constexpr int stretch = ContextTables::stretch;
  static constexpr int escape = SymbolModel::symbols - 1;

  /// Sets `around` for `n` columns, and returns whether all of it is zero.
  static QCOMM_INLINE bool look_around(const ResidualArray<Word>& array, int plane, int row,
                                       int first, int n, Word* around) {
    if (plane == 0 && row == 0) {
      HostTeam::each(n, [&](int i) QCOMM_LAMBDA { around[i] = 0; });
      return true;
    }
    const Word* const behind = array.row(greater(plane - 1, 0), plane == 0 ? row - 1 : row);
    const Word* const up = row == 0 ? behind : array.row(plane, row - 1);
    const Word* const beyond = plane == 0 ? array.row(0, greater(row - 2, 0))
                                          : array.row(plane - 1, lesser(row + 1, array.rows - 1));
    const auto sum = [&](int at, int before, int after) QCOMM_LAMBDA {
      return 2 * (up[at] + behind[at]) + up[before] + up[after] + behind[after] + beyond[at];
    };
    const int last = array.columns - 1;
    // At the ends of a row, the vectors read beside it, and their results are then replaced.
    const int from = first == 0 && up == array.values ? 1 : 0;
    QCOMM_INDEPENDENT
    for (int i = from; i < n; ++i) around[i] = sum(first + i, first + i - 1, first + i + 1);
    if (first == 0) around[0] = sum(0, 0, lesser(1, last));
    if (first + n > last) around[n - 1] = sum(last, greater(last - 1, 0), last);
    Word any = 0;
    for (int i = 0; i < n; ++i) any |= around[i];
    return any == 0;
  }

  QCOMM_INLINE void code_row(const ResidualArray<Word>& array, int plane, int row) {
    Word* const values = array.row(plane, row);
    Word* const around = reinterpret_cast<Word*>(tables_->around.at);
    for (int first = 0; first < array.columns; first += stretch) {
      const int n = lesser(array.columns - first, int{stretch});
      const bool is_alone = plane == 0 && row == 0;
      const bool is_quiet = look_around(array, plane, row, first, n, around);
      if (first == 0 && !is_alone) {
        recent_ = around[0];
        left_ = 0;
      }
      if (is_quiet && (recent_ | left_) == 0 && skips(values + first, n)) continue;
      const int weight = is_alone ? 2 : 1;
      // So that the two coders need not wait for each other, `recent_` leaves out the last
      // residual.
      const auto step = [&](auto& own, int i) QCOMM_LAMBDA {
        const Word size = recent_ + around[i];
        recent_ = 3 * recent_ / 4 + (left_ << weight);
        left_ = code_one(own, Coder::writes ? values[first + i] : 0, size);
        if constexpr (!Coder::writes) values[first + i] = left_;
      };
      for (int i = 0; i < n; i += 2) {
        step(coder.even, i);
        if (i + 1 < n) step(coder.odd, i + 1);
      }
    }
  }

  /// Codes whether a stretch is all zeros.
  QCOMM_INLINE bool skips(Word* values, int n) {
    const Word any =
        Coder::writes ? HostTeam::sum(n, [&](int i) QCOMM_LAMBDA { return Word{values[i] != 0}; })
                      : 0;
    const bool is_skipped =
        coder.even.symbol(tables_->skips[skipped_], 0, {int{any != 0}, 0}).symbol == 0;
    skipped_ = (skipped_ << 1 | int{is_skipped}) & 3;
    if (!is_skipped) return false;
    if constexpr (!Coder::writes) HostTeam::each(n, [&](int i) QCOMM_LAMBDA { values[i] = 0; });
    return true;
  }

  /// `size` is about 16 times what the residual is expected to be.
  template <class One>
  QCOMM_INLINE Word code_one(One& own, Word residual, Word size) {
    const int shift = bit_width(size | 32) - 6;
    const std::size_t kind = std::size_t{left_ != 0} + (left_ & 1);
    SymbolModel& model = tables_->residuals.at[tables_->first_model.at[size >> shift] + kind];
    const auto symbol = static_cast<int>(lesser<Word>(residual >> shift, escape));
    Word high = 0;
    Word low = 0;
    if (__builtin_expect(shift <= CodedSymbol::most_bits, 1)) {
      const CodedSymbol coded =
          own.symbol(model, shift, {symbol, static_cast<std::uint32_t>(residual)});
      high = static_cast<Word>(coded.symbol);
      low = coded.bits;
    } else {
      high = static_cast<Word>(own.symbol(model, 0, {symbol, 0}).symbol);
      low = code_bits(shift, residual);
    }
    if (__builtin_expect(high == escape, 0)) high += code_large((residual >> shift) - escape);
    return Coder::writes ? residual : high << shift | low;
  }

  QCOMM_INLINE Word code_bits(int count, Word number) {
    Word coded = 0;
    for (int at = 0; at < count; at += 16)
      coded |=
          Word{coder.even.bits(lesser(count - at, 16), static_cast<std::uint32_t>(number >> at))}
          << at;
    return coded;
  }

  /// An exponential Golomb code of order 2.
  QCOMM_INLINE Word code_large(Word number) {
    number += 4;
    int width = 2;
    while (width < int{8 * sizeof(Word)} - 1 &&
           coder.even.bits(1, std::uint32_t{number >> width > 1}) != 0)
      ++width;
    return (Word{1} << width | code_bits(width, number)) - 4;
  }

  ContextTables* tables_;
  Word left_ = 0;
  Word recent_ = 0;  // A running sum of the row's residuals.
  int skipped_ = 0;  // A bit for each of the last two stretches that might have been.
};

/// Writes one array, and returns the size, which is above `room` if it does not fit.
template <class Word>
QCOMM_OUTLINE int write_with_contexts(ResidualArray<Word> array, ContextTables& tables,
                                      std::byte* out, int room) {
  ContextCoder<RangeWriters, Word> contexts{{out, room}, tables};
  contexts.code(array);
  return contexts.coder.finish();
}

/// False if bytes are left over.
template <class Word>
QCOMM_OUTLINE bool read_with_contexts(ResidualArray<Word> array, ContextTables& tables,
                                      ByteReader bytes) {
  ContextCoder<RangeReaders, Word> contexts{RangeReaders{bytes}, tables};
  contexts.code(array);
  return !contexts.coder.has_bytes_left();
}

}  // namespace qcomm::detail
