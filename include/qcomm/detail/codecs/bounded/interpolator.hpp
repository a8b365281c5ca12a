#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/box_coder.hpp>
#include <qcomm/detail/codecs/bounded/interpolation.hpp>

// An interpolated tile: a byte of flags, the exceptions after their 32-bit size if there are any,
// and what `code_passes` writes.

namespace qcomm::detail {

inline constexpr int is_interpolated = 0x40;

/// The memory of the choice of Lorenzo's axes is free while a tile is interpolated.
template <class T>
QCOMM_INLINE Stencils& stencils_in(const BoxMemory<T>& memory) {
  static_assert(sizeof(Stencils) <= sizeof(typename BoxScratch<T>::Costs));
  return *reinterpret_cast<Stencils*>(memory.costs);
}

/// The quantizer of the integers that are interpolated.
template <class T>
QCOMM_INLINE Quantizer<T> fine_quantizer(Quantizer<T> quantizer) {
  quantizer.grid.step /= fine_levels;
  quantizer.inverse *= fine_levels;
  quantizer.limit = lesser(quantizer.limit, 0x1p47);  // So that `steps_in` is exact.
  return quantizer;
}

/// Turns a tile's fine levels into residuals. Each level is replaced with the one that is restored.
template <class Team, class T>
class Interpolator {
  using Word = Level<T>;

 public:
  QCOMM_INLINE Interpolator(const Team& team, const BoxMemory<T>& memory, const Box& box)
      : team_{team},
        box_{box},
        levels_{memory.levels},
        residuals_{memory.scratch->spare.at},
        stencils_{&stencils_in(memory)} {}

  /// The last pass has half of the points, so it gets the axis that a cubic spline predicts best.
  [[nodiscard]] QCOMM_INLINE int best_order() const {
    constexpr int samples = 64;
    constexpr int margin = 16 * samples;  // Order 1 suits the entropy coder best.
    const auto cost = [&](int extent, int stride) QCOMM_LAMBDA {
      if (extent < 5) return INT32_MAX;
      return team_.sum(samples, [&](int s) QCOMM_LAMBDA {
        const int drawn = sample(s, box_.size(), samples);
        const int own = drawn / stride % extent;
        const Word* const point =
            levels_ + drawn + std::ptrdiff_t{greater(lesser(own, extent - 3), 2) - own} * stride;
        const Word error = 6 * point[0] - 4 * (point[-stride] + point[stride]) +
                           point[-2 * stride] + point[2 * stride];
        return logarithm(fold_sign(error), 4 * fine_levels);
      });
    };
    const int planes = cost(box_.planes, box_.rows * box_.columns);
    const int rows = cost(box_.rows, box_.columns);
    const int columns = cost(box_.columns, 1);
    if (columns < lesser(planes, rows) - margin) return 0;
    return rows < planes - margin ? 2 : 1;
  }

  /// Whether `run` can keep this level at the box's first point.
  [[nodiscard]] QCOMM_INLINE bool may_keep(Word first) const {
    return rounder(AxisPass{box_, {}}).changes(first, 0) == 0;
  }

  /// Chooses each pass's spline. If it `must_keep` the levels, it takes one that changes none after
  /// the first, and returns false if there is none.
  QCOMM_OUTLINE bool run(InterpolationPlan& plan, bool must_keep) const {
    AxisPass pass{box_, plan};
    const Rounder first = rounder(pass);
    alone(team_, [&]() QCOMM_LAMBDA { first.store(0, 0, 0); });
    for (plan.cubic = 0; pass.advance();) {
      make_stencils(team_, pass, *stencils_);
      const Rounder own = rounder(pass);
      // Both splines keep a pass of zeros, but only the earlier choice will keep the later passes.
      int spline = int{prefers_cubic(pass, own)};
      for (int tries = 0; must_keep && count_changes(pass, own, spline) != 0; spline ^= 1) {
        if (++tries == 2) return false;
      }
      plan.cubic |= static_cast<std::uint32_t>(spline) << pass.index;
      each_in_pass(team_, pass, (*stencils_)[spline], levels_,
                   [own](int at, int i, Word predicted)
                       QCOMM_LAMBDA { own.store(at, i, predicted); });
    }
    return true;
  }

 private:
  struct Rounder {
    Word* levels;
    Word* residuals;
    Word step;
    double inverse;

    /// An exception takes the level that is predicted for it.
    [[nodiscard]] QCOMM_INLINE Word steps(Word level, Word predicted) const {
      return steps_in<Word>((level - predicted) & (Word{level == off_grid<T>} - 1), inverse);
    }

    QCOMM_INLINE void store(int at, int i, Word predicted) const {
      const Word count = steps(levels[at], predicted);
      residuals[i] = fold_sign(count);
      levels[at] = predicted + count * step;
    }

