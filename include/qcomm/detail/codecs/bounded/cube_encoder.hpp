#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/grids.hpp>
#include <qcomm/detail/codecs/bounded/interpolator.hpp>

namespace qcomm::detail {

/// A tile with a step of its own begins with this byte, and then has the step's 16-bit code.
inline constexpr int has_own_step = 0x08;
inline constexpr std::size_t own_step_bytes = 3;

struct CubeRules {
  /// An earlier round trip's step may have a code that differs by so much from this one's.
  int earlier_steps = 0;
  bool limits_squares = false;  ///< Interpolation must not raise the sum of squared errors.
  double rounding = 0;          ///< The most that rounding to a 16-bit float will add to an error.
};

/// Rounds the step down, so that the next round trip, whose range differs a little, has few to try.
template <class T>
void take_coded_step(Quantizer<T>& quantizer) {
  if (quantizer.grid.step == 0) return;
  quantizer.grid.step = step_of_code(code_of_step(quantizer.grid.step));
  quantizer.inverse = 1 / quantizer.grid.step;
}

/// Encodes one tile with the predictor that suits it, into the scratch's `encoded`. Its steps are
/// real calls on a GPU too: inlined, they take many minutes to compile, and the range coder sets
/// the pace anyway.
template <class Team, class T>
class CubeEncoder {
  using Word = Level<T>;

 public:
  QCOMM_INLINE CubeEncoder(const Team& team, const BoxMemory<T>& memory, const Box& box,
                           const T* values, const Quantizer<T>& quantizer, ResidualCoding coding,
                           CubeRules rules)
      : team_{team},
        memory_{memory},
        box_{box.by_itself()},
        values_{memory.scratch->dense.at},
        quantizer_{quantizer},
        coding_{coding},
        rules_{rules} {
    team.vectorized([=, to = memory.scratch->dense.at]() QCOMM_LAMBDA {
      team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA { to[i] = values[at]; });
    });
  }

  /// Returns the size. The tile's `bound` may be tighter than the quantizer's.
  QCOMM_INLINE int write(double bound) {
    const double usual = quantizer_.grid.step;
    if (bound < quantizer_.bound) tighten(bound);
    Choice choice{};
    if ((may_interpolate() || rules_.earlier_steps != 0) &&
        quantizer_.grid.step > least_interpolated_step)
      choice = choose();
    const int size = encode(choice);
    if (quantizer_.grid.step == usual) return size;
    team_.copy(other(), out(), size);
    team_.copy(out() + own_step_bytes, other(), size);
    alone(team_, [&]() QCOMM_LAMBDA {
      out()[0] = std::byte{has_own_step};
      write_as(out() + 1, static_cast<std::uint16_t>(code_of_step(quantizer_.grid.step)));
    });
    return size + int{own_step_bytes};
  }

 private:
  static constexpr double least_interpolated_step = least_step * fine_levels;

  /// The residuals of an interpolation lie ready in the scratch.
  struct Choice {
    bool interpolates = false;
    InterpolationPlan plan{};
    int most_head = INT32_MAX;  ///< If its exceptions take more bytes, Lorenzo is tried too.
    bool keeps = false;         ///< It was taken because it changes no value.
  };

  [[nodiscard]] QCOMM_INLINE std::byte* out() const { return memory_.scratch->encoded.at; }
  /// Room for a second tile.
  [[nodiscard]] QCOMM_INLINE std::byte* other() const {
    return reinterpret_cast<std::byte*>(memory_.scratch->decoded.at);
  }

  [[nodiscard]] QCOMM_INLINE bool may_interpolate() const {
    return coding_ == ResidualCoding::contexts;
  }

  QCOMM_INLINE void set_step(double step) {
    quantizer_.grid.step = step;
    quantizer_.inverse = step == 0 ? 0 : 1 / step;
  }

  QCOMM_INLINE void tighten(double bound) {
    const double step = step_of_code(code_of_step(bound * step_per_bound));
    quantizer_.bound = greater(bound, bit_copy<double>(std::uint64_t{1}));
    set_step(step < least_step ? 0 : lesser(step, quantizer_.grid.step));
  }

