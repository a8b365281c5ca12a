#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/exec/varint.hpp>

// A tile's exceptions, as runs: a varint for the gap since the last run, a varint for 4 * length +
// kind, then the values that the kind needs.

namespace qcomm::detail {

enum class RunKind : std::uint8_t {
  distinct,  ///< A value for each place.
  repeated,  ///< One value for all.
  as_before  ///< The value of the last repeated run, as in a masked field.
};

template <class T>
constexpr std::size_t max_exception_bytes(std::size_t count) {
  return count * (sizeof(T) + 2) + 2 * longest_varint;
}

/// Walks the runs of a list that may be damaged.
template <class T>
class ExceptionReader {
 public:
  ExceptionReader() = default;
  /// For a tile of `size` values. To begin within a list, give the state after the run before.
  QCOMM_INLINE ExceptionReader(ByteReader bytes, int size, int end = 0, Level<T> repeated = 0)
      : bytes_{bytes}, repeated_{repeated}, size_{size}, first_{end}, end_{end} {}

  /// Moves to the next run. False at the end, or at damage.
  QCOMM_INLINE bool advance() {
    if (bytes_.left() == 0 || damaged_) return false;
    const std::uint64_t gap = bytes_.read_varint();
    const std::uint64_t word = bytes_.read_varint();
    const std::uint64_t length = word / 4;
    const auto room = static_cast<std::uint64_t>(size_ - end_);
    damaged_ = gap > room || length == 0 || length > room - gap || word % 4 == 3;
    if (damaged_) return false;
    const auto kind = static_cast<RunKind>(word % 4);
    distinct_ = kind == RunKind::distinct ? bytes_.take(length * sizeof(T)) : nullptr;
    sets_repeated_ = kind == RunKind::repeated;
    if (sets_repeated_) repeated_ = bytes_.template read<Level<T>>();
    damaged_ = bytes_.failed();
    if (damaged_) return false;
    first_ = end_ + static_cast<int>(gap);
    end_ = first_ + static_cast<int>(length);
    return true;
  }

  /// Whether place `i` is an exception. Places must be asked in rising order.
  QCOMM_INLINE bool seek(int i) {
    while (end_ <= i) {
      if (!advance()) return false;
    }
    return first_ <= i;
  }

  [[nodiscard]] QCOMM_INLINE int first() const { return first_; }
  [[nodiscard]] QCOMM_INLINE int end() const { return end_; }
  [[nodiscard]] QCOMM_INLINE bool damaged() const { return damaged_; }

  [[nodiscard]] QCOMM_INLINE std::size_t bytes_left() const { return bytes_.left(); }
  [[nodiscard]] QCOMM_INLINE bool sets_repeated() const { return sets_repeated_; }
  [[nodiscard]] QCOMM_INLINE Level<T> repeated() const { return repeated_; }
  [[nodiscard]] QCOMM_INLINE bool is_uniform() const { return distinct_ == nullptr; }

  /// The value at place `i`, which must lie in the current run.
  [[nodiscard]] QCOMM_INLINE T value(int i) const {
    if (distinct_ == nullptr) return bit_copy<T>(repeated_);
    return read_as<T>(distinct_ + static_cast<std::size_t>(i - first_) * sizeof(T));
  }

 private:
  ByteReader bytes_;
  const std::byte* distinct_ = nullptr;
  Level<T> repeated_ = 0;
  int size_ = 0;
  int first_ = 0;
  int end_ = 0;
  bool sets_repeated_ = false;
  bool damaged_ = false;
};

}  // namespace qcomm::detail
