#pragma once

#include <Kokkos_Macros.hpp>
#include <bit>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error \
    "qcomm cannot keep its error and NaN guarantees under -ffast-math, -Ofast or their parts: \
compile the files that include qcomm with -fno-fast-math."
#endif

// clang has no macro for those parts, nor has Intel's icpx, which turns them on by default. But
// both refuse this pragma under them, and show its line.
#if defined(__clang__) && defined(__x86_64__) && !defined(__CUDACC__) && !defined(__HIP__)
namespace qcomm::detail {
inline void refuse_fast_math() {
#pragma float_control(except, on)  // qcomm needs -fno-fast-math; icpx: -fp-model=precise.
}
}  // namespace qcomm::detail
#endif

static_assert(std::endian::native == std::endian::little,
              "qcomm's wire formats need a little-endian machine.");

// CUDA and HIP compile each file once for the host and once for the GPU.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define QCOMM_GPU_PASS
#endif

// Code for host and device alike. It must be inlined, so that it is compiled for the instruction
// set of the wrapper that calls it.
#define QCOMM_INLINE KOKKOS_FUNCTION inline __attribute__((always_inline))
#define QCOMM_LAMBDA __attribute__((always_inline))
