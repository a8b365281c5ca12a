#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/context_coder.hpp>
#include <qcomm/detail/codecs/bounded/lorenzo.hpp>
#include <type_traits>

// Multilevel interpolation, as in SZ3 (Zhao and others, ICDE 2021), on a box of integers. Each pass
// predicts the midpoints along one axis from values that are already restored, and rounds the
// difference to a step. All points of a pass are independent. The last index of each axis is known
// from the start, so nothing is extrapolated. docs/stream-format.md specifies it.

namespace qcomm::detail {

/// The integers are so many times finer than the tile's grid.
inline constexpr int fine_levels = 256;

/// The indices `first`, `first + step` and so on, of which none is above `last`.
struct Indices {
  int first;
  int step;
  int count;
  int last;

  [[nodiscard]] QCOMM_INLINE int operator[](int j) const { return lesser(first + j * step, last); }
};

/// Four points along an axis, as distances in the box, and the weights of the last three.
struct Stencil {
  static constexpr int weight_bits = 14;

  Array<int, 4> offsets;
  Array<int, 4> weights;

  template <class Word>
  QCOMM_INLINE Word predict(const Word* point) const {
    using Signed = std::make_signed_t<Word>;
    const Word base = point[offsets[0]];
    // The two parts of each difference are weighted apart, so that no wider type is needed.
    Word whole = base;
    Word fraction = 1 << (weight_bits - 1);
    const auto add = [&](int k) QCOMM_LAMBDA {
      const Word difference = point[offsets[k]] - base;
      const auto weight = static_cast<Word>(weights[k]);
      whole += weight * static_cast<Word>(static_cast<Signed>(difference) >> weight_bits);
      fraction += weight * (difference & ((1 << weight_bits) - 1));
    };
    add(1);
    add(2);
    add(3);
    return whole + static_cast<Word>(static_cast<Signed>(fraction) >> weight_bits);
  }
};

/// For each spline, those of a pass's first point, its inner ones, and its last two.
using Stencils = Array<Array<Stencil, 4>, 2>;

/// What is chosen for a tile.
struct InterpolationPlan {
  static constexpr int orders = 3;

  int order = 0;            ///< In which the axes take turns.
  std::uint32_t cubic = 0;  ///< A bit for each pass that uses a cubic spline, and not a line.
};

/// Steps through the passes of a box, from coarse to fine.
class AxisPass {
 public:
  QCOMM_INLINE AxisPass(const Box& box, const InterpolationPlan& plan) : box_{box}, plan_{plan} {
    const int longest = greater(box.planes, greater(box.rows, box.columns));
    top_ = distance_ = 1 << bit_width(static_cast<std::uint64_t>(greater(longest - 2, 0)));
    for (int axis = 0; axis < 3; ++axis) {
      if (extent(axis) > 1) total_ += 1 + bit_width(static_cast<std::uint64_t>(extent(axis) - 2));
    }
  }

  /// Moves to the next pass, and returns whether there is one. The first has the box's second
  /// point.
  QCOMM_OUTLINE bool advance() {
    start += index < 0 ? 1 : size();
    if (++index == total_) return false;
    do {
      if (++turn_ == 3) turn_ = 0, distance_ /= 2;
    } while (extent(axis()) <= (distance_ == top_ ? 1 : distance_ + 1));
    planes = indices(0);
    rows = indices(1);
    columns = indices(2);
    return true;
  }

  [[nodiscard]] QCOMM_INLINE int total() const { return total_; }
  [[nodiscard]] QCOMM_INLINE int size() const { return planes.count * rows.count * columns.count; }
  [[nodiscard]] QCOMM_INLINE int axis() const { return axis_at(turn_); }

  /// The step to which its residuals are rounded. Earlier passes get finer ones, since their errors
  /// spread to many predictions. It is odd, so that rounding meets no tie.
  [[nodiscard]] QCOMM_INLINE int step() const {
    int step = fine_levels - 1;
    for (int later = index + 2; later < total_; ++later) step -= step * 3 / 64;
    return step | 1;
  }

