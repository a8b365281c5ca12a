#pragma once

#include <cstddef>
#include <qcomm/detail/exec/host_team.hpp>
#include <qcomm/detail/exec/tile.hpp>

// The Walsh-Hadamard transform of 2^bits values, without scaling. For each bit of the index, from
// the lowest up, a pair that differs in that bit becomes its sum and its difference. Both forms
// make these same additions, so they give the same bits.

namespace qcomm::detail {

/// The CPU form goes back and forth between two arrays.
template <class T>
class HostButterflies {
 public:
  /// Returns the array that holds the result. `one` is 1, unknown to the compiler. Each run of 16
  /// is transformed first, so that later passes move whole vectors and shuffle nothing.
  static QCOMM_INLINE T* transform(T* from, T* to, int bits, T one) {
    const int n = 1 << bits;
    if (n < run) return passes<1>(from, to, n, bits);
    pass_within_fours(from, to, n, one);
    pass_within_runs(to, from, n);
    return passes<run>(from, to, n, bits - run_bits);
  }

 private:
  static constexpr int run_bits = 4;
  static constexpr int run = 1 << run_bits;

  /// Each pass transforms the lowest bits of a row's index and makes them the highest, so all
  /// passes have one shape. Returns the array that holds the result.
  template <int Width>
  static QCOMM_INLINE T* passes(T* from, T* to, int n, int bits) {
    for (int left = bits; left > 0; left -= 2) {
      left == 1 ? pass_of_two<Width>(from, to, n / 2) : pass_of_four<Width>(from, to, n / 4);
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
  /// A compiler that knew `plus` would undo that.
  static QCOMM_INLINE void pass_within_fours(const T* from, T* to, int n, T plus) {
    const Array<T, 4> odd{{plus, -plus, plus, -plus}};
    const Array<T, 4> high{{plus, plus, -plus, -plus}};
    HostTeam::each(n / 4, [&](int i) QCOMM_LAMBDA {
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

  static QCOMM_INLINE void pass_within_runs(const T* from, T* to, int n) {
    HostTeam::tasks(n / run, [&](int i) QCOMM_LAMBDA {
      four_rows<4>(from + std::ptrdiff_t{run} * i, to + std::ptrdiff_t{run} * i, 4);
    });
  }

  template <int Width>
  static QCOMM_INLINE void pass_of_two(const T* from, T* to, int half) {
    HostTeam::tasks(half / Width, [&](int r) QCOMM_LAMBDA {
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

  template <int Width>
  static QCOMM_INLINE void pass_of_four(const T* from, T* to, int quarter) {
    HostTeam::tasks(quarter / Width, [&](int i) QCOMM_LAMBDA {
      four_rows<Width>(from + std::ptrdiff_t{4} * Width * i, to + std::ptrdiff_t{Width} * i,
                       quarter);
    });
  }
};

/// The GPU form works in place, on many blocks at once. A thread takes up to 16 values through as
/// many bits in its registers.
template <class T>
class DeviceButterflies {
 public:
  /// Where value `i` lies in the array. The gaps spread the threads over the banks of fast memory.
  static QCOMM_INLINE constexpr int place(int i) { return i + (i >> 5); }

  /// Transforms each 2^bits of `count` values.
  template <class Team>
  static QCOMM_INLINE void transform(const Team& team, T* a, int count, int bits) {
    int done = 0;
    for (; bits - done >= 4; done += 4) pass<4>(team, a, count, done);
    if (bits - done >= 2) pass<2>(team, a, count, done);
    if (bits % 2 != 0) pass<1>(team, a, count, bits - 1);
  }

 private:
  template <int Bits, class Team>
  static QCOMM_INLINE void pass(const Team& team, T* a, int count, int lowest) {
    constexpr int n = 1 << Bits;
    team.tasks(count >> Bits, [&](int t) QCOMM_LAMBDA {
      const int first = t >> lowest << (lowest + Bits) | (t & ((1 << lowest) - 1));
      Array<T, n> v;
      for (int k = 0; k < n; ++k) v[k] = a[place(first + (k << lowest))];
      for (int bit = 0; bit < Bits; ++bit) {
        for (int k = 0; k < n; ++k) {
          if ((k >> bit & 1) != 0) continue;
          const T other = v[k | 1 << bit];
          v[k | 1 << bit] = v[k] - other;
          v[k] += other;
        }
      }
      for (int k = 0; k < n; ++k) a[place(first + (k << lowest))] = v[k];
    });
  }
};

}  // namespace qcomm::detail
