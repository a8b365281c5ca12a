#pragma once

#include <cstdint>
#include <cstring>
#include <qcomm/detail/exec/isa.hpp>

// Vectors of 256 bits, for the few CPU kernels whose speed decides that of a call on a fast link.
// Compilers vectorize the general kernels too, but they move values between the two halves of a
// vector whenever the width of the values changes, which makes them half as fast.
//
// This uses the compilers' own vector types, since <immintrin.h> takes long to compile.
#if defined(QCOMM_X86_DISPATCH) && !defined(__CUDACC__) && !defined(__HIP__)
#if __has_builtin(__builtin_shufflevector)
#define QCOMM_VECTORS
#endif
#endif

#ifdef QCOMM_VECTORS

#define QCOMM_VECTOR_INLINE __attribute__((target("avx2"), always_inline)) inline
#define QCOMM_UNROLLED _Pragma("GCC unroll 16")
#define QCOMM_VECTOR_KERNEL __attribute__((target("avx2"))) QCOMM_VECTORIZED
#define QCOMM_WIDE_INLINE QCOMM_AVX512 __attribute__((always_inline)) inline
#define QCOMM_WIDE_KERNEL QCOMM_AVX512 QCOMM_VECTORIZED

namespace qcomm::detail::vectors {

using Floats = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using Words = std::uint32_t __attribute__((vector_size(32)));
using Shorts = std::uint16_t __attribute__((vector_size(32)));
using EightShorts = std::uint16_t __attribute__((vector_size(16)));
using Bytes = std::uint8_t __attribute__((vector_size(32)));

inline constexpr int width = 8;  ///< Of `Floats`.
inline constexpr int in_tile = tile_size / width;

/// Whether kernels may use them.
inline bool are_active() { return active_isa().load() != Isa::baseline; }

template <class To, class From>
QCOMM_VECTOR_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

/// Vector `index` of an array with any alignment.
template <class Vector = Floats>
QCOMM_VECTOR_INLINE Vector load(const void* from, int index) {
  Vector vector;
  std::memcpy(&vector, static_cast<const std::byte*>(from) + std::ptrdiff_t{32} * index, 32);
  return vector;
}

template <class Vector>
QCOMM_VECTOR_INLINE void store(void* to, int index, Vector vector) {
  std::memcpy(static_cast<std::byte*>(to) + std::ptrdiff_t{32} * index, &vector, 32);
}

/// Keeps the compiler from fusing the product that gave `x` with a later addition.
QCOMM_VECTOR_INLINE Floats rounded(Floats x) {
  asm("" : "+x"(x));
  return x;
}

template <class Vector>
QCOMM_VECTOR_INLINE Vector larger(Vector a, Vector b) {
  return a > b ? a : b;
}

template <class Vector>
QCOMM_VECTOR_INLINE Vector smaller(Vector a, Vector b) {
  return a < b ? a : b;
}

QCOMM_VECTOR_INLINE Ints magnitudes(Floats x) { return as<Ints>(x) & 0x7fffffff; }

QCOMM_VECTOR_INLINE std::int32_t largest_of(Ints x) {
  x = larger(x, __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3));
  x = larger(x, __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5));
  return larger(x, __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6))[0];
}

QCOMM_VECTOR_INLINE std::int32_t sum_of(Ints x) {
  x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
  x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
  return (x + __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6))[0];
}

/// The top bit of each element, with that of the first at the bottom.
QCOMM_VECTOR_INLINE std::uint8_t top_bits(Ints x) {
  return static_cast<std::uint8_t>(__builtin_ia32_movmskps256(as<Floats>(x)));
}

/// Returns `a + b * signs`, where each sign is 1 or -1. That has the bits of a sum or a difference,
/// but runs on the multipliers, which are otherwise idle in a rotation. The kernels are not
/// compiled for FMA, since the compiler would then fuse other products too.
QCOMM_VECTOR_INLINE Floats add_signed(Floats a, Floats b, Floats signs) {
  asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(a) : "x"(b), "x"(signs));
  return a;
}

