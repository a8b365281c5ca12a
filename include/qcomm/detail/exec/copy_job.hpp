#pragma once

#include <cstddef>
#include <qcomm/detail/exec/launcher.hpp>

namespace qcomm::detail {

/// Copies bytes, and pads them with zeros. Many short copies take one launch this way, where each
/// would be a call to the GPU's runtime.
struct CopyAndPad {
  static constexpr const char* label = "qcomm::copy";
  static constexpr bool is_scalar = true;

  void* to;
  const void* from;
  std::size_t bytes;
  std::size_t padded;  ///< The size with the zeros.

  [[nodiscard]] std::size_t parts() const { return padded == 0 ? 0 : 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    auto* const start = static_cast<std::byte*>(to);
    team.copy(start, static_cast<const std::byte*>(from), static_cast<int>(bytes));
    std::byte* const zeros = start + bytes;
    team.each(static_cast<int>(padded - bytes),
              [&](int i) QCOMM_LAMBDA { zeros[i] = std::byte{0}; });
  }
};

}  // namespace qcomm::detail
