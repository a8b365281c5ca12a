#pragma once

#include <qcomm/detail/exec/tile.hpp>

// The Walsh-Hadamard transform of one tile, without scaling. All forms take the bits of a value's
// position in the order 5, 6, 3, 4, 0, 1, 2, and the inverse in the order 2, 0, 1, 3, 4, 5, 6. So
// they make the same additions.
//
// The result has 16 rows of 8 columns, in which bits 0 and 1 of the position have changed places
// with bits 3 and 4. A row is then a CPU's vector, and a column is what one GPU thread holds.

namespace qcomm::detail {

inline constexpr int tile_rows = 16;
inline constexpr int tile_columns = tile_size / tile_rows;

/// How many columns a thread holds. Its share has them row by row.
template <class Lanes>
inline constexpr int own_columns = Lanes::width / tile_rows;

/// Which of the tile's columns is this thread's c-th.
template <class Lanes>
QCOMM_INLINE int column_of(const Lanes& lanes, int c) {
  return Lanes::is_device ? lanes.quad(0) >> 1 | (lanes.quad(0) & 1) << 2 : c;
}

/// Replaces each two elements that lie `Stride` apart with their sum and their difference.
template <int Stride, class X, int N>
QCOMM_INLINE void butterflies(Array<X, N>& x) {
  for (int first = 0; first < N; first += 2 * Stride) {
    for (int i = first; i < first + Stride; ++i) {
      const X other = x[i + Stride];
      x[i + Stride] = x[i] - other;
      x[i] += other;
    }
  }
}

/// The same between two threads of a GPU, whose numbers differ in the bit `distance`.
template <class Lanes, class T>
QCOMM_INLINE void butterflies_between(const Lanes& lanes, Share<Lanes, T>& x, int distance) {
  const Share<Lanes, T> other = lanes.from_partner(x, distance);
  const T sign = (lanes.quad(0) & distance) == 0 ? 1 : -1;
  for (int i = 0; i < Lanes::width; ++i) x[i] = other[i] + sign * x[i];
}

/// Exchanges bits 0 and 1 of each position with bits 3 and 4.
template <class T>
QCOMM_INLINE void transpose_fours(Array<T, tile_size>& x) {
  for (int block = 0; block < 8; ++block) {
    T* const corner = x.at + 32 * (block / 2) + 4 * (block % 2);
    for (int row = 1; row < 4; ++row) {
      for (int column = 0; column < row; ++column) {
        const T below = corner[8 * row + column];
        corner[8 * row + column] = corner[8 * column + row];
        corner[8 * column + row] = below;
      }
    }
  }
}

/// Transforms a tile. The inverse gives 128 times the values.
template <bool Inverse, class Lanes, class T>
QCOMM_INLINE void rotate_tile([[maybe_unused]] const Lanes& lanes, Share<Lanes, T>& x) {
  if constexpr (Lanes::is_device) {
    if constexpr (Inverse) {
      butterflies_between(lanes, x, 1);
      butterflies<1>(x);
      butterflies<2>(x);
    } else {
      butterflies<4>(x);
      butterflies<8>(x);
    }
    butterflies_between(lanes, x, 2);
    butterflies_between(lanes, x, 4);
    butterflies<Inverse ? 4 : 1>(x);
    butterflies<Inverse ? 8 : 2>(x);
    if constexpr (!Inverse) butterflies_between(lanes, x, 1);
  } else {
    if constexpr (Inverse) {
      butterflies<4>(x);
    } else {
      butterflies<32>(x);
      butterflies<64>(x);
    }
    butterflies<8>(x);
    butterflies<16>(x);
    transpose_fours(x);
    butterflies<8>(x);
    butterflies<16>(x);
    butterflies<Inverse ? 32 : 4>(x);
    if constexpr (Inverse) butterflies<64>(x);
  }
}

}  // namespace qcomm::detail
