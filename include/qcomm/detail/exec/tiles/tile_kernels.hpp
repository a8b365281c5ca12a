#pragma once

#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <qcomm/detail/exec/tiles/vector_kernels.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>

// The kernels that every fixed-rate codec shares. A `Format` says what a tile looks like:
//   Value, Coded<Lanes>   the element type, and a thread's share of an encoded tile in registers
//   bytes(count)          the size of a tile of `count` values
//   prepare               fills in what the bytes do not hold: the sender's random draws
//   quantize, restore     between values and Coded
//   write, read           between Coded and bytes
// and either `lossless`, or `add` where codes are added without decoding.

namespace qcomm::detail {

/// A `Merge` in plain members, since std::span is not usable on a device.
template <class T>
struct MergeJob {
  T* values;
  std::size_t count;
  std::size_t first_tile;
  const Source* sources;
  int source_count;
  std::byte* messages;
  std::size_t stride;
  std::byte* out;
  int rank;
  int contributors;
  bool seal;
  bool mean;

  [[nodiscard]] QCOMM_INLINE std::byte* message(int source) const {
    return messages + static_cast<std::size_t>(source) * stride;
  }
};

template <class Format>
QCOMM_INLINE std::size_t tile_offset(const Format& format, std::size_t tile) {
  return tile * static_cast<std::size_t>(format.bytes(tile_size));
}

template <class Format>
concept HasVectorForm = requires(const Format& format) { format.vectors(); };

/// Like `each_tile`, but it leaves to the format's vector form, if there is one, the tiles that it
/// can do.
template <class Lanes, class Kernel, class F>
QCOMM_INLINE void each_other_tile([[maybe_unused]] const Kernel& kernel, std::size_t first,
                                  std::size_t last, const F& f) {
#ifdef QCOMM_VECTORS
  if constexpr (!Lanes::is_device && HasVectorForm<decltype(kernel.format)>) {
    vectors::share_tiles(
        first, last, [&](std::size_t from) { return vectors::run_tiles(kernel, from, last); }, f);
  } else
#endif
  {
    each_tile<Lanes>(first, last, f);
  }
}

template <class Format>
struct DecodeKernel {
  static constexpr const char* label = "qcomm::decode";
  static constexpr bool is_baseline = HasVectorForm<Format> && !LosslessCodec<Format>;
  using T = typename Format::Value;

  Format format;
  const std::byte* bytes;
  T* values;
  std::size_t count;
  std::size_t first_tile;
  int sender;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    each_other_tile<Lanes>(*this, first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      const int valid = values_in_tile(count, tile);
      lanes.prefetch(values + tile * tile_size, tile_size * int{sizeof(T)});
      typename Format::template Coded<Lanes> coded;
      format.read(lanes, bytes + tile_offset(format, tile), valid, coded);
      format.prepare_to_restore(lanes, sender, first_tile + tile, coded);
      Share<Lanes, T> x;
      format.restore(lanes, coded, x);
      lanes.store(values + tile * tile_size, valid, x);
    });
  }
};

/// Writes a merged tile, and for a seal what every other rank will decode from it.
template <class Format, class Lanes, class Coded>
QCOMM_INLINE void emit(const Format& format, const Lanes& lanes,
                       const MergeJob<typename Format::Value>& job, std::size_t tile,
                       const Coded& coded) {
  const int valid = values_in_tile(job.count, tile);
  format.write(lanes, coded, valid, job.out + tile_offset(format, tile));
  if (job.seal) {
    Share<Lanes, typename Format::Value> x;
    format.restore(lanes, coded, x);
    lanes.store(job.values + tile * tile_size, valid, x);
  }
}

}  // namespace qcomm::detail