  /// Where the point with this number in each axis lies in the box.
  [[nodiscard]] QCOMM_INLINE int row_start(int plane, int row) const {
    return (planes[plane] * box_.rows + rows[row]) * box_.columns;
  }

  /// Which of the four stencils a point has.
  [[nodiscard]] QCOMM_INLINE int stencil_of(int plane, int row, int column) const {
    const int j = axis() == 0 ? plane : axis() == 1 ? row : column;
    return j == 0 ? 0 : greater(j - own().count + 4, 1);
  }

  QCOMM_OUTLINE void make_stencil(int kind, bool is_cubic, Stencil& stencil) const {
    const Indices points = own();
    const int j = greater(kind < 2 ? kind : points.count - 4 + kind, 0);
    const Indices known = spaced(axis(), 2 * distance_);
    // A last interval that is much shorter than the others would amplify the rounding.
    const bool is_crowded =
        known.last - known[greater(known.count - 2, 0)] < distance_ && j + 2 < known.count;
    const int usable = known.count - int{is_crowded};
    const int nodes = lesser(is_cubic ? 4 : 2, usable);
    const int first = greater(lesser(j + 1 - nodes / 2, usable - nodes), 0);
    const int stride = axis() == 2 ? 1 : axis() == 1 ? box_.columns : box_.rows * box_.columns;
    for (int k = 0; k < 4; ++k) {
      const int node = known[first + lesser(k, nodes - 1)];
      std::int64_t above = std::int64_t{2} << Stencil::weight_bits;
      std::int64_t below = 1;
      for (int other = 0; other < nodes; ++other) {
        if (other == k) continue;
        above *= points[j] - known[first + other];
        below *= node - known[first + other];
      }
      stencil.offsets[k] = (node - points[j]) * stride;
      stencil.weights[k] = k < nodes ? static_cast<int>((above / below + 1) >> 1) : 0;
    }
  }

  int index = -1;
  int start = 0;  ///< Of its residuals, which lie pass after pass.
  Indices planes{};
  Indices rows{};
  Indices columns{};

 private:
  [[nodiscard]] QCOMM_INLINE int extent(int axis) const {
    return axis == 0 ? box_.planes : axis == 1 ? box_.rows : box_.columns;
  }

  [[nodiscard]] QCOMM_INLINE int axis_at(int turn) const {
    return plan_.order == 0 ? turn : plan_.order == 1 ? 2 - turn : (2 * turn) % 3;
  }

  [[nodiscard]] QCOMM_INLINE Indices own() const {
    return axis() == 0 ? planes : axis() == 1 ? rows : columns;
  }

  /// The multiples of `distance`, and the last index unless that is still unknown.
  [[nodiscard]] QCOMM_INLINE Indices spaced(int axis, int distance) const {
    const int last = extent(axis) - 1;
    return {0, distance, distance > top_ ? 1 : divide_up(last, distance) + 1, last};
  }

  [[nodiscard]] QCOMM_INLINE Indices indices(int of) const {
    const int last = extent(of) - 1;
    if (of == axis())
      return {distance_, 2 * distance_,
              distance_ == top_ ? 1 : (last + distance_ - 1) / (2 * distance_), last};
    const bool is_done = (turn_ > 0 && axis_at(0) == of) || (turn_ > 1 && axis_at(1) == of);
    return spaced(of, is_done ? distance_ : 2 * distance_);
  }

