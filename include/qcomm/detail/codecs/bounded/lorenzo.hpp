#pragma once

#include <cstdint>
#include <qcomm/detail/exec/team.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <type_traits>

namespace qcomm::detail {

/// Small magnitudes of either sign become small numbers: 0, -1, 1, -2 give 0, 1, 2, 3.
template <class Word>
QCOMM_INLINE Word fold_sign(Word x) {
  return x << 1 ^ static_cast<Word>(static_cast<std::make_signed_t<Word>>(x) >> (8 * sizeof x - 1));
}

template <class Word>
QCOMM_INLINE Word unfold_sign(Word x) {
  return x >> 1 ^ (Word{0} - (x & 1));
}

/// Lorenzo prediction as differences along any subset of a box's axes. The box is read as one
/// sequence, so the first of a row follows the last of the row before: there are no edge cases, and
/// undoing it is a prefix sum for each axis.
struct Lorenzo {
  static constexpr int choices = 8;
  static constexpr int samples = 48;

  int size;
  int row;       ///< The stride of the second axis.
  int plane;     ///< And of the third.
  int axes = 0;  ///< A bit for each that is used, fastest first.

  QCOMM_INLINE explicit Lorenzo(const Box& box)
      : size{box.size()}, row{box.columns}, plane{box.rows * box.columns} {}

  /// Tries every subset on a sample. `costs` has room for `choices * samples`.
  template <class Team, class Word>
  QCOMM_INLINE int best_axes(const Team& team, const Word* levels, int* costs) const {
    constexpr int run = 16;
    const int y = row > 1 && row < plane ? row : 0;  // 0 for an axis that adds nothing.
    const int z = plane > 1 && plane < size ? plane : 0;
    const int first = 1 + y + z;
    const int count = lesser(int{samples}, (size - first) / run);
    if (count <= 0) return 1;
    const int gap = (size - first) / count;
    team.tasks(count, [&](int sample) QCOMM_LAMBDA {
      // The offset within each gap keeps the samples from lining up in one column.
      const Word* const q = levels + first + sample * gap + sample * 37 % (gap - run + 1);
      std::uint32_t none = 0, dx = 0, dy = 0, dxy = 0, dz = 0, dxz = 0, dyz = 0, dxyz = 0;
      for (int i = 0; i < run; ++i) {
        const Word along_x = q[i] - q[i - 1];
        const Word along_y = q[i] - q[i - y];
        const Word along_xy = along_x - (q[i - y] - q[i - y - 1]);
        const Word behind_x = q[i - z] - q[i - z - 1];
        none += weight(q[i]);
        dx += weight(along_x);
        dy += weight(along_y);
        dxy += weight(along_xy);
        dz += weight<Word>(q[i] - q[i - z]);
        dxz += weight<Word>(along_x - behind_x);
        dyz += weight<Word>(along_y - (q[i - z] - q[i - z - y]));
        dxyz += weight<Word>(along_xy - behind_x + (q[i - z - y] - q[i - z - y - 1]));
      }
      const Array<std::uint32_t, choices> sums{{none, dx, dy, dxy, dz, dxz, dyz, dxyz}};
      for (int c = 0; c < choices; ++c) costs[c * samples + sample] = logarithm(sums[c]);
    });
    team.tasks(choices, [&](int choice) QCOMM_LAMBDA {
      int* const own = costs + std::ptrdiff_t{choice} * samples;
      int total = 0;
      for (int sample = 0; sample < count; ++sample) total += own[sample];
      own[0] = total;
    });
    const int unusable = (y == 0 ? 2 : 0) | (z == 0 ? 4 : 0);
    int least = costs[0];
    int best = 0;
    for (int choice = 1; choice < choices; ++choice) {
      const int cost = costs[std::ptrdiff_t{choice} * samples];
      // Differences win a tie with none: levels beyond the cap are best predicted somehow.
      if ((choice & unusable) == 0 && cost < least + (choice == 1 ? 1 : 0)) {
        best = choice;
        least = cost;
      }
    }
    return best;
  }

  /// Returns the residuals, with signs folded, in one of the two arrays. Both are overwritten.
  template <class Team, class Word>
  QCOMM_INLINE Word* forward(const Team& team, Word* from, Word* to, Word base) const {
    for (int axis = 0; axis < 3; ++axis) {
      if ((axes >> axis & 1) == 0) continue;
      Word* const result = team.differences(from, to, size, stride(axis), base);
      if (result != from) to = from;
      from = result;
      base = 0;
    }
    update(team, from, size, [](Word x) QCOMM_LAMBDA { return fold_sign(x); });
    return from;
  }

  /// From residuals with signs folded to levels, in place.
  template <class Team, class Word>
  QCOMM_INLINE void backward(const Team& team, Word* a, Word base) const {
    update(team, a, size, [](Word x) QCOMM_LAMBDA { return unfold_sign(x); });
    for (int axis = 2; axis >= 0; --axis) {
      if ((axes >> axis & 1) == 0) continue;
      if ((axes & ((1 << axis) - 1)) == 0) {
        update(team, a, stride(axis), [base](Word x) QCOMM_LAMBDA { return x + base; });
      }
      team.accumulate(a, size, stride(axis));
    }
  }

 private:
  [[nodiscard]] QCOMM_INLINE int stride(int axis) const {
    if (axis == 0) return 1;
    return axis == 1 ? row : plane;
  }

  /// A residual's size, capped so that a run of them cannot overflow.
  template <class Word>
  static QCOMM_INLINE std::uint32_t weight(Word residual) {
    return static_cast<std::uint32_t>(lesser(fold_sign(residual), Word{1} << 26));
  }

  /// About 16 log2 of a run's sum, which is what its residuals cost.
  static QCOMM_INLINE int logarithm(std::uint32_t sum) {
    return bit_copy<std::int32_t>(static_cast<float>(static_cast<std::int32_t>(sum + 2))) >> 19;
  }
};

}  // namespace qcomm::detail
