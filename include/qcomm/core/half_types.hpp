#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <cstdint>

namespace qcomm {

/// The bits of an IEEE binary16 number, for buffers whose own type qcomm does not know. It knows
/// `_Float16`, `__bf16`, and Kokkos's `half_t` and `bhalf_t`.
struct Float16 {
  std::uint16_t bits;  ///< The sign, 5 bits of exponent and 10 of fraction.
};

/// The bits of a bfloat16 number: the upper half of a float.
struct BFloat16 {
  std::uint16_t bits;  ///< The sign, 8 bits of exponent and 7 of fraction.
};

}  // namespace qcomm
