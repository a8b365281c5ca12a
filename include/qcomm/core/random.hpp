#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstdint>
#include <qcomm/detail/util/arithmetic.hpp>

namespace qcomm {

/// Counter-based random numbers: a draw is a function of the keys and an index, so it is the same
/// on every backend and in any order. Usable in kernels.
class Random {
 public:
  /// Makes a generator. Equal seeds give equal draws.
  QCOMM_INLINE explicit Random(std::uint64_t seed) : key_{detail::scramble(seed)} {}

  /// Returns an independent generator for a call or a rank: `Random{seed}.fork(call).fork(rank)`.
  template <class Integer>
  [[nodiscard]] QCOMM_INLINE Random fork(Integer label) const {
    Random child = *this;
    child.key_ = detail::hash_combine(~key_, static_cast<std::uint64_t>(label));
    return child;
  }

  /// Returns the draw with this index, as 64 uniform bits.
  [[nodiscard]] QCOMM_INLINE std::uint64_t bits(std::uint64_t index) const {
    return detail::hash_combine(key_, index);
  }

  /// Returns the draw with this index, as a uniform number in [0, 1).
  [[nodiscard]] QCOMM_INLINE float uniform(std::uint64_t index) const {
    return static_cast<float>(bits(index) >> 40) * 0x1p-24F;
  }

 private:
  std::uint64_t key_;
};

}  // namespace qcomm
