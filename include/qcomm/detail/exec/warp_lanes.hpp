#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/tile.hpp>
#include <type_traits>

namespace qcomm::detail {

/// The threads that share a tile. A warp then works on four tiles at once, so that what is done
/// once for a tile, such as hashing and dividing, costs a quarter as much, and each thread has four
/// loads in flight.
inline constexpr int subwarp_size = 8;

/// The GPU form. The threads take quads in turn, so that their accesses are coalesced and up to 16
/// bytes wide. `Subwarp` has the thread's `lane()`, `max`, `sum` and `from_partner`, and
/// `may_write()`, which only a simulation ever denies.
template <class Subwarp>
struct WarpLanes {
  static constexpr int width = tile_size / subwarp_size;
  static constexpr int quads = width / 4;
  static constexpr bool is_device = true;

  Subwarp threads;

  [[nodiscard]] QCOMM_INLINE int quad(int q) const { return q * subwarp_size + threads.lane(); }
  [[nodiscard]] QCOMM_INLINE int position(int i) const { return 4 * quad(i / 4) + i % 4; }

  /// The array has an element for each value, or for each quad.
  template <class T, int N>
  QCOMM_INLINE void load(const void* from, int valid, Array<T, N>& to) const {
    constexpr int n = N / quads;
    if (is_whole<T, n>(from, valid)) {
      for (int q = 0; q < quads; ++q) {
        const Packet<T, n> packet = static_cast<const Packet<T, n>*>(from)[quad(q)];
        for (int i = 0; i < n; ++i) to[q * n + i] = packet.values[i];
      }
      return;
    }
    for (int i = 0; i < N; ++i) {
      const int at = quad(i / n) * n + i % n;
      to[i] = at < valid ? static_cast<const Packet<T, 1>*>(from)[at].values[0] : T{0};
    }
  }

  template <class T, int N>
  QCOMM_INLINE void store(void* to, int valid, const Array<T, N>& from) const {
    constexpr int n = N / quads;
    if (!threads.may_write()) return;
    if (is_whole<T, n>(to, valid)) {
      for (int q = 0; q < quads; ++q) {
        Array<T, n> values;
        for (int i = 0; i < n; ++i) values[i] = from[q * n + i];
        store_packet(static_cast<Packet<T, n>*>(to) + quad(q), values);
      }
      return;
    }
    for (int i = 0; i < N; ++i) {
      const int at = quad(i / n) * n + i % n;
      if (at < valid) static_cast<Packet<T, 1>*>(to)[at] = {{{from[i]}}};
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

  template <class T>
  QCOMM_INLINE void store_own(void* to, T value) const {
    if (threads.may_write()) *static_cast<Packet<T, 1>*>(to) = {{{value}}};
  }

  template <class T, int N>
  [[nodiscard]] QCOMM_INLINE Array<T, N> from_partner(const Array<T, N>& own, int distance) const {
    return threads.from_partner(own, distance);
  }

  /// Other warps hide the latency of memory.
  QCOMM_INLINE void prefetch(const void* /*tile*/, int /*bytes*/) const {}

  template <class T>
  [[nodiscard]] QCOMM_INLINE T max(T value) const {
    return threads.max(value);
  }

  template <class T>
  [[nodiscard]] QCOMM_INLINE T sum(T value) const {
    return threads.sum(value);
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

  /// The same for all threads of a tile. A subview may start on any element.
  template <class T, int N>
  static QCOMM_INLINE bool is_whole(const void* tile, int valid) {
    return valid == tile_size / 4 * N &&
           reinterpret_cast<std::uintptr_t>(tile) % alignof(Packet<T, N>) == 0;
  }

  [[nodiscard]] QCOMM_INLINE bool leads() const {
    return threads.lane() == 0 && threads.may_write();
  }
};

/// Deals a kernel's tiles to subwarps, one each. A kernel that `reduces` ends each run of tiles
/// with an atomic operation, so it gets longer runs, as far as they leave the device busy.
template <class Kernel>
struct TileGrid {
  static constexpr int threads_per_block = 256;
  static constexpr bool reduces = requires { requires Kernel::reduces; };

  Kernel kernel;
  std::size_t tiles;
  std::size_t run = reduces ? lesser<std::size_t>(4 + tiles / 32768, 64) : 1;

  [[nodiscard]] std::size_t blocks() const {
    return divide_up(tiles, run * (threads_per_block / subwarp_size));
  }

  /// `index` counts the subwarps of all blocks.
  template <class Subwarp>
  QCOMM_INLINE void operator()(std::size_t index, const Subwarp& threads) const {
    const std::size_t first = reduces ? index * run : index;
    if (first >= tiles) return;
    kernel(WarpLanes<Subwarp>{threads}, first, reduces ? lesser(first + run, tiles) : first + 1);
  }
};

/// A launch must cover megabytes to outweigh its latency, so a device gets large messages.
struct DeviceTuning {
  static constexpr bool is_device = true;
  static constexpr std::size_t message_bytes = std::size_t{8} << 20;
  static constexpr std::size_t scratch_budget = std::size_t{256} << 20;
  /// A message whose size varies gets so many times the room. It fills only a part of that, and the
  /// host must wait for each batch's sizes.
  static constexpr std::size_t varying_factor = 4;
  /// The most values for which a codec holds scratch memory at once.
  static constexpr std::size_t values_in_round = std::size_t{8} << 20;
};

}  // namespace qcomm::detail
