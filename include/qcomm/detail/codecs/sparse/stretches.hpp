#pragma once

#include <cstddef>
#include <qcomm/detail/codecs/bounded/grid.hpp>
#include <qcomm/detail/exec/launcher.hpp>

namespace qcomm::detail {

/// An array as the parts of a job.
template <class T>
struct Stretches {
  static constexpr std::size_t length = 16384;

  T* values;
  std::size_t count;

  [[nodiscard]] std::size_t parts() const { return divide_up(count, length); }
  [[nodiscard]] QCOMM_INLINE T* first(std::size_t part) const { return values + part * length; }
  [[nodiscard]] QCOMM_INLINE int size(std::size_t part) const {
    return static_cast<int>(lesser(count - part * length, std::size_t{length}));
  }
};

template <class T>
QCOMM_INLINE Level<T> magnitude_bits(T x) {
  return static_cast<Level<T>>(Float<T>::magnitude(x));
}

}  // namespace qcomm::detail
