#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/tile.hpp>
#include <type_traits>

namespace qcomm::detail {

/// The threads that share a tile: a warp, or half of a wavefront of 64.
inline constexpr int warp_size = 32;

/// The GPU form: each thread holds four adjacent values of a tile, so a warp's accesses are
/// coalesced and up to 16 bytes wide. `Warp` has the thread's `lane()`, `max` and `sum` over the
/// warp, and `may_write()`, which only a simulation ever denies.
template <class Warp>
struct WarpLanes {
  static constexpr int width = tile_size / warp_size;

  Warp warp;

  [[nodiscard]] QCOMM_INLINE int first() const { return warp.lane() * width; }

  template <class T, int N>
  QCOMM_INLINE void load(const void* from, int valid, Array<T, N>& to) const {
    const int begin = warp.lane() * N;
    const auto* own = static_cast<const Packet<T, 1>*>(from) + begin;
    if (is_whole<T, N>(from, valid)) {
      const Packet<T, N> packet = *reinterpret_cast<const Packet<T, N>*>(own);
      for (int i = 0; i < N; ++i) to[i] = packet.values[i];
    } else {
      for (int i = 0; i < N; ++i) to[i] = begin + i < valid ? own[i].values.at[0] : T{0};
    }
  }

  template <class T, int N>
  QCOMM_INLINE void store(void* to, int valid, const Array<T, N>& from) const {
    if (!warp.may_write()) return;
    const int begin = warp.lane() * N;
    auto* own = static_cast<Packet<T, 1>*>(to) + begin;
    if (is_whole<T, N>(to, valid)) {
      store_packet(reinterpret_cast<Packet<T, N>*>(own), from);
    } else {
      for (int i = 0; i < N; ++i) {
        if (begin + i < valid) own[i] = {{{from[i]}}};
      }
    }
  }

  template <class T>
  [[nodiscard]] QCOMM_INLINE T load_once(const void* from) const {
    return static_cast<const Packet<T, 1>*>(from)->values.at[0];
  }

  template <class T>
  QCOMM_INLINE void store_once(void* to, T value) const {
    if (leads()) *static_cast<Packet<T, 1>*>(to) = {{{value}}};
  }

  /// Other warps hide the latency of memory.
  QCOMM_INLINE void prefetch(const void* /*tile*/, int /*bytes*/) const {}

  template <class T>
  [[nodiscard]] QCOMM_INLINE T max(T value) const {
    return warp.max(value);
  }

  template <class T>
  [[nodiscard]] QCOMM_INLINE T sum(T value) const {
    return warp.sum(value);
  }

  QCOMM_INLINE void atomic_max(std::uint64_t* total, std::uint64_t value) const {
    if (leads()) Kokkos::atomic_fetch_max(total, value);
  }

  QCOMM_INLINE void atomic_add(std::uint64_t* total, std::uint64_t value) const {
    if (leads()) Kokkos::atomic_fetch_add(total, value);
  }

 private:
  /// Its alignment makes the compiler move it with one instruction for each 16 bytes.
  template <class T, int N>
  struct __attribute__((may_alias)) Packet {
    alignas(lesser(sizeof(Array<T, N>), std::size_t{16})) Array<T, N> values;
  };

  template <class T, int N>
  static QCOMM_INLINE void store_packet(Packet<T, N>* to, const Array<T, N>& from) {
#ifdef __CUDA_ARCH__
    // nvcc splits a plain assignment into single values, whatever its alignment.
    if constexpr (sizeof from >= sizeof(uint2)) {
      using Vector = std::conditional_t<sizeof from == sizeof(uint2), uint2, uint4>;
      constexpr int count = sizeof from / sizeof(Vector);
      const auto vectors = bit_copy<Array<Vector, count>>(from);
      for (int i = 0; i < count; ++i) __stwb(reinterpret_cast<Vector*>(to) + i, vectors[i]);
    } else
#endif
    {
      *to = {from};
    }
  }

  /// The same for the whole warp. A subview may start on any element.
  template <class T, int N>
  static QCOMM_INLINE bool is_whole(const void* tile, int valid) {
    return valid == warp_size * N &&
           reinterpret_cast<std::uintptr_t>(tile) % alignof(Packet<T, N>) == 0;
  }

  [[nodiscard]] QCOMM_INLINE bool leads() const { return warp.lane() == 0 && warp.may_write(); }
};

/// Deals a kernel's tiles to teams of warps: one tile each, unless it names a `tiles_per_warp`.
template <class Kernel>
struct WarpGrid {
  static constexpr int warps_per_team = 8;
  static constexpr std::size_t tiles_per_warp = [] {
    if constexpr (requires { Kernel::tiles_per_warp; }) {
      return Kernel::tiles_per_warp;
    } else {
      return std::size_t{1};
    }
  }();

  Kernel kernel;
  std::size_t tiles;

  [[nodiscard]] std::size_t teams() const {
    return divide_up(tiles, tiles_per_warp * warps_per_team);
  }

  template <class Warp>
  QCOMM_INLINE void operator()(int team, int warp_in_team, const Warp& warp) const {
    const std::size_t index =
        static_cast<std::size_t>(team) * warps_per_team + static_cast<std::size_t>(warp_in_team);
    const std::size_t first = index * tiles_per_warp;
    if (first >= tiles) return;
    const std::size_t last =
        tiles_per_warp == 1 ? first + 1 : lesser(first + tiles_per_warp, tiles);
    kernel(WarpLanes<Warp>{warp}, first, last);
  }
};

/// A launch must cover megabytes to outweigh its latency, so a device gets large messages.
struct DeviceTuning {
  static constexpr bool is_device = true;
  static constexpr std::size_t message_bytes = std::size_t{8} << 20;
  static constexpr std::size_t scratch_budget = std::size_t{256} << 20;
};

}  // namespace qcomm::detail
