#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/team.hpp>

namespace qcomm::detail {

inline constexpr std::size_t longest_varint = 10;

/// Seven bits a byte, lowest first; the top bit says that more follow.
QCOMM_INLINE std::byte* write_varint(std::byte* to, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<std::byte>(value | 0x80);
  *to++ = static_cast<std::byte>(value);
  return to;
}

QCOMM_INLINE std::size_t varint_bytes(std::uint64_t value) {
  return static_cast<std::size_t>(bit_width(value | 1) + 6) / 7;
}

/// Reads bytes that may be damaged. It never passes their end: it gives zeros, and fails for good.
class ByteReader {
 public:
  ByteReader() = default;
  QCOMM_INLINE ByteReader(const std::byte* first, std::size_t size) : next_{first}, left_{size} {}

  [[nodiscard]] QCOMM_INLINE bool failed() const { return failed_; }
  [[nodiscard]] QCOMM_INLINE std::size_t left() const { return left_; }
  [[nodiscard]] QCOMM_INLINE const std::byte* next() const { return next_; }

  /// The next bytes, or null.
  QCOMM_INLINE const std::byte* take(std::size_t size) {
    failed_ = failed_ || size > left_;
    if (failed_) return nullptr;
    next_ += size;
    left_ -= size;
    return next_ - size;
  }

  template <class T>
  QCOMM_INLINE T read() {
    const std::byte* const from = take(sizeof(T));
    return failed_ ? T{} : read_as<T>(from);
  }

  QCOMM_INLINE std::uint64_t read_varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = read<std::uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    failed_ = true;
    return 0;
  }

 private:
  const std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  bool failed_ = false;
};

}  // namespace qcomm::detail
