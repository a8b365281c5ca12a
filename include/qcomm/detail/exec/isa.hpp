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
  if (!__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma")) {
    return Isa::baseline;
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Isa::avx512;
  }
  if (__builtin_cpu_supports("avx2")) return Isa::avx2;
#endif
  return Isa::baseline;
}

/// The best instruction set that the processor has and the cap allows.
template <class = void>  // So that `qcomm::compiled` can hold it.
Isa choose_isa(const char* cap) {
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

// Each takes its function by value, so that stores through byte pointers cannot alias its members.
template <class F, class... Arguments>
QCOMM_VECTORIZED auto run_baseline(const F f, Arguments... arguments) {
  return f(arguments...);
}

#ifdef QCOMM_X86_DISPATCH
template <class F, class... Arguments>
__attribute__((target("avx2,bmi,bmi2"))) QCOMM_VECTORIZED auto run_avx2(const F f,
                                                                        Arguments... arguments) {
  return f(arguments...);
}

template <class F, class... Arguments>
QCOMM_AVX512 QCOMM_VECTORIZED auto run_avx512(const F f, Arguments... arguments) {
  return f(arguments...);
}
#endif

/// Calls `f`, which must be always inlined, as compiled for this instruction set.
template <class F, class... Arguments>
auto run_with([[maybe_unused]] Isa isa, const F& f, Arguments... arguments) {
#ifdef QCOMM_X86_DISPATCH
  if (isa == Isa::avx512) return run_avx512(f, arguments...);
  if (isa == Isa::avx2) return run_avx2(f, arguments...);
#endif
  return run_baseline(f, arguments...);
}

/// A kernel that gains nothing from vectors, or only in phases that it runs as `vectorized`, says
/// so and is compiled once.
template <class Kernel>
concept ScalarKernel = requires { requires Kernel::is_scalar; };

/// So does a kernel that leaves its usual tiles to explicit vectors, which serve every level above
/// the baseline.
template <class Kernel>
concept BaselineKernel = requires { requires Kernel::is_baseline; };

/// Runs the tiles [first, last) of a kernel on this thread.
template <class Kernel>
void run_on_cpu([[maybe_unused]] Isa isa, const Kernel& kernel, std::size_t first,
                std::size_t last) {
  const StandardFloatEnvironment environment;
  if constexpr (ScalarKernel<Kernel>) {
    kernel(HostLanes{}, first, last);
  } else if constexpr (BaselineKernel<Kernel>) {
    run_baseline(kernel, HostLanes{}, first, last);
  } else {
    run_with(isa, kernel, HostLanes{}, first, last);
  }
}

}  // namespace qcomm::detail
