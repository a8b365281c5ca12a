#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/detail/codecs/adaptive/rotation_vectors.hpp>
#include <qcomm/detail/codecs/adaptive/widths.hpp>
#include <qcomm/detail/exec/tiles/vector_kernels.hpp>
#include <utility>

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

/// The kernels of `AdaptiveQuantizer` for whole tiles of floats that are not shifted, with the same
/// bits. Each runs from tile `first` on, and returns the first tile that it has left.
template <class T>  // So that only its callers compile it.
class AdaptiveForm {
  using Tile = Array<T, tile_size>;
  using Scale = TileScale<T>;

 public:
  template <class Kernel>
  static QCOMM_VECTOR_KERNEL std::size_t add(const Kernel& given, const Tile& signs,
                                             std::size_t first, std::size_t last) {
    const Kernel kernel = given;  // Stores through byte pointers cannot alias a copy.
    const auto& job = kernel.job;
    const bool is_wide = wide_are_active();
    for (; first < lesser(last, job.count / tile_size); ++first) {
      const T* const values = job.values + first * tile_size;
      T* const sum = kernel.rotated + first * tile_size;
      HostLanes::prefetch(values, tile_size * int{sizeof(T)});
      std::int32_t largest = is_wide ? WideTileRotation<T>::rotate(values, signs, sum)
                                     : TileRotation<T>::rotate(values, signs, sum);
      if (job.source_count != 0) {
        if (!add_sources(kernel, first, sum)) break;
        const T weight = job.mean ? 1 / static_cast<T>(job.contributors) : 1;
        Ints most{};
        QCOMM_UNROLLED
        for (int i = 0; i < in_tile; ++i) {
          const Floats x = load(sum, i) * weight;
          store(sum, i, x);
          most = larger(most, magnitudes(x));
        }
        largest = largest_of(most);
      }
      const Scale scale = Scale::of(largest, 0);
      if (scale.bits != Scale::zero && scale.shift() != 0) break;
      HostLanes::store_once(job.out + kernel.tiles.groups.scale_at(first),
                            static_cast<std::uint16_t>(scale.bits));
    }
    return first;
  }

  template <class Kernel>
  static QCOMM_VECTOR_KERNEL std::size_t quantize(const Kernel& given, std::size_t first,
                                                  std::size_t last) {
    const Kernel kernel = given;
    for (; first < last; ++first) {
      const TilePlace place{kernel.places[first]};
      if (place.width() == 0) continue;
      if (place.width() > widest) break;
      const TileCodes<T> codes = kernel.tiles.codes(place, kernel.sender, first);
      const Scale scale = kernel.tiles.scale(HostLanes{}, kernel.message, first);
      coder(place).write(kernel.rotated + first * tile_size, codes.reach() / scale.shifted(),
                         codes.first, codes.step,
                         kernel.message + kernel.tiles.groups.start_for(first) + place.offset());
    }
    return first;
  }

  template <class Kernel>
  static QCOMM_VECTOR_KERNEL std::size_t decode(const Kernel& given, const Tile& signs,
                                                std::size_t first, std::size_t last) {
    const Kernel kernel = given;
    const bool is_wide = wide_are_active();
    last = lesser(last, kernel.tiles.groups.count / tile_size);
    for (int count = batch; count == batch;) {
      alignas(64) Array<Tile, batch> x;
      Array<T, batch> factors;
      for (count = 0; count < batch && first + static_cast<std::size_t>(count) < last; ++count) {
        const std::size_t tile = first + static_cast<std::size_t>(count);
        factors[count] = read(kernel.tiles, kernel.message, {kernel.places[tile]}, kernel.sender,
                              tile, x[count]) /
                         tile_size;
        if (factors[count] == 0) break;
      }
      for (int t = 0; t < count; ++t, ++first) {
        T* const values = kernel.values + first * tile_size;
        HostLanes::prefetch(values, tile_size * int{sizeof(T)});
        is_wide ? WideTileRotation<T>::rotate_back(x[t], factors[t], signs, values)
                : TileRotation<T>::rotate_back(x[t], factors[t], signs, values);
      }
    }
    return first;
  }

 private:
  static constexpr int widest = 16;

  /// `TileCodes` for one width, so that all shifts are constants.
  template <int Width>
  struct Codes {
    static constexpr std::uint32_t top = ~0U << (32 - Width);
    static constexpr std::ptrdiff_t whole_bytes = std::ptrdiff_t{32} * (Width / 2);

