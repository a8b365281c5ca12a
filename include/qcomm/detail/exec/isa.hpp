#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/float_environment.hpp>
#include <qcomm/detail/exec/host_lanes.hpp>
#include <qcomm/detail/util/config.hpp>
#include <qcomm/detail/util/text.hpp>
#include <string_view>

// QCOMM_BASELINE_ONLY compiles each kernel once, for builds that are only checks.
#if defined(__x86_64__) && !defined(QCOMM_BASELINE_ONLY) && !defined(QCOMM_GPU_PASS)
#define QCOMM_X86_DISPATCH
#endif

// g++ vectorizes little at -O2, and turns short copies into slow library calls.
#if defined(__clang__)
#define QCOMM_VECTORIZED __attribute__((noinline))
#define QCOMM_AVX512 \
  __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi,bmi2"), min_vector_width(512)))
#else
#define QCOMM_VECTORIZED \
  __attribute__((noinline, optimize("O3", "no-tree-loop-distribute-patterns", "no-unswitch-loops")))
#define QCOMM_AVX512 \
  __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi,bmi2,prefer-vector-width=512")))
#endif

namespace qcomm::detail {

/// `baseline` is whatever the user's own flags allow.
enum class Isa { baseline, avx2, avx512 };

inline std::string_view name(Isa isa) {
  if (isa == Isa::avx512) return "avx512";
  return isa == Isa::avx2 ? "avx2" : "baseline";
}

inline Isa best_supported_isa() {
#ifdef QCOMM_X86_DISPATCH
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) return Isa::baseline;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Isa::avx512;
  }
  if (__builtin_cpu_supports("avx2")) return Isa::avx2;
#endif
  return Isa::baseline;
}

/// The best instruction set that the processor has and the cap allows.
inline Isa choose_isa(const char* cap) {
  if (cap == nullptr || *cap == '\0') return best_supported_isa();
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (name(isa) == cap) return std::min(isa, best_supported_isa());
  }
  throw InvalidArgument(text("QCOMM_ISA is \"", cap, "\"; use baseline, avx2 or avx512"));
}

/// What CPU kernels run with. Tests and benchmarks may lower it.
inline std::atomic<Isa>& active_isa() {
  static std::atomic<Isa> isa{choose_isa(std::getenv("QCOMM_ISA"))};  // NOLINT(*-mt-unsafe)
  return isa;
}

// Each takes its kernel by value, so that stores through byte pointers cannot alias its members.
template <class Kernel>
QCOMM_VECTORIZED void run_baseline(const Kernel kernel, std::size_t first, std::size_t last) {
  kernel(HostLanes{}, first, last);
}

#ifdef QCOMM_X86_DISPATCH
template <class Kernel>
__attribute__((target("avx2,bmi,bmi2"))) QCOMM_VECTORIZED void run_avx2(const Kernel kernel,
                                                                        std::size_t first,
                                                                        std::size_t last) {
  kernel(HostLanes{}, first, last);
}

template <class Kernel>
QCOMM_AVX512 QCOMM_VECTORIZED void run_avx512(const Kernel kernel, std::size_t first,
                                              std::size_t last) {
  kernel(HostLanes{}, first, last);
}
#endif

/// A kernel that gains nothing from vectors says so, and is compiled once.
template <class Kernel>
concept ScalarKernel = requires { requires Kernel::is_scalar; };

/// Runs the tiles [first, last) of a kernel on this thread.
template <class Kernel>
void run_on_cpu([[maybe_unused]] Isa isa, const Kernel& kernel, std::size_t first,
                std::size_t last) {
  const StandardFloatEnvironment environment;
  if constexpr (ScalarKernel<Kernel>) {
    kernel(HostLanes{}, first, last);
  } else {
#ifdef QCOMM_X86_DISPATCH
    if (isa == Isa::avx512) return run_avx512(kernel, first, last);
    if (isa == Isa::avx2) return run_avx2(kernel, first, last);
#endif
    run_baseline(kernel, first, last);
  }
}

}  // namespace qcomm::detail
