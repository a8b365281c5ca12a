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
  QCOMM_INLINE ExceptionReader(ByteReader bytes, int size) : bytes_{bytes}, size_{size} {}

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
    if (kind == RunKind::repeated) repeated_ = bytes_.template read<Level<T>>();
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

  /// For a place of the present run.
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
  bool damaged_ = false;
};

/// A list can only be read from its start, so a few threads of a team all read it, and share out
/// the positions of each run.
template <class Team>
inline constexpr int exception_readers = lesser(Team::threads, 128);

/// False if the list is damaged.
template <class Team, class T>
QCOMM_CPU_OUTLINE bool restore_exceptions(Team team, ExceptionReader<T> list, Box box, T* values) {
  constexpr int readers = exception_readers<Team>;
  return team.sum(readers, [&](int reader) QCOMM_LAMBDA {
    ExceptionReader<T> runs = list;
    while (runs.advance()) {
      for (int i = runs.first(); i < runs.end();) {
        T* const row = values + box.at(i);
        const int count = lesser(runs.end() - i, box.left_in_row(i));
        for (int k = reader; k < count; k += readers) row[k] = runs.value(i + k);
        i += count;
      }
    }
    return int{runs.damaged()};
  }) == 0;
}

}  // namespace qcomm::detail