    static QCOMM_VECTOR_KERNEL void write(const T* x, T gain, std::uint32_t first,
                                          std::uint32_t step, std::byte* to) {
      Words dither = first + Words{0, 1, 2, 3, 4, 5, 6, 7} * step;
      Words word{};
      QCOMM_UNROLLED
      for (int row = 0; row < tile_rows; ++row, dither += tile_columns * step) {
        const int at = row * Width % 32;
        const Words sum = as<Words>(__builtin_convertvector(load(x, row) * gain, Ints)) + dither;
        const Words code = sum >> (32 - Width);
        word |= code << at;
        if (at + Width < 32) continue;
        store(to, row * Width / 32, word);
        word = at + Width == 32 ? Words{} : code >> (32 - at) % 32;
      }
      if constexpr (Width % 2 != 0) {
        const Bytes halves = swap_middle(as<Bytes>(narrow(as<Ints>(word), Ints{})));
        std::memcpy(to + whole_bytes, &halves, sizeof(EightShorts));
      }
    }

    static QCOMM_VECTOR_KERNEL void read(const std::byte* from, std::uint32_t first,
                                         std::uint32_t step, T* x) {
      Words dither = first - (0x80000000U >> Width) + Words{0, 1, 2, 3, 4, 5, 6, 7} * step;
      Words word = word_at(from, 0);
      QCOMM_UNROLLED
      for (int row = 0; row < tile_rows; ++row, dither += tile_columns * step) {
        const int end = row * Width % 32 + Width;
        Words code = end <= 32 ? word << (32 - end) % 32 : word >> end % 32;
        if (end >= 32 && row + 1 < tile_rows) word = word_at(from, row * Width / 32 + 1);
        if (end > 32) code |= word << (64 - end) % 32;
        store(x, row, __builtin_convertvector(as<Ints>((code & top) - dither), Floats));
      }
    }

    static QCOMM_VECTOR_INLINE Words word_at(const std::byte* from, int index) {
      if (index < Width / 2) return load<Words>(from, index);
      EightShorts halves;
      std::memcpy(&halves, from + whole_bytes, sizeof halves);
      return __builtin_convertvector(halves, Words);
    }
  };

  struct Coder {
    void (*write)(const T*, T, std::uint32_t, std::uint32_t, std::byte*);
    void (*read)(const std::byte*, std::uint32_t, std::uint32_t, T*);
  };

  static const Coder& coder(TilePlace place) {
    static constexpr auto all = []<int... Less>(std::integer_sequence<int, Less...>) {
      return std::array{Coder{&Codes<Less + 1>::write, &Codes<Less + 1>::read}...};
    }(std::make_integer_sequence<int, widest>{});
    return all[static_cast<std::size_t>(place.width() - 1)];
  }

  /// Like `AdaptiveTiles::read`. It returns 0 for a tile that is not a usual one.
  template <class Tiles>
  static QCOMM_VECTOR_INLINE T read(const Tiles& tiles, const std::byte* message, TilePlace place,
                                    int sender, std::size_t tile, Tile& x) {
    const Scale scale = tiles.scale(HostLanes{}, message, tile);
    if (scale.shift() != 0 || place.width() > widest) return 0;
    const TileCodes<T> codes = tiles.codes(place, sender, tile);
    coder(place).read(message + tiles.groups.start_for(tile) + place.offset(), codes.first,
                      codes.step, x.at);
    return scale.shifted() / codes.reach();
  }

  template <class Kernel>
  static QCOMM_VECTOR_INLINE bool add_sources(const Kernel& kernel, std::size_t tile, T* sum) {
    const auto& job = kernel.job;
    for (int s = 0; s < job.source_count; ++s) {
      if (kernel.tiles.scale(HostLanes{}, job.message(s), tile).bits == Scale::zero) continue;
      const std::size_t at = static_cast<std::size_t>(s) * kernel.tiles.groups.tiles() + tile;
      alignas(64) Tile x;
      T factor =
          read(kernel.tiles, job.message(s), {kernel.places[at]}, job.sources[s].rank, tile, x);
      if (factor == 0) return false;
      if (job.mean) factor *= static_cast<T>(job.sources[s].contributors);
      QCOMM_UNROLLED
      for (int i = 0; i < in_tile; ++i) AddTo{sum, sum, factor}(i, load(x.at, i));
    }
    return true;
  }
};

}  // namespace qcomm::detail::vectors

#endif
