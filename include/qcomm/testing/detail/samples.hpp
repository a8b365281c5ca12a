#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/core/random.hpp>
#include <span>
#include <vector>

namespace qcomm::detail::kit {

inline constexpr std::array<std::size_t, 11> awkward_lengths{0,   1,   2,   3,    7,   33,
                                                             127, 128, 129, 1025, 4099};

/// Close to standard normal, as a sum of four uniform draws, which needs no library function.
template <class T>
std::vector<T> bell_values(std::size_t count, std::uint64_t seed, double scale = 1) {
  const Random random{seed};
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t bits = random.bits(i);
    const std::uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    values[i] = static_cast<T>((static_cast<double>(sum) - 131070) / 37837.2 * scale);
  }
  return values;
}

template <class T>
std::vector<T> random_patterns(std::size_t count, std::uint64_t seed) {
  const Random random{seed};
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t bits = random.bits(i);
    std::memcpy(&values[i], &bits, sizeof(T));
  }
  return values;
}

template <class T>
bool same_bytes(const T* a, const T* b, std::size_t count) {
  return count == 0 || std::memcmp(static_cast<const void*>(a), static_cast<const void*>(b),
                                   count * sizeof(T)) == 0;
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() && same_bytes(a.data(), b.data(), a.size());
}

/// An array between two margins, which show a stray write and keep it from doing harm. It is
/// aligned as Kokkos's memory is, which a codec may count on for its scratch.
template <class T>
class Guarded {
 public:
  Guarded(std::size_t count, T filler)
      : filler_{filler}, count_{count}, all_(count + 2 * margin + alignment, filler) {
    const std::size_t excess = reinterpret_cast<std::uintptr_t>(all_.data() + margin) % alignment;
    first_ = margin + (alignment - excess) / sizeof(T);
  }

  Guarded(const std::vector<T>& values, T filler) : Guarded{values.size(), filler} {
    std::ranges::copy(values, inside().begin());
  }

  [[nodiscard]] std::span<T> inside() { return {all_.data() + first_, count_}; }

  [[nodiscard]] std::vector<T> copy() const {
    return {all_.data() + first_, all_.data() + first_ + count_};
  }

  [[nodiscard]] bool is_intact() const {
    const T* const before = all_.data() + first_ - margin;
    const T* const after = all_.data() + first_ + count_;
    // A margin is uniform if it equals itself shifted by one.
    return *before == filler_ && same_bytes(before, before + 1, margin - 1) &&
           same_bytes(before, after, margin);
  }

 private:
  static constexpr std::size_t margin = 1024;
  static constexpr std::size_t alignment = 64;

  T filler_;
  std::size_t count_;
  std::vector<T> all_;
  std::size_t first_;
};

}  // namespace qcomm::detail::kit
