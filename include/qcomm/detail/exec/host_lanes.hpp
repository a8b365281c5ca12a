#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstring>
#include <qcomm/detail/exec/tile.hpp>

namespace qcomm::detail {

/// The CPU form: one thread holds a whole tile. A short tile goes through a padded copy, so that
/// every loop has a constant length.
struct HostLanes {
  static constexpr int width = tile_size;
  static constexpr bool is_device = false;

  static QCOMM_INLINE constexpr int quad(int q) { return q; }
  static QCOMM_INLINE constexpr int position(int i) { return i; }

  template <class T, int N>
  static QCOMM_INLINE void load(const void* from, int valid, Array<T, N>& to) {
    Array<T, N> padded;
    if (__builtin_expect(valid < N, 0)) {
      copy_short(&padded, sizeof padded, from, static_cast<std::size_t>(valid) * sizeof(T));
      from = &padded;
    }
    for (int i = 0; i < N; ++i) {
      T value;
      memcpy(&value, static_cast<const std::byte*>(from) + offset<T>(i), sizeof(T));
      to[i] = value;
    }
  }

  template <class T, int N>
  static QCOMM_INLINE void store(void* to, int valid, const Array<T, N>& from) {
    Array<T, N> padded;
    void* target = __builtin_expect(valid < N, 0) ? &padded : to;
    for (int i = 0; i < N; ++i) {
      const T value = from[i];
      memcpy(static_cast<std::byte*>(target) + offset<T>(i), &value, sizeof(T));
    }
    if (__builtin_expect(valid < N, 0)) copy_short(to, offset<T>(valid), target, offset<T>(valid));
  }

  template <class T>
  static QCOMM_INLINE T load_once(const void* from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
  }

  template <class T>
  static QCOMM_INLINE void store_once(void* to, T value) {
    memcpy(to, &value, sizeof value);
  }

  template <class T>
  static QCOMM_INLINE void store_own(void* to, T value) {
    store_once(to, value);
  }

  /// Asks for the tile that comes a few after this one. The processor's own prefetcher stops at
  /// each page, and a tile has too many instructions for loads to run far ahead.
  static QCOMM_INLINE void prefetch([[maybe_unused]] const void* tile, [[maybe_unused]] int bytes) {
#ifndef QCOMM_GPU_PASS
    constexpr std::uintptr_t distance = 4096;
    constexpr int cache_line = 64;
    const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(tile) + distance;
    for (int at = 0; at < bytes; at += cache_line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the buffer.
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + static_cast<std::uintptr_t>(at)));
    }
#endif
  }

  template <class T>
  static QCOMM_INLINE T max(T value) {
    return value;
  }

  template <class T>
  static QCOMM_INLINE T sum(T value) {
    return value;
  }

  static QCOMM_INLINE void atomic_max(std::uint64_t* total, std::uint64_t value) {
    Kokkos::atomic_fetch_max(total, value);
  }

  static QCOMM_INLINE void atomic_add(std::uint64_t* total, std::uint64_t value) {
    Kokkos::atomic_fetch_add(total, value);
  }

 private:
  template <class T>
  static QCOMM_INLINE std::size_t offset(int index) {
    return static_cast<std::size_t>(index) * sizeof(T);
  }

  static KOKKOS_FUNCTION __attribute__((noinline)) void copy_short(void* to, std::size_t room,
                                                                   const void* from,
                                                                   std::size_t bytes) {
    memcpy(to, from, bytes);
    memset(static_cast<std::byte*>(to) + bytes, 0, room - bytes);
  }
};

}  // namespace qcomm::detail
