#pragma once

#include <cfenv>
#include <limits>
#include <string>
#include <vector>

namespace qcomm::test {

/// A change that a program may make to its thread's floating-point environment.
struct FloatMode {
  std::string name;
  void (*enter)();
};

inline std::vector<FloatMode> unusual_float_modes() {
  std::vector<FloatMode> modes{{"upward", [] { std::fesetround(FE_UPWARD); }},
                               {"toward zero", [] { std::fesetround(FE_TOWARDZERO); }}};
#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
  modes.push_back({"flush to zero", [] {
                     std::fenv_t environment;
                     std::fegetenv(&environment);
#ifdef __x86_64__
                     environment.__mxcsr |= 0x8040U;
#else
                     environment.__fpcr |= 1U << 24;
#endif
                     std::fesetenv(&environment);
                   }});
#endif
  return modes;
}

/// Results that differ between the modes. `fegetround` would not do: on x86 it reads the x87 unit.
__attribute__((noinline)) inline std::vector<float> probe_float_mode() {
  const volatile float one = 1;
  const volatile float tiny = 0x1p-30F;
  const volatile float least_normal = std::numeric_limits<float>::min();
  return {one + tiny, one - tiny, least_normal * 0.5F};
}

}  // namespace qcomm::test
