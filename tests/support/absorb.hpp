#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace qcomm::test {

/// Adds bytes to a golden checksum. The stored checksums depend on it, so it must never change.
inline void absorb(std::uint64_t& hash, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) {
    hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3U + 1;
  }
}

}  // namespace qcomm::test
