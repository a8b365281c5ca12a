#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>

namespace qcomm::detail {

/// Divides values that a correct division and a fast one disagree on.
struct ArithmeticProbe {
  static constexpr const char* label = "qcomm::probe";

  float subnormal = 0x1p-140F;
  float numerator = 1e38F;
  float denominator = 3e38F;
  std::uint64_t* totals = nullptr;

  [[nodiscard]] QCOMM_INLINE std::uint64_t result() const {
    return std::uint64_t{bit_copy<std::uint32_t>(subnormal / (denominator / numerator))} << 32 |
           bit_copy<std::uint32_t>(numerator / denominator);
  }

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t /*first*/,
                               std::size_t /*last*/) const {
    lanes.atomic_max(totals, result());
  }
};

/// nvcc's --use_fast_math defines no macro, so a device is asked once what it computes.
template <class Space>
void require_ieee_arithmetic(const Space& space, std::span<std::byte> scratch) {
  const auto found = collect_totals<1>(space, scratch, [&](std::uint64_t* totals) {
    launch_tiles(space, ArithmeticProbe{.totals = totals}, 1);
  });
  if (found[0] != ArithmeticProbe{}.result()) {
    throw InvalidArgument(
        "the device flushes subnormals or divides roughly, which breaks qcomm's guarantees: "
        "compile "
        "the files that include qcomm without --use_fast_math, --ftz or --prec-div=false");
  }
}

}  // namespace qcomm::detail