    /// A zero may have been an exception, and a large level has been rounded to the element type.
    [[nodiscard]] QCOMM_INLINE int changes(Word level, Word predicted) const {
      const Word change = fold_sign<Word>(predicted + steps(level, predicted) * step - level);
      return int{level != 0 && level != off_grid<T> &&
                 change > fold_sign(level) >> Float<T>::fraction_bits};
    }
  };

  /// The place of one of `samples` that are spread over `size` items, but not in a regular pattern.
  static QCOMM_INLINE int sample(int number, int size, int samples) {
    const int within = (number * 40503 & 0xffff) * (size / samples) >> 16;
    return number * size / samples + within;
  }

  /// About 256 log2(error + floor).
  static QCOMM_INLINE int logarithm(Word error, Word floor) {
    const auto sum = static_cast<std::int32_t>(lesser<Word>(error, Word{1} << 30) + floor);
    return bit_copy<std::int32_t>(static_cast<float>(sum)) >> 15;
  }

  [[nodiscard]] QCOMM_INLINE Rounder rounder(const AxisPass& pass) const {
    const int step = pass.step();
    return {levels_, residuals_, static_cast<Word>(step), 1.0 / step};
  }

  /// Returns the sum of `f(point, the number of its stencil)` over some of a pass's points.
  template <class F>
  [[nodiscard]] QCOMM_INLINE int sum_over_points(const AxisPass& pass, int samples,
                                                 const F& f) const {
    const SmallDivisor by_columns{pass.columns.count};
    const SmallDivisor by_rows{pass.rows.count};
    return team_.sum(samples, [&, size = pass.size()](int s) QCOMM_LAMBDA {
      const int i = sample(s, size, samples);
      const int r = by_columns.divide(i);
      const int column = i - r * pass.columns.count;
      const int plane = by_rows.divide(r);
      const int row = r - plane * pass.rows.count;
      return f(levels_ + pass.row_start(plane, row) + pass.columns[column],
               pass.stencil_of(plane, row, column));
    });
  }

  [[nodiscard]] QCOMM_INLINE int count_changes(const AxisPass& pass, const Rounder& own,
                                               int spline) const {
    return sum_over_points(pass, pass.size(), [&](const Word* point, int kind) QCOMM_LAMBDA {
      return own.changes(*point, (*stencils_)[spline][kind].predict(point));
    });
  }

  [[nodiscard]] QCOMM_INLINE bool prefers_cubic(const AxisPass& pass, const Rounder& own) const {
    const int samples = lesser(pass.size(), greater(pass.size() / 64, 64));
    return sum_over_points(pass, samples, [&](const Word* point, int kind) QCOMM_LAMBDA {
             const auto cost = [&](int spline) QCOMM_LAMBDA {
               return logarithm(fold_sign<Word>(*point - (*stencils_)[spline][kind].predict(point)),
                                own.step);
             };
             return *point == off_grid<T> ? 0 : cost(0) - cost(1);
           }) >= 0;
  }

  Team team_;
  Box box_;
  Word* levels_;
  Word* residuals_;
  Stencils* stencils_;
};

template <class Word>
QCOMM_OUTLINE int write_passes(Box box, InterpolationPlan plan, Word* residuals,
                               ContextTables& tables, std::byte* out, int room) {
  ContextCoder<RangeWriters, Word> contexts{{out, room}, tables};
  code_passes(contexts, box, plan, residuals);
  return contexts.coder.finish();
}

/// Returns the plan as bits, or -1 if bytes are left over.
template <class Word>
QCOMM_OUTLINE int read_passes(Box box, Word* residuals, ContextTables& tables, ByteReader bytes) {
  ContextCoder<RangeReaders, Word> contexts{RangeReaders{bytes}, tables};
  InterpolationPlan plan;
  code_passes(contexts, box, plan, residuals);
  return contexts.coder.has_bytes_left() ? -1 : static_cast<int>(plan.cubic << 2) | plan.order;
}

/// Decodes an interpolated tile. False for damage.
template <class Team, class T>
QCOMM_OUTLINE bool read_interpolated(const Team& team, const BoxMemory<T>& memory, ByteReader bytes,
                                     Grid<T> grid, const Box& box, T* values) {
  const int flags = bytes.read<std::uint8_t>();
  const std::size_t size = (flags & has_exceptions) != 0 ? bytes.read<std::uint32_t>() : 0;
  const ByteReader exceptions{bytes.take(size), size};
  if (bytes.failed() || (flags & ~has_exceptions) != is_interpolated) return false;
  Level<T>* const residuals = memory.scratch->spare.at;
  const int plan = team.once([&]() QCOMM_LAMBDA {
    return read_passes(box, residuals, memory.residuals.entropy->contexts, bytes);
  });
  if (plan < 0) return false;
  interpolate(team, box, {plan & 3, static_cast<std::uint32_t>(plan >> 2)}, stencils_in(memory),
              residuals, memory.levels);
  grid.step /= fine_levels;
  return store_box(team, memory, exceptions, grid, box, values);
}

}  // namespace qcomm::detail
