#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/adaptive/tile_rotation.hpp>
#include <qcomm/detail/exec/vectors.hpp>
#include <utility>

// `rotate_tile` for floats, with the steps before and after it, in two widths of vector.

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

template <class T>
class TileRotation {
  using Tile = Array<T, tile_size>;

 public:
  /// Returns the bits of the largest magnitude.
  static QCOMM_VECTOR_INLINE std::int32_t rotate(const T* values, const Tile& signs, T* to) {
    alignas(64) Tile x;
    QCOMM_UNROLLED
    for (int first = 0; first < 4; ++first) {
      Four v = load_four(values, first, 4);
      QCOMM_UNROLLED
      for (int k = 0; k < 4; ++k) v[k] *= load(signs.at, first + 4 * k);
      store_four(x.at, first, 4, across(v));
    }
    Ints largest{};
    QCOMM_UNROLLED
    for (int first = 0; first < in_tile; first += 4) {
      const Four v = across_halves(across(transposed(across(load_four(x.at, first, 1)))));
      store_four(to, first, 1, v);
      largest = larger(largest, larger(larger(magnitudes(v[0]), magnitudes(v[1])),
                                       larger(magnitudes(v[2]), magnitudes(v[3]))));
    }
    return largest_of(largest);
  }

  static QCOMM_VECTOR_INLINE void rotate_back(Tile& x, T factor, const Tile& signs, T* values) {
    QCOMM_UNROLLED
    for (int first = 0; first < in_tile; first += 4) {
      store_four(x.at, first, 1,
                 across(transposed(across(across_halves(load_four(x.at, first, 1))))));
    }
    QCOMM_UNROLLED
    for (int first = 0; first < 4; ++first) {
      Four v = across(load_four(x.at, first, 4));
      QCOMM_UNROLLED
      for (int k = 0; k < 4; ++k) v[k] = v[k] * factor * load(signs.at, first + 4 * k);
      store_four(values, first, 4, v);
    }
  }

 private:
  using Four = Array<Floats, 4>;

  static QCOMM_VECTOR_INLINE Four load_four(const T* from, int first, int stride) {
    return {{load(from, first), load(from, first + stride), load(from, first + 2 * stride),
             load(from, first + 3 * stride)}};
  }

  static QCOMM_VECTOR_INLINE void store_four(T* to, int first, int stride, const Four& v) {
    QCOMM_UNROLLED
    for (int k = 0; k < 4; ++k) store(to, first + k * stride, v[k]);
  }

  static QCOMM_VECTOR_INLINE Four across(const Four& v) {
    const Four w{{v[0] + v[1], v[0] - v[1], v[2] + v[3], v[2] - v[3]}};
    return {{w[0] + w[2], w[1] + w[3], w[0] - w[2], w[1] - w[3]}};
  }

  static QCOMM_VECTOR_INLINE Four across_halves(const Four& v) {
    return {{butterfly_of_halves(v[0]), butterfly_of_halves(v[1]), butterfly_of_halves(v[2]),
             butterfly_of_halves(v[3])}};
  }

  /// Transposes the two squares that the halves of the vectors make.
  static QCOMM_VECTOR_INLINE Four transposed(const Four& v) {
    const Four w{{__builtin_shufflevector(v[0], v[1], 0, 1, 8, 9, 4, 5, 12, 13),
                  __builtin_shufflevector(v[0], v[1], 2, 3, 10, 11, 6, 7, 14, 15),
                  __builtin_shufflevector(v[2], v[3], 0, 1, 8, 9, 4, 5, 12, 13),
                  __builtin_shufflevector(v[2], v[3], 2, 3, 10, 11, 6, 7, 14, 15)}};
    return {{__builtin_shufflevector(w[0], w[2], 0, 2, 8, 10, 4, 6, 12, 14),
             __builtin_shufflevector(w[0], w[2], 1, 3, 9, 11, 5, 7, 13, 15),
             __builtin_shufflevector(w[1], w[3], 0, 2, 8, 10, 4, 6, 12, 14),
             __builtin_shufflevector(w[1], w[3], 1, 3, 9, 11, 5, 7, 13, 15)}};
  }
};

