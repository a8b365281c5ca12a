#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace qcomm::detail {

/// Returns the end of the copy. In g++ 12, `std::ranges::copy` moves these one byte at a time.
inline std::byte* copy_bytes(std::span<const std::byte> from, std::byte* to) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
  return to + from.size();
}

}  // namespace qcomm::detail
