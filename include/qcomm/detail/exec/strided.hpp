#pragma once

#include <cstddef>
#include <qcomm/detail/exec/arena.hpp>

namespace qcomm::detail {

/// Arrays of one length, each aligned to 64 bytes.
template <class X>
struct Strided {
  X* first = nullptr;
  std::size_t stride = 0;

  Strided() = default;

  /// Takes them from a `Launcher`, or from a `ByteCounter`.
  template <class Memory>
  Strided(Memory& memory, std::size_t arrays, std::size_t length)
      : stride{round_up(length, Arena<Kokkos::HostSpace>::alignment / sizeof(X))} {
    first = memory.template take<X>(arrays * stride);
  }

  QCOMM_INLINE X* operator[](std::size_t index) const { return first + index * stride; }
};

/// Stands in for a `Launcher`, to find how much memory must be lent to it.
struct ByteCounter {
  std::size_t bytes = Arena<Kokkos::HostSpace>::alignment;

  template <class X>
  X* take(std::size_t count) {
    bytes += round_up(count * sizeof(X), Arena<Kokkos::HostSpace>::alignment);
    return nullptr;
  }
};

}  // namespace qcomm::detail