  Box box_;
  InterpolationPlan plan_;
  int top_;       // The distance of the first passes, which find the corners.
  int distance_;  // From a point to its neighbours.
  int turn_ = -1;
  int total_ = 0;
};

template <class Team>
QCOMM_INLINE void make_stencils(const Team& team, const AxisPass& pass, Stencils& stencils) {
  team.tasks(8,
             [&](int i) QCOMM_LAMBDA { pass.make_stencil(i % 4, i >= 4, stencils[i / 4][i % 4]); });
}

/// Calls `f(place in the box, place among the residuals, prediction)` for each point of a pass.
template <class Team, class Word, class F>
QCOMM_INLINE void each_in_pass(const Team& team, const AxisPass& given,
                               const Array<Stencil, 4>& stencils, const Word* levels, const F& f) {
  team.vectorized([team, pass = given, &stencils, levels, f]() QCOMM_LAMBDA {
    const Indices columns = pass.columns;
    const SmallDivisor by_rows{pass.rows.count};
    // Only the last column may be out of step.
    const int regular =
        columns.count - int{columns.first + (columns.count - 1) * columns.step > columns.last};
    static_cast<void>(
        team.sum_rows(pass.planes.count * pass.rows.count, [&](int r, auto share) QCOMM_LAMBDA {
          const int plane = by_rows.divide(r);
          const int row = r - plane * pass.rows.count;
          for (int first = 0, end = 0; first < columns.count; first = end) {
            end = greater(pass.axis() != 2 ? regular
                          : first == 0     ? 1
                                           : columns.count - 2,
                          first + 1);
            const Stencil stencil = stencils[pass.stencil_of(plane, row, first)];
            const int start = pass.row_start(plane, row) + columns[first];
            const int residuals = pass.start + r * columns.count + first;
            const auto with_step = [&](int step) QCOMM_LAMBDA {
              share.each(end - first, [&](int k) QCOMM_LAMBDA {
                f(start + k * step, residuals + k, stencil.predict(levels + start + k * step));
              });
            };
            if constexpr (!Team::is_device) {  // Constant steps let a CPU use vectors.
              if (columns.step <= 2) {
                columns.step == 1 ? with_step(1) : with_step(2);
                continue;
              }
            }
            with_step(columns.step);
          }
          return 0;
        }));
  });
}

/// The nearest multiple of a step, as their number.
template <class Word>
QCOMM_INLINE Word steps_in(Word difference, double inverse) {
  constexpr double rounder = 0x1.8p52;
  const double steps =
      static_cast<double>(static_cast<std::make_signed_t<Word>>(difference)) * inverse;
  return static_cast<Word>(bit_copy<std::uint64_t>(steps + rounder) -
                           bit_copy<std::uint64_t>(double{rounder}));
}

/// Codes a plan and the residuals of its passes, in either direction.
template <class Coder, class Word>
QCOMM_INLINE void code_passes(ContextCoder<Coder, Word>& contexts, const Box& box,
                              InterpolationPlan& plan, Word* residuals) {
  auto& coder = contexts.coder.even;
  plan.order = lesser(static_cast<int>(coder.bits(2, static_cast<std::uint32_t>(plan.order))), 2);
  AxisPass pass{box, plan};
  for (ResidualArray<Word> array{residuals, 1, 1, 1};;) {
    contexts.code(array);
    if (!pass.advance()) return;
    plan.cubic |= coder.bits(1, plan.cubic >> pass.index) << pass.index;
    array = {residuals + pass.start, pass.planes.count, pass.rows.count, pass.columns.count};
  }
}

/// From the residuals of all passes to the box's levels.
template <class Team, class Word>
QCOMM_INLINE void interpolate(const Team& team, const Box& box, const InterpolationPlan& plan,
                              Stencils& stencils, const Word* residuals, Word* levels) {
  AxisPass pass{box, plan};
  alone(team, [&]() QCOMM_LAMBDA {
    levels[0] = unfold_sign(residuals[0]) * static_cast<Word>(pass.step());
  });
  while (pass.advance()) {
    make_stencils(team, pass, stencils);
    const auto step = static_cast<Word>(pass.step());
    each_in_pass(team, pass, stencils[static_cast<int>(plan.cubic >> pass.index & 1)], levels,
                 [=](int at, int i, Word predicted)
                     QCOMM_LAMBDA { levels[at] = predicted + unfold_sign(residuals[i]) * step; });
  }
}

}  // namespace qcomm::detail
