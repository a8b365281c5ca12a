#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/kernels/workbench.hpp>
#include <span>
#include <type_traits>

namespace qcomm::detail {

/// An orthonormal Walsh-Hadamard transform of each block, after random signs; or its inverse. What
/// is left after the whole blocks is cut into falling powers of two, so nothing is padded.
template <class T>
struct RotateBlocks {
  static constexpr const char* label = "qcomm::rotate";

  T* values;
  std::size_t count;
  int block;
  int teams;
  T* scratch;  ///< Two blocks for each team.
  const T* signs;
  bool inverse;
  RoundedProduct<T> product{};

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const auto size = static_cast<std::size_t>(block);
    const std::size_t blocks = divide_up(count, size);
    const auto start = [&](int own) QCOMM_LAMBDA {
      const auto all = static_cast<std::size_t>(teams);
      return lesser(part_begin(blocks, all, static_cast<std::size_t>(own)) * size, count);
    };
    const std::size_t end = start(index + 1);
    int n = block;
    for (std::size_t first = start(index); first < end; first += static_cast<std::size_t>(n)) {
      while (static_cast<std::size_t>(n) > end - first) n /= 2;
      rotate(team, values + first, n, scratch + 2 * size * static_cast<std::size_t>(index));
    }
  }

 private:
  static constexpr int run_bits = 4;
  static constexpr int run = 1 << run_bits;

  /// A CPU first transforms each run of 16, so that later passes move whole vectors and shuffle
  /// nothing. The sums and their order are the same either way. Scaling first keeps them in range.
  template <class Team>
  QCOMM_INLINE void rotate(const Team& team, T* x, int n, T* from) const {
    const int bits = bit_width(static_cast<std::uint64_t>(n)) - 1;
    const T scale = Float<T>::power_of_two(-(bits / 2)) *
                    (bits % 2 == 0 ? T{1} : static_cast<T>(0.70710678118654752));
    T* to = from + block;
    if (inverse) {
      team.each(n, [&](int i) QCOMM_LAMBDA { from[i] = product(x[i], scale); });
    } else {
      team.each(n, [&](int i) QCOMM_LAMBDA { from[i] = product(flipped(x[i], i), scale); });
    }
    if (std::is_same_v<Team, HostTeam> && n >= run) {
      pass_within_fours(team, from, to, n);
      pass_within_runs(team, to, from, n);
      from = passes<run>(team, from, to, n, bits - run_bits);
    } else {
      from = passes<1>(team, from, to, n, bits);
    }
    if (inverse) {
      team.each(
          n, [&](int i) QCOMM_LAMBDA { x[i] = Float<T>::canonical(flipped(from[i], i) + T{0}); });
    } else {
      team.each(n, [&](int i) QCOMM_LAMBDA { x[i] = Float<T>::canonical(from[i]); });
    }
  }

  [[nodiscard]] QCOMM_INLINE T flipped(T x, int i) const { return x * signs[i]; }

  /// Each pass transforms the lowest bits of a row's index and makes them the highest, so all
  /// passes have one shape. Returns the array that holds the result.
  template <int Width, class Team>
  static QCOMM_INLINE T* passes(const Team& team, T* from, T* to, int n, int bits) {
    for (int left = bits; left > 0; left -= 2) {
      left == 1 ? pass_of_two<Width>(team, from, to, n / 2)
                : pass_of_four<Width>(team, from, to, n / 4);
      T* const done = to;
      to = from;
      from = done;
    }
    return from;
  }

  /// Transforms four neighbouring rows of `Width` into rows that are `stride` apart.
  template <int Width>
  static QCOMM_INLINE void four_rows(const T* from, T* to, int stride) {
    QCOMM_INDEPENDENT
    for (int i = 0; i < Width; ++i) {
      const T a = from[i] + from[i + Width];
      const T b = from[i] - from[i + Width];
      const T c = from[i + 2 * Width] + from[i + 3 * Width];
      const T d = from[i + 2 * Width] - from[i + 3 * Width];
      to[i] = a + c;
      to[i + stride] = b + d;
      to[i + 2 * stride] = a - c;
      to[i + 3 * stride] = b - d;
    }
  }