  QCOMM_INLINE Choice choose() {
    const Quantizer<T> given = quantizer_;
    Choice choice{};
    for (int k = 0; k <= 2 * rules_.earlier_steps; ++k) {
      const int code = code_of_step(given.grid.step) + (k % 2 == 0 ? k / 2 : -(k + 1) / 2);
      if (k != 0) set_step(step_of_code(lesser(greater(code, 0), code_of_step(greatest_step))));
      if (quantizer_.grid.step > least_interpolated_step && keeps_values(choice)) return choice;
    }
    quantizer_ = given;
    return may_interpolate() ? compare_predictors() : Choice{};
  }

  /// Fills the levels with no check of their errors, and returns how many are beyond the grid.
  QCOMM_OUTLINE int quantize(const Quantizer<T>& grid) const {  // NOLINT(modernize-use-nodiscard)
    return team_.vectorized([team = team_, grid, values = values_, levels = memory_.levels,
                             size = box_.size()]() QCOMM_LAMBDA {
      team.each(size, [&](int i) QCOMM_LAMBDA { levels[i] = grid.unchecked_level(values[i]); });
      return team.sum(size, [&](int i) QCOMM_LAMBDA { return int{levels[i] == off_grid<T>}; });
    });
  }

  /// Whether a predictor restores the values as they are, as it does if they come from a round trip
  /// with the present step.
  QCOMM_OUTLINE bool keeps_values(Choice& choice) const {
    const auto lies_on = [&](const Quantizer<T>& grid, int count) QCOMM_LAMBDA {
      return team_.sum(count, [&](int s) QCOMM_LAMBDA {
        return grid.changes(values_[s * box_.size() / count]);
      }) == 0;
    };
    constexpr int samples = 16;
    const Quantizer<T> fine = fine_quantizer(quantizer_);
    if (!lies_on(fine, samples)) return false;
    const auto changes = [grid = quantizer_](int /*i*/, T x)
                             QCOMM_LAMBDA { return grid.changes(x); };
    if (lies_on(quantizer_, samples) && team_.sum_over(box_, values_, changes) == 0) return true;
    const Interpolator<Team, T> interpolator{team_, memory_, box_};
    if (!may_interpolate() || !interpolator.may_keep(fine.unchecked_level(values_[0])))
      return false;
    for (int order = 0; order < InterpolationPlan::orders; ++order) {
      quantize(fine);
      choice = Choice{.interpolates = true, .plan = {order}, .keeps = true};
      if (!interpolator.run(choice.plan, true)) continue;
      // That allows for a last place or two, which a limit on the squared errors may not.
      if (!rules_.limits_squares || count_changes() == 0) return true;
    }
    choice = {};
    return false;
  }

  /// The estimates are worst for tiles of few bits, so there both are tried if they are close.
  [[nodiscard]] QCOMM_OUTLINE Choice compare_predictors() const {
    const int exceptions = quantize(quantizer_);
    int head = 0;
    const int lorenzo = estimate(predict(exceptions != 0, head));
    if (quantize(fine_quantizer(quantizer_)) > exceptions) return {};
    const Interpolator<Team, T> interpolator{team_, memory_, box_};
    InterpolationPlan plan{interpolator.best_order()};
    interpolator.run(plan, false);
    const int interpolation = estimate(memory_.scratch->spare.at);
    const bool has_few_bits = lorenzo < 16 * box_.size();
    const int saved = lorenzo - lorenzo / (has_few_bits ? 5 : 32) - interpolation;
    return {has_few_bits ? interpolation <= lorenzo : saved > 0, plan, head + saved / 128};
  }

  /// About 16 times the bits of the residuals, if each 16 have a geometric distribution.
  [[nodiscard]] QCOMM_OUTLINE int estimate(const Word* residuals) const {
    return team_.vectorized([team = team_, residuals, runs = box_.size() / 16]() QCOMM_LAMBDA {
      return team.sum(runs, [&](int run) QCOMM_LAMBDA {
        std::int32_t sum = 6;
        QCOMM_ROLLED
        for (int i = 0; i < 16; ++i) {
          // Few processors can compare vectors of 64 bits.
          const std::uint64_t residual = residuals[16 * run + i];
          const std::uint32_t beyond = lesser(static_cast<std::uint32_t>(residual >> 32), 1U) << 26;
          sum += static_cast<std::int32_t>(
              lesser(static_cast<std::uint32_t>(residual) | beyond, 1U << 26));
        }
        return (bit_copy<std::int32_t>(static_cast<float>(sum)) - bit_copy<std::int32_t>(6.0F)) >>
               15;
      });
    });
  }

  QCOMM_OUTLINE Word* predict(bool any_exception, int& head) const {
    return predict_box(team_, memory_, values_, box_, any_exception, head);
  }

