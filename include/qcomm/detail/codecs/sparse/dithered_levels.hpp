#pragma once

#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/sparse/codec.hpp>

namespace qcomm::detail {

/// Multiples of `norm / levels`. An item is twice the magnitude, less one if it is negative.
struct EvenLevels {
  /// Stands for a sum that has overflowed.
  static constexpr std::int32_t overflow = 1 << 29;

  double norm;
  double levels;
  bool saturates;
};

template <class T>
struct DitheredItems {
  using Item = std::uint32_t;
  using D = Float<double>;

  const T* values;
  double norm;
  double levels;
  Random random;
  std::size_t offset;
  std::uint32_t key = 0;

  /// The items of the run that begins there, which has random numbers of its own.
  [[nodiscard]] QCOMM_INLINE DitheredItems from(std::size_t first) const {
    return {values + first, norm,
            levels,         random,
            offset + first, static_cast<std::uint32_t>(random.bits(offset + first))};
  }

  QCOMM_INLINE Item operator()(int i) const {
    const double x = values[i];
    // The smaller of the two, in a form from which no compiler makes a branch.
    const auto most = D::magnitude(double{EvenLevels::overflow});
    const auto excess = D::magnitude(x / norm * levels) - most;
    const double position = D::from_bits(most + (excess & (excess >> 63)));
    const auto whole = static_cast<std::int32_t>(position);
    const auto fraction = static_cast<std::int32_t>((position - whole) * 0x1p30);
    const auto draw = static_cast<std::int32_t>(random_word(key, static_cast<Item>(i)) >> 2);
    const std::int32_t steps = (whole + int{draw < fraction}) & -int{levels != 0};
    return static_cast<Item>(2 * steps - (int{x < 0} & int{steps != 0}));
  }
};

template <class T>
struct DitheredEntries {
  using F = Float<T>;

  const std::uint32_t* items;
  EvenLevels grid;

  [[nodiscard]] QCOMM_INLINE DitheredEntries in(const void* words) const {
    return {static_cast<const std::uint32_t*>(words), grid};
  }

  [[nodiscard]] QCOMM_INLINE T background() const {
    return Float<double>::is_finite(grid.norm) ? T{0} : F::nan();
  }

  QCOMM_INLINE T operator()(int k) const {
    const std::uint32_t steps = items[k] / 2 + items[k] % 2;
    T magnitude = static_cast<T>(steps / grid.levels * grid.norm);
    if (grid.saturates) magnitude = F::saturate(magnitude);
    if (steps >= EvenLevels::overflow) magnitude = F::from_bits(F::infinity);
    return items[k] % 2 == 0 ? magnitude : -magnitude;
  }
};

/// Entries are values rounded without bias to even levels. Sums of levels stay on the levels, so
/// only each rank's own input is really rounded. With a norm of NaN, all values are NaN.
template <class T>
struct DitheredLevels {
  static constexpr bool in_words = true;

  double norm;
  int levels;
  Operation operation;
  Random random;

  [[nodiscard]] DitheredItems<T> items(const T* values, const Piece& piece) const {
    const bool usable = norm > 0;
    return {values, usable ? norm : 1, usable ? grid(piece).levels : 0, random.fork(piece.sender),
            piece.offset};
  }

  [[nodiscard]] DitheredEntries<T> entries(const Piece& piece) const {
    return {nullptr, grid(piece)};
  }

 private:
  /// A mean of c ranks lies on levels that are c times as fine.
  [[nodiscard]] EvenLevels grid(const Piece& piece) const {
    const int finer = operation == Operation::mean ? piece.contributors : 1;
    return {norm, static_cast<double>(levels) * finer, operation != Operation::sum};
  }
};

}  // namespace qcomm::detail