  /// All four results have one form, so they share a vector. Products with a sign are exact.
  template <class Team>
  QCOMM_INLINE void pass_within_fours(const Team& team, const T* from, T* to, int n) const {
    const T plus = product(1, 1);  // Unknown to the compiler, which would undo the one form.
    const Array<T, 4> odd{{plus, -plus, plus, -plus}};
    const Array<T, 4> high{{plus, plus, -plus, -plus}};
    team.each(n / 4, [&](int i) QCOMM_LAMBDA {
      const T* const x = from + std::ptrdiff_t{4} * i;
      T* const y = to + std::ptrdiff_t{4} * i;
      const Array<T, 4> v{{x[0], x[1], x[2], x[3]}};
      const auto result = [&](int k) QCOMM_LAMBDA {
        y[k] = (v[0] + odd[k] * v[1]) + high[k] * (v[2] + odd[k] * v[3]);
      };
      result(0);
      result(1);
      result(2);
      result(3);
    });
  }

  template <class Team>
  static QCOMM_INLINE void pass_within_runs(const Team& team, const T* from, T* to, int n) {
    team.tasks(n / run, [&](int i) QCOMM_LAMBDA {
      four_rows<4>(from + std::ptrdiff_t{run} * i, to + std::ptrdiff_t{run} * i, 4);
    });
  }

  template <int Width, class Team>
  static QCOMM_INLINE void pass_of_two(const Team& team, const T* from, T* to, int half) {
    team.tasks(half / Width, [&](int r) QCOMM_LAMBDA {
      const T* const pair = from + std::ptrdiff_t{2} * Width * r;
      T* const sums = to + std::ptrdiff_t{Width} * r;
      QCOMM_INDEPENDENT
      for (int i = 0; i < Width; ++i) {
        const T a = pair[i];
        const T b = pair[i + Width];
        sums[i] = a + b;
        sums[i + half] = a - b;
      }
    });
  }

  template <int Width, class Team>
  static QCOMM_INLINE void pass_of_four(const Team& team, const T* from, T* to, int quarter) {
    team.tasks(quarter / Width, [&](int i) QCOMM_LAMBDA {
      four_rows<Width>(from + std::ptrdiff_t{4} * Width * i, to + std::ptrdiff_t{Width} * i,
                       quarter);
    });
  }
};

template <class T>
struct DrawSigns {
  static constexpr const char* label = "qcomm::signs";
  static constexpr bool is_scalar = true;

  T* signs;
  int count;
  Random random;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int /*index*/) const {
    team.each(count, [&](int i) QCOMM_LAMBDA {
      signs[i] = random.bits(static_cast<std::uint64_t>(i)) % 2 == 0 ? 1 : -1;
    });
  }
};

/// One call's rotation. All its blocks share their signs.
template <class T, class Space>
class Rotation {
 public:
  Rotation(Workbench<Space>& bench, std::size_t block, Random random)
      : space_{&bench.space()},
        block_{block},
        teams_{lesser(bench.teams(), greater<std::size_t>((std::size_t{1} << 22) / block, 1))},
        signs_{bench.template take<T>(block)},
        scratch_{bench.template take<T>(2 * block * teams_)} {
    launch_teams(*space_, DrawSigns<T>{signs_, static_cast<int>(block), random}, 1);
  }

  void apply(std::span<T> values, bool inverse) const {
    if (values.empty()) return;
    const auto teams = static_cast<int>(
        lesser(teams_, divide_up(values.size(), greater<std::size_t>(block_, 4096))));
    launch_teams(*space_,
                 RotateBlocks<T>{values.data(), values.size(), static_cast<int>(block_), teams,
                                 scratch_, signs_, inverse},
                 teams);
  }

 private:
  const Space* space_;
  std::size_t block_;
  std::size_t teams_;
  T* signs_;
  T* scratch_;
};

}  // namespace qcomm::detail
