#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/isa.hpp>
#include <qcomm/detail/exec/varint.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string_view>

// Whatever users store begins with a magic and a version, and ends with a checksum.

namespace qcomm::detail {

inline constexpr std::size_t checksum_bytes = 8;

/// What the word with this index adds to a checksum. It is scrambled one to one, so any change
/// within one word always shows.
QCOMM_INLINE std::uint64_t checksum_term(std::uint64_t word, std::size_t index) {
  return scramble(word + (index + 1) * 0x9e3779b97f4a7c15U);
}

inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  const std::size_t words = bytes.size() / 8;
  const auto add_terms = [first = bytes.data(), words]() __attribute__((always_inline)) {
    std::uint64_t total = 0;
    for (std::size_t w = 0; w < words; ++w)
      total += checksum_term(read_as<std::uint64_t>(first + 8 * w), w);
    return total;
  };
  // Only wider instruction sets than the baseline can multiply vectors of 64 bits.
#ifdef QCOMM_X86_DISPATCH
  const std::uint64_t sum = scramble(bytes.size()) + run_with(active_isa(), add_terms);
#else
  const std::uint64_t sum = scramble(bytes.size()) + add_terms();
#endif
  std::array<std::byte, 8> last{};
  std::copy(bytes.begin() + static_cast<std::ptrdiff_t>(8 * words), bytes.end(), last.begin());
  return sum + checksum_term(read_as<std::uint64_t>(last.data()), words);
}

/// The last bytes become the checksum of the others.
inline void write_checksum(std::span<std::byte> bytes) {
  const std::size_t size = bytes.size() - checksum_bytes;
  write_as(&bytes[size], checksum(bytes.first(size)));
}

/// Returns what lies between the version and the checksum, as far as `head` has it. That is the
/// start of `size` bytes. `kind` names them in errors.
inline ByteReader unseal(std::span<const std::byte> head, std::size_t size,
                         FunctionRef<bool()> is_intact, std::string_view kind,
                         std::string_view magic, int newest_version) {
  const std::size_t start = magic.size() + 1;
  if (size < start + checksum_bytes) {
    throw DamagedStream(text("the ", kind, " is cut short: it has only ", size, " bytes"));
  }
  if (std::memcmp(head.data(), magic.data(), magic.size()) != 0) {
    throw DamagedStream(text("these bytes are not a qcomm ", kind));
  }
  if (const auto version = static_cast<int>(head[start - 1]);
      version < 1 || version > newest_version) {
    throw DamagedStream(text("the ", kind, " has version ", version,
                             ", and this qcomm reads up to version ", newest_version,
                             ": it is from a newer release, or damaged"));
  }
  if (!is_intact()) {
    throw DamagedStream(
        text("the ", kind, " is damaged or cut short: its checksum does not match"));
  }
  return {&head[start], std::min(head.size(), size - checksum_bytes) - start};
}

/// There must be room for a checksum.
inline bool ends_with_checksum(std::span<const std::byte> bytes) {
  const std::size_t size = bytes.size() - checksum_bytes;
  return read_as<std::uint64_t>(&bytes[size]) == checksum(bytes.first(size));
}

/// For bytes that are all in host memory.
inline ByteReader unseal(std::span<const std::byte> bytes, std::string_view kind,
                         std::string_view magic, int newest_version) {
  return unseal(
      bytes, bytes.size(), [&] { return ends_with_checksum(bytes); }, kind, magic, newest_version);
}

}  // namespace qcomm::detail