  [[nodiscard]] QCOMM_OUTLINE int write_lorenzo() const {
    int head = 0;
    Word* const residuals =
        predict(quantize_box(team_, quantizer_, values_, box_, memory_.levels) != 0, head);
    return finish_box(team_, memory_, values_, box_, residuals, head, {coding_, true},
                      [&](T x) QCOMM_LAMBDA { return quantizer_.restored(x); });
  }

  QCOMM_INLINE int encode(const Choice& choice) {
    int head = 0;
    const bool interpolates =
        choice.interpolates && (choice.keeps || !rules_.limits_squares || excess_of_squares() <= 0);
    const int interpolated = interpolates ? write_interpolated(choice.plan, head) : 0;
    if (interpolated != 0 && head <= choice.most_head) return interpolated;
    if (choice.keeps) tighten(0);  // Lorenzo would change the values at that step.
    team_.copy(other(), out(), interpolated);
    const int size = write_lorenzo();
    if (interpolated == 0 || size <= interpolated) return size;
    team_.copy(out(), other(), interpolated);
    return interpolated;
  }

  /// Returns the size, or 0 if the tile is no good. `head` gets that of all but the residuals.
  [[nodiscard]] QCOMM_OUTLINE int write_interpolated(const InterpolationPlan& plan,
                                                     int& head) const {
    const bool any_exception = mark_failures() != 0;
    const ExceptionWriter<T> exceptions{*memory_.masks, values_, box_};
    const int listed = any_exception ? exceptions.write(team_, memory_.levels, out() + 5) : 0;
    head = any_exception ? 5 + listed : 1;
    const int room = box_.size() * int{sizeof(T)} - head;
    const int size = team_.once([&]() QCOMM_LAMBDA {
      out()[0] = static_cast<std::byte>(is_interpolated | (any_exception ? has_exceptions : 0));
      if (any_exception) write_as(out() + 1, static_cast<std::uint32_t>(listed));
      return write_passes(box_, plan, memory_.scratch->spare.at,
                          memory_.residuals.entropy->contexts, out() + head, room);
    });
    return size > room ? 0 : head + size;
  }

  /// Checks the very values that the decoder will compute. Those that fail become exceptions, and
  /// it returns their number.
  [[nodiscard]] QCOMM_INLINE int mark_failures() const {
    return team_.vectorized([team = team_, box = box_, values = values_, levels = memory_.levels,
                             fine = fine_quantizer(quantizer_)]() QCOMM_LAMBDA {
      return team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
        const int keeps_zero = int{Float<T>::magnitude(x) != 0} | int{levels[i] == 0};
        const int passes = fine.may_become(x, fine.grid.even_value(levels[i])) & keeps_zero &
                           (fine.is_fill(x) ^ 1) & int{levels[i] != off_grid<T>};
        levels[i] = passes != 0 ? levels[i] : off_grid<T>;
        return passes ^ 1;
      });
    });
  }

  /// How many values the interpolation changes. Exceptions are stored as they are.
  [[nodiscard]] QCOMM_INLINE int count_changes() const {
    const Quantizer<T> fine = fine_quantizer(quantizer_);
    return team_.sum_over(box_, values_, [&](int i, T x) QCOMM_LAMBDA {
      const T decoded = fine.grid.even_value(memory_.levels[i]);
      return fine.may_become(x, decoded) & int{x != 0 && decoded != x} & (fine.is_fill(x) ^ 1);
    });
  }

  /// By how much the interpolation's squared errors pass those of the grid, rounded up.
  [[nodiscard]] QCOMM_OUTLINE int excess_of_squares() const {
    const Quantizer<T> fine = fine_quantizer(quantizer_);
    return team_.sum_over(box_, values_, [&](int i, T x) QCOMM_LAMBDA {
      const auto square = [&](T decoded) QCOMM_LAMBDA {
        if (fine.may_become(x, decoded) == 0) return 0;
        const double share = (static_cast<double>(x) - static_cast<double>(decoded)) / fine.bound;
        return static_cast<int>(share * share * 0x1p14);
      };
      return square(fine.grid.even_value(memory_.levels[i])) + 1 - square(quantizer_.restored(x));
    });
  }

  Team team_;
  BoxMemory<T> memory_;
  Box box_;
  const T* values_;
  Quantizer<T> quantizer_;
  ResidualCoding coding_;
  CubeRules rules_;
};

}  // namespace qcomm::detail
