#pragma once

#include <cfenv>
#include <cstdint>

namespace qcomm::detail {

#if defined(__clang__) && __has_attribute(error) && !defined(__HIP_DEVICE_COMPILE__)

__attribute__((error(
    "qcomm cannot keep its error and NaN guarantees under parts of -ffast-math: compile the files "
    "that include qcomm with -fno-fast-math."))) void
fast_math_was_found();

/// Clang defines no macro for most parts of -ffast-math. Each lets it prove one of these of an
/// unknown `x`, which is false in IEEE arithmetic. Otherwise no code is left.
__attribute__((always_inline)) inline void probe_for_fast_math(float x) {
  const auto same = [](float a, float b) __attribute__((always_inline)) {
    return __builtin_bit_cast(std::uint32_t, a) == __builtin_bit_cast(std::uint32_t, b);
  };
  const bool no_nans = __builtin_isnan(x);
  const bool no_infinities = __builtin_isinf(x);
  const bool no_signed_zeros = same(x + 0.0F, x);
  const bool reciprocals = same(x / 3, x * (1.0F / 3));
  const bool reassociates = same(x * 4 * 0.25F, x);
  if (__builtin_constant_p(no_nans) || __builtin_constant_p(no_infinities) ||
      __builtin_constant_p(no_signed_zeros) || __builtin_constant_p(reciprocals) ||
      __builtin_constant_p(reassociates)) {
    fast_math_was_found();
  }
}

#else

inline void probe_for_fast_math(float /*x*/) {}

#endif

/// While it lives, this thread rounds to nearest, keeps subnormals and does not trap. Linking any
/// object built with -ffast-math turns subnormals off for the whole process, and solvers often
/// trap on overflow; either would break a codec's guarantees. It then puts the exception flags back
/// as they were, but for "inexact": kernels have no branches, and so compute results that they
/// discard, such as 0 / 0.
class StandardFloatEnvironment {
 public:
  StandardFloatEnvironment() {
    const volatile float unknown = 0;
    probe_for_fast_math(unknown);
    if ((saved_ & control) != standard) write(standard);
  }
  StandardFloatEnvironment(const StandardFloatEnvironment&) = delete;
  StandardFloatEnvironment& operator=(const StandardFloatEnvironment&) = delete;
  ~StandardFloatEnvironment() {
    if ((saved_ & control) != standard) write(saved_);
    if (((read_flags() ^ saved_flags_) & flags) != 0) write_flags(saved_flags_);
  }

 private:
#if defined(__x86_64__) && !defined(__HIP_DEVICE_COMPILE__)
  using Word = std::uint32_t;
  static constexpr Word control = 0xffc0;
  static constexpr Word standard = 0x1f80;
  static constexpr Word flags = 0x1f;
  static Word read() {
    Word word = 0;
    asm volatile("stmxcsr %0" : "=m"(word) : : "memory");
    return word;
  }
  static void write(Word word) { asm volatile("ldmxcsr %0" : : "m"(word) : "memory"); }
  static Word read_flags() { return read(); }
  static void write_flags(Word word) { write(word); }
#elif defined(__aarch64__) && !defined(__HIP_DEVICE_COMPILE__)
  using Word = std::uint64_t;
  static constexpr Word control = ~Word{0};
  static constexpr Word standard = 0;
  static constexpr Word flags = 0x8f;
  static Word read() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
  static Word read_flags() {
    Word word = 0;
    asm volatile("mrs %0, fpsr" : "=r"(word) : : "memory");
    return word;
  }
  static void write_flags(Word word) { asm volatile("msr fpsr, %0" : : "r"(word) : "memory"); }
#else
  // Other processors keep whatever modes the program set.
  using Word = std::uint32_t;
  static constexpr Word control = 0;
  static constexpr Word standard = 0;
  static constexpr Word flags = FE_ALL_EXCEPT & ~FE_INEXACT;
  static Word read() { return 0; }
  static void write(Word /*word*/) {}
  static Word read_flags() { return static_cast<Word>(std::fetestexcept(FE_ALL_EXCEPT)); }
  static void write_flags(Word word) { std::feclearexcept(static_cast<int>(flags & ~word)); }
#endif

  Word saved_ = read();
  Word saved_flags_ = read_flags();
};

}  // namespace qcomm::detail