/// The same in wide vectors, of which eight hold the tile. Two neighbours hold bits 0 to 4 of the
/// position, and are shuffled so that the bit to transform is the one that tells them apart.
template <class T>
class WideTileRotation {
  using Tile = Array<T, tile_size>;
  using Eight = Array<WideFloats, 8>;

 public:
  static QCOMM_WIDE_KERNEL std::int32_t rotate(const T* values, const Tile& signs, T* to) {
    Eight v;
    QCOMM_UNROLLED
    for (int k = 0; k < 8; ++k) v[k] = load_wide(values, k) * load_wide(signs.at, k);
    across_pairs(v);
    WideInts largest{};
    QCOMM_UNROLLED
    for (int k = 0; k < 8; k += 2) {
      transform<4, 3, 4, 0, 1, 2, rotated>(v[k], v[k + 1]);
      QCOMM_UNROLLED
      for (int own = k; own < k + 2; ++own) {
        store_wide(to, own, v[own]);
        const WideInts magnitudes = __builtin_bit_cast(WideInts, v[own]) & 0x7fffffff;
        largest = largest > magnitudes ? largest : magnitudes;
      }
    }
    return largest_of(
        larger(__builtin_shufflevector(largest, largest, 0, 1, 2, 3, 4, 5, 6, 7),
               __builtin_shufflevector(largest, largest, 8, 9, 10, 11, 12, 13, 14, 15)));
  }

  static QCOMM_WIDE_KERNEL void rotate_back(const Tile& x, T factor, const Tile& signs, T* values) {
    Eight v;
    QCOMM_UNROLLED
    for (int k = 0; k < 8; k += 2) {
      v[k] = load_wide(x.at, k);
      v[k + 1] = load_wide(x.at, k + 1);
      transform<rotated, 2, 0, 1, 3, 4, 4>(v[k], v[k + 1]);
    }
    across_pairs(v);
    QCOMM_UNROLLED
    for (int k = 0; k < 8; ++k) store_wide(values, k, v[k] * factor * load_wide(signs.at, k));
  }

 private:
  // A layout of two vectors is the bit of the position that has changed places with bit 4, or this.
  static constexpr int rotated = 5;

  /// The position that an element holds in a layout, and also the element that holds a position.
  static constexpr int swapped(int layout, int i) {
    if (layout == rotated) return (i & 4) | (i >> 3) | (i & 3) << 3;
    return (i >> layout & 1) == (i >> 4) ? i : i ^ (16 | 1 << layout);
  }

  template <int From, int To, int... I>
  static QCOMM_WIDE_INLINE void change(WideFloats& a, WideFloats& b,
                                       std::integer_sequence<int, I...> /*elements*/) {
    const WideFloats first = __builtin_shufflevector(a, b, swapped(From, swapped(To, I))...);
    b = __builtin_shufflevector(a, b, swapped(From, swapped(To, 16 + I))...);
    a = first;
  }

  /// Goes through the layouts, and transforms the bit of each but the first and the last.
  template <int From, int To, int... Later>
  static QCOMM_WIDE_INLINE void transform(WideFloats& a, WideFloats& b) {
    change<From, To>(a, b, std::make_integer_sequence<int, 16>{});
    if constexpr (sizeof...(Later) != 0) {
      butterfly(a, b);
      transform<To, Later...>(a, b);
    }
  }

  static QCOMM_WIDE_INLINE void across_pairs(Eight& v) {
    QCOMM_UNROLLED
    for (int k = 0; k < 2; ++k) {
      butterfly(v[k], v[k + 2]);
      butterfly(v[k + 4], v[k + 6]);
      butterfly(v[k], v[k + 4]);
      butterfly(v[k + 2], v[k + 6]);
    }
  }

  static QCOMM_WIDE_INLINE void butterfly(WideFloats& a, WideFloats& b) {
    const WideFloats sum = a + b;
    b = a - b;
    a = sum;
  }
};

}  // namespace qcomm::detail::vectors

#endif
