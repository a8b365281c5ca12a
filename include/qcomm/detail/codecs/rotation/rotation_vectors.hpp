#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/vectors.hpp>

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

/// `RotateBlocks` for floats, with the same additions. The first pass scales the values and
/// transforms the lowest six bits of their index, and the last pass also finishes them.
template <class = void>  // So that only its callers compile it.
class Rotation {
 public:
  static constexpr int least_bits = 7;

  /// Rotates 2^bits values. `work` has room for as many, and is better aligned.
  static QCOMM_VECTOR_KERNEL void rotate(float* x, float* work, int bits, float scale,
                                         const float* signs, bool inverse) {
    const int count = (1 << bits) / width;
    inverse ? transform<true>(x, work, count, scale, signs)
            : transform<false>(x, work, count, scale, signs);
  }

 private:
  template <int N>
  static QCOMM_VECTOR_INLINE Array<Floats, N> load_all(const float* from, int first, int stride) {
    Array<Floats, N> v;
    QCOMM_UNROLLED
    for (int k = 0; k < N; ++k) v[k] = load(from, first + k * stride);
    return v;
  }

  template <int N>
  static QCOMM_VECTOR_INLINE void store_all(float* to, int first, int stride,
                                            const Array<Floats, N>& v) {
    QCOMM_UNROLLED
    for (int k = 0; k < N; ++k) store(to, first + k * stride, v[k]);
  }

  /// Transforms the bits that tell the vectors apart.
  template <int Bit = 1, int N>
  static QCOMM_VECTOR_INLINE Array<Floats, N> across(const Array<Floats, N>& v) {
    if constexpr (Bit == N) {
      return v;
    } else {
      Array<Floats, N> next;
      QCOMM_UNROLLED
      for (int k = 0; k < N; ++k) {
        if ((k & Bit) == 0) butterfly(next[k] = v[k], next[k | Bit] = v[k | Bit]);
      }
      return across<2 * Bit>(next);
    }
  }

  /// Transforms the bits that tell the elements of a vector apart.
  static QCOMM_VECTOR_INLINE Floats within(Floats v) {
    v = add_signed(__builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6), v,
                   Floats{1, -1, 1, -1, 1, -1, 1, -1});
    v = add_signed(__builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5), v,
                   Floats{1, 1, -1, -1, 1, 1, -1, -1});
    return butterfly_of_halves(v);
  }

  template <bool Inverse>
  static QCOMM_VECTOR_INLINE void begin(const float* x, float* work, int count, float scale,
                                        const float* signs) {
    for (int first = 0; first < count; first += 8) {
      HostLanes::prefetch(x + std::ptrdiff_t{first} * width, 8 * int{sizeof(Floats)});
      Array<Floats, 8> v;
      QCOMM_UNROLLED
      for (int k = 0; k < 8; ++k) {
        const Floats value = load(x, first + k);
        v[k] = within((Inverse ? value : value * load(signs, first + k)) * scale);
      }
      store_all(work, first, 1, across(v));
    }
  }

  /// Returns whether a result may be NaN. Its sum or difference with the same partner is then not
  /// finite either, so it is enough to look at the sums.
  template <int N, bool Inverse>
  static QCOMM_VECTOR_INLINE bool finish(float* x, const float* work, int stride,
                                         const float* signs) {
    Floats zero_if_finite{};
    for (int first = 0; first < stride; ++first) {
      const Array<Floats, N> v = across(load_all<N>(work, first, stride));
      QCOMM_UNROLLED
      for (int k = 0; k < N; ++k) {
        const int index = first + k * stride;
        if (k < N / 2) zero_if_finite *= v[k];
        store(x, index, Inverse ? add_signed(Floats{}, v[k], load(signs, index)) : v[k]);
      }
    }
    return top_bits(zero_if_finite != 0) != 0;
  }

  template <bool Inverse>
  static QCOMM_VECTOR_INLINE void transform(float* x, float* work, int count, float scale,
                                            const float* signs) {
    begin<Inverse>(x, work, count, scale, signs);
    int stride = 8;
    for (; count / stride > 16; stride *= 8) {
      for (int start = 0; start < count; start += 8 * stride) {
        for (int first = start; first < start + stride; ++first)
          store_all(work, first, stride, across(load_all<8>(work, first, stride)));
      }
    }
    const int left = count / stride;
    const bool may_have_nan = left == 16  ? finish<16, Inverse>(x, work, stride, signs)
                              : left == 8 ? finish<8, Inverse>(x, work, stride, signs)
                              : left == 4 ? finish<4, Inverse>(x, work, stride, signs)
                                          : finish<2, Inverse>(x, work, stride, signs);
    for (int i = 0; may_have_nan && i < count; ++i) {
      const Floats nan = Floats{} + Float<float>::nan();
      store(x, i, magnitudes(load(x, i)) > Float<float>::infinity ? nan : load(x, i));
    }
  }
};

}  // namespace qcomm::detail::vectors

#endif
