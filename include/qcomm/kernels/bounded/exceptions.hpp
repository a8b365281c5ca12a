#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/bounded/grid.hpp>
#include <qcomm/kernels/bounded/lorenzo.hpp>
#include <qcomm/kernels/varint.hpp>

// A tile's exceptions, as runs: a varint for the gap since the last run, a varint for 4 * length +
// kind, then the values that the kind needs. One thread writes and reads them.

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

/// Writes the values whose level is `off_grid`, and returns the size. Their levels become the one
/// before, so that they disturb no choice of predictor.
template <class T>
QCOMM_OUTLINE int write_exceptions(Level<T>* levels, const T* values, Box box, std::byte* out) {
  const int size = box.size();
  const auto bits = [&](int i) { return bit_copy<Level<T>>(values[box.at(i)]); };
  const auto is_exception = [&](int i) { return i < size && levels[i] == off_grid<T>; };
  const auto repeats_thrice = [&](int i) {
    return is_exception(i + 1) && is_exception(i + 2) && bits(i) == bits(i + 1) &&
           bits(i) == bits(i + 2);
  };
  std::byte* next = out;
  Level<T> repeated = 0;
  for (int first = 0, done = 0; first < size;) {
    if (!is_exception(first)) {
      ++first;
      continue;
    }
    const Level<T> value = bits(first);
    int end = first + 1;
    while (is_exception(end) && bits(end) == value) ++end;
    RunKind kind = value == repeated ? RunKind::as_before : RunKind::repeated;
    if (end - first < 3 && is_exception(end)) {
      kind = RunKind::distinct;
      while (is_exception(end) && !repeats_thrice(end)) ++end;
    }
    next = write_varint(next, static_cast<std::uint64_t>(first - done));
    next = write_varint(
        next, 4 * static_cast<std::uint64_t>(end - first) + static_cast<std::uint64_t>(kind));
    if (kind == RunKind::repeated) repeated = value;
    const int stored = kind == RunKind::distinct ? end - first : int{kind == RunKind::repeated};
    for (int i = 0; i < stored; ++i, next += sizeof(T)) write_as(next, bits(first + i));
    const Level<T> held = first == 0 ? 0 : levels[first - 1];
    for (; first < end; ++first) levels[first] = held;
    done = end;
  }
  return static_cast<int>(next - out);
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

/// Gives each exception the level that is predicted for it, which then costs nothing.
template <class T>
QCOMM_OUTLINE void hide_exceptions(ExceptionReader<T> runs, Lorenzo lorenzo, Level<T> base,
                                   Level<T>* levels) {
  while (runs.advance()) {
    for (int i = runs.first(); i < runs.end(); ++i) levels[i] = lorenzo.predict(levels, i, base);
  }
}

/// False if the list is damaged.
template <class T>
QCOMM_OUTLINE bool restore_exceptions(ExceptionReader<T> runs, Box box, T* values) {
  while (runs.advance()) {
    for (int i = runs.first(); i < runs.end();) {
      T* const row = values + box.at(i);
      const int count = lesser(runs.end() - i, box.columns - i % box.columns);
      for (int k = 0; k < count; ++k) row[k] = runs.value(i + k);
      i += count;
    }
  }
  return !runs.damaged();
}

}  // namespace qcomm::detail
