#pragma once

#include <cstdint>

namespace qcomm::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and does not trap. Linking any
/// object built with -ffast-math turns subnormals off for the whole process, and solvers often
/// trap on overflow; either would break a codec's guarantees.
class StandardFloatEnvironment {
 public:
  StandardFloatEnvironment() {
    if ((saved_ & control) != standard) write(standard);
  }
  StandardFloatEnvironment(const StandardFloatEnvironment&) = delete;
  StandardFloatEnvironment& operator=(const StandardFloatEnvironment&) = delete;
  ~StandardFloatEnvironment() {
    if ((saved_ & control) != standard) write(saved_);
  }

 private:
#if defined(__x86_64__) && !defined(__HIP_DEVICE_COMPILE__)
  using Word = std::uint32_t;
  static constexpr Word control = 0xffc0;
  static constexpr Word standard = 0x1f80;
  static Word read() {
    Word word = 0;
    asm volatile("stmxcsr %0" : "=m"(word));
    return word;
  }
  static void write(Word word) { asm volatile("ldmxcsr %0" : : "m"(word) : "memory"); }
#elif defined(__aarch64__) && !defined(__HIP_DEVICE_COMPILE__)
  using Word = std::uint64_t;
  static constexpr Word control = ~Word{0};
  static constexpr Word standard = 0;
  static Word read() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
  // Other processors keep whatever environment the program set.
  using Word = std::uint32_t;
  static constexpr Word control = 0;
  static constexpr Word standard = 0;
  static Word read() { return 0; }
  static void write(Word /*word*/) {}
#endif

  Word saved_ = read();
};

}  // namespace qcomm::detail
