#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/varint.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string_view>

// Whatever users store begins with a magic and a version, and ends with a checksum.

namespace qcomm::detail {

inline constexpr std::size_t checksum_bytes = 8;

/// Each word is scrambled one to one and then added, so any change within one word always shows.
inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  std::uint64_t sum = scramble(bytes.size());
  std::uint64_t key = 0;
  const auto add = [&](std::uint64_t word) {
    sum += scramble(word + (key += 0x9e3779b97f4a7c15U));
  };
  std::size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) add(read_as<std::uint64_t>(&bytes[at]));
  std::array<std::byte, 8> last{};
  std::copy(bytes.begin() + static_cast<std::ptrdiff_t>(at), bytes.end(), last.begin());
  add(read_as<std::uint64_t>(last.data()));
  return sum;
}

/// The last bytes become the checksum of the others.
inline void write_checksum(std::span<std::byte> bytes) {
  const std::size_t size = bytes.size() - checksum_bytes;
  write_as(&bytes[size], checksum(bytes.first(size)));
}

/// Returns what lies between the version and the checksum. `kind` names the bytes in errors.
inline ByteReader unseal(std::span<const std::byte> bytes, std::string_view kind,
                         std::string_view magic, int known_version) {
  const std::size_t start = magic.size() + 1;
  if (bytes.size() < start + checksum_bytes) {
    throw DamagedStream(text("the ", kind, " is cut short: it has only ", bytes.size(), " bytes"));
  }
  if (!std::ranges::equal(bytes.first(magic.size()), std::as_bytes(std::span{magic}))) {
    throw DamagedStream(text("these bytes are not a qcomm ", kind));
  }
  if (const auto version = static_cast<int>(bytes[start - 1]); version != known_version) {
    throw DamagedStream(text("the ", kind, " has version ", version,
                             ", and this qcomm reads version ", known_version,
                             ": it is from a newer release, or damaged"));
  }
  const std::size_t size = bytes.size() - checksum_bytes;
  if (read_as<std::uint64_t>(&bytes[size]) != checksum(bytes.first(size))) {
    throw DamagedStream(
        text("the ", kind, " is damaged or cut short: its checksum does not match"));
  }
  return {&bytes[start], size - start};
}

}  // namespace qcomm::detail
