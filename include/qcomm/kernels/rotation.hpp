#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/kernels/workbench.hpp>
#include <span>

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
  /// Each pass transforms the lowest bits of the index and makes them the highest, so all passes
  /// have one shape, which vectorizes. Scaling first keeps the sums in range.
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
    for (int left = bits; left > 0; left -= 2) {
      left == 1 ? pass_of_two(team, from, to, n / 2) : pass_of_four(team, from, to, n / 4);
      T* const done = to;
      to = from;
      from = done;
    }
    if (inverse) {
      team.each(
          n, [&](int i) QCOMM_LAMBDA { x[i] = Float<T>::canonical(flipped(from[i], i) + T{0}); });
    } else {
      team.each(n, [&](int i) QCOMM_LAMBDA { x[i] = Float<T>::canonical(from[i]); });
    }
  }

  [[nodiscard]] QCOMM_INLINE T flipped(T x, int i) const { return x * signs[i]; }

  template <class Team>
  static QCOMM_INLINE void pass_of_two(const Team& team, const T* from, T* to, int half) {
    team.each(half, [&](int i) QCOMM_LAMBDA {
      const T* const pair = from + std::ptrdiff_t{2} * i;
      to[i] = pair[0] + pair[1];
      to[i + half] = pair[0] - pair[1];
    });
  }

  template <class Team>
  static QCOMM_INLINE void pass_of_four(const Team& team, const T* from, T* to, int quarter) {
    team.each(quarter, [&](int i) QCOMM_LAMBDA {
      const T* const four = from + std::ptrdiff_t{4} * i;
      const T a = four[0] + four[1];
      const T b = four[0] - four[1];
      const T c = four[2] + four[3];
      const T d = four[2] - four[3];
      to[i] = a + c;
      to[i + quarter] = b + d;
      to[i + 2 * quarter] = a - c;
      to[i + 3 * quarter] = b - d;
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