/// Replaces the two with their sum and their difference.
QCOMM_VECTOR_INLINE void butterfly(Floats& a, Floats& b) {
  const Floats sum = a + b;
  b = add_signed(a, b, Floats{} - 1);
  a = sum;
}

/// The sum of the two halves, and then their difference.
QCOMM_VECTOR_INLINE Floats butterfly_of_halves(Floats v) {
  return add_signed(__builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3), v,
                    Floats{1, 1, 1, 1, -1, -1, -1, -1});
}

/// Rounds to the nearest even. Every processor with AVX2 and FMA also has these two of F16C.
QCOMM_VECTOR_INLINE EightShorts to_binary16(Floats x) {
  EightShorts codes;
  asm("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(codes) : "x"(x));
  return codes;
}

QCOMM_VECTOR_INLINE Floats from_binary16(EightShorts codes) {
  Floats x;
  asm("vcvtph2ps {%1, %0|%0, %1}" : "=x"(x) : "x"(codes));
  return x;
}

/// Exchanges the second and the third quarter.
QCOMM_VECTOR_INLINE Bytes swap_middle(Bytes x) {
  return as<Bytes>(__builtin_shufflevector(as<Words>(x), as<Words>(x), 0, 1, 4, 5, 2, 3, 6, 7));
}

// Wide vectors have 512 bits.
using WideFloats = float __attribute__((vector_size(64)));
using WideInts = std::int32_t __attribute__((vector_size(64)));

inline bool wide_are_active() { return active_isa().load() == Isa::avx512; }

QCOMM_WIDE_INLINE WideFloats load_wide(const float* from, int index) {
  WideFloats vector;
  std::memcpy(&vector, from + std::ptrdiff_t{16} * index, sizeof vector);
  return vector;
}

QCOMM_WIDE_INLINE void store_wide(float* to, int index, WideFloats vector) {
  std::memcpy(to + std::ptrdiff_t{16} * index, &vector, sizeof vector);
}

// The rest work on each half of a vector by itself.

/// The elements of `a` and then of `b`, clamped to the narrower type.
QCOMM_VECTOR_INLINE Shorts narrow(Ints a, Ints b) {
  return as<Shorts>(__builtin_ia32_packusdw256(a, b));
}

/// The same, for elements below 2^15.
QCOMM_VECTOR_INLINE Bytes narrow(Shorts a, Shorts b) {
  using Signed = short __attribute__((vector_size(32)));
  return as<Bytes>(__builtin_ia32_packuswb256(as<Signed>(a), as<Signed>(b)));
}

/// Joins the elements of `low` and `high` in pairs. `Part` 0 takes the first half of them, and 1
/// the second. It undoes `narrow` if `high` is zero.
template <int Part>
QCOMM_VECTOR_INLINE Shorts widen(Bytes low, Bytes high) {
  constexpr int a = 8 * Part;
  constexpr int b = a + 32;
  return as<Shorts>(__builtin_shufflevector(
      low, high, a, b, a + 1, b + 1, a + 2, b + 2, a + 3, b + 3, a + 4, b + 4, a + 5, b + 5, a + 6,
      b + 6, a + 7, b + 7, a + 16, b + 16, a + 17, b + 17, a + 18, b + 18, a + 19, b + 19, a + 20,
      b + 20, a + 21, b + 21, a + 22, b + 22, a + 23, b + 23));
}

template <int Part>
QCOMM_VECTOR_INLINE Ints widen(Shorts low) {
  constexpr int a = 4 * Part;
  constexpr int b = a + 16;
  return as<Ints>(__builtin_shufflevector(low, Shorts{}, a, b, a + 1, b + 1, a + 2, b + 2, a + 3,
                                          b + 3, a + 8, b + 8, a + 9, b + 9, a + 10, b + 10, a + 11,
                                          b + 11));
}

}  // namespace qcomm::detail::vectors

#endif
