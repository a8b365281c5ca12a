#pragma once

#include <cmath>
#include <qcomm/detail/exec/tile.hpp>
#include <type_traits>

namespace qcomm::detail {

/// Divides many values by one positive number, with the bits of an IEEE division. A GPU has no
/// instruction for that. So there it multiplies by the rounded reciprocal and corrects the result
/// once, which is exact unless a step underflows.
template <class T>
class Divisor {
  using F = Float<T>;
  using Bits = std::make_unsigned_t<typename F::Bits>;

 public:
  explicit Divisor(T value) : value_{value}, reciprocal_{1 / value} {}

  /// Calls `use(i, read(i) / value)` for a thread's share of a tile. No number that is read may be
  /// -0, NaN or Inf, and no quotient may overflow.
  template <class Lanes, class Read, class Use>
  QCOMM_INLINE void divide(const Read& read, const Use& use) const {
    if constexpr (Lanes::is_device) {
      Share<Lanes, T> x;
      for (int i = 0; i < Lanes::width; ++i) x[i] = read(i);
      if (stays_normal(x)) {
        for (int i = 0; i < Lanes::width; ++i) {
          const T quotient = x[i] * reciprocal_;
          x[i] = std::fma(std::fma(-quotient, value_, x[i]), reciprocal_, quotient);
        }
      } else {
        for (int i = 0; i < Lanes::width; ++i) x[i] /= value_;
      }
      for (int i = 0; i < Lanes::width; ++i) use(i, x[i]);
    } else {  // In one loop, a CPU does the other work while it waits for the divisions.
      for (int i = 0; i < Lanes::width; ++i) use(i, read(i) / value_);
    }
  }

 private:
  template <int N>
  [[nodiscard]] QCOMM_INLINE bool stays_normal(const Array<T, N>& x) const {
    const T tiny = F::power_of_two(-60);
    Bits least = ~Bits{0};  // Subtracting 1 turns a zero, which is harmless, into the largest.
    for (int i = 0; i < N; ++i)
      least = lesser<Bits>(least, static_cast<Bits>(F::magnitude(x[i])) - 1);
    return least >= bit_copy<Bits>(tiny) && value_ >= tiny && reciprocal_ >= tiny;
  }

  T value_;
  T reciprocal_;
};

}  // namespace qcomm::detail
