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
    for (int first = 0; first < count; first += 8) {
      store_all(work, first, 1, begin(x, first, scale, inverse ? nullptr : signs));
    }
    int stride = 8;
    for (; count / stride > 16; stride *= 8) {
      for (int start = 0; start < count; start += 8 * stride) {
        for (int first = start; first < start + stride; ++first)
          store_all(work, first, stride, across(load_all<8>(work, first, stride)));
      }
    }
    if (!inverse) signs = nullptr;
    if (count / stride == 16) return finish<16>(x, work, stride, signs);
    if (count / stride == 8) return finish<8>(x, work, stride, signs);
    count / stride == 4 ? finish<4>(x, work, stride, signs) : finish<2>(x, work, stride, signs);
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
      for (int k = 0; k < N; ++k) next[k] = (k & Bit) == 0 ? v[k] + v[k ^ Bit] : v[k ^ Bit] - v[k];
      return across<2 * Bit>(next);
    }
  }

  /// Within each half, `a` gets the even elements of both vectors, and `b` the odd ones. Doing that
  /// three times restores the order.
  static QCOMM_VECTOR_INLINE void unzip(Floats& a, Floats& b) {
    const Floats even = __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
    b = __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
    a = even;
  }

  static QCOMM_VECTOR_INLINE void butterfly(Floats& a, Floats& b) {
    const Floats sum = a + b;
    b = a - b;
    a = sum;
  }

  static QCOMM_VECTOR_INLINE Array<Floats, 8> begin(const float* x, int first, float scale,
                                                    const float* signs) {
    HostLanes::prefetch(x + std::ptrdiff_t{first} * width, 8 * int{sizeof(Floats)});
    Array<Floats, 8> v = load_all<8>(x, first, 1);
    for (int k = 0; k < 8 && signs != nullptr; ++k) v[k] *= load(signs, first + k);
    for (int k = 0; k < 8; k += 2) {
      Floats a = rounded(v[k] * scale);
      Floats b = rounded(v[k + 1] * scale);
      unzip(a, b);
      butterfly(a, b);
      unzip(a, b);
      butterfly(a, b);
      unzip(a, b);
      v[k] = butterfly_of_halves(a);
      v[k + 1] = butterfly_of_halves(b);
    }
    return across(v);
  }

  template <int N>
  static QCOMM_VECTOR_INLINE void finish(float* x, const float* work, int stride,
                                         const float* signs) {
    for (int first = 0; first < stride; ++first) {
      Array<Floats, N> v = across(load_all<N>(work, first, stride));
      Ints largest{};
      QCOMM_UNROLLED
      for (int k = 0; k < N; ++k) {
        if (signs != nullptr) v[k] = v[k] * load(signs, first + k * stride) + 0.0F;
        largest = larger(largest, magnitudes(v[k]));
      }
      const bool has_nan = top_bits(largest > Float<float>::infinity) != 0;
      store_all(x, first, stride, v);
      for (int k = 0; has_nan && k < N; ++k) {
        const Floats result = load(x, first + k * stride);
        const Floats nan = Floats{} + Float<float>::nan();
        store(x, first + k * stride, magnitudes(result) > Float<float>::infinity ? nan : result);
      }
    }
  }
};

}  // namespace qcomm::detail::vectors

#endif
