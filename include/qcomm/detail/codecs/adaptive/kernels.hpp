#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/random.hpp>
#include <qcomm/detail/codecs/adaptive/tile_vectors.hpp>
#include <qcomm/detail/exec/tiles/tile_kernels.hpp>

// The tile kernels of `AdaptiveQuantizer`. All ranks rotate with the same signs, so messages are
// added as they are, and only a rank's own values and the result are transformed.

namespace qcomm::detail {

/// Like `each_tile`, but it leaves to `in_vectors(form, first)` the tiles that this can do.
template <class Lanes, class T, class InVectors, class F>
QCOMM_INLINE void each_unusual_tile(std::size_t first, std::size_t last,
                                    [[maybe_unused]] const InVectors& in_vectors, const F& f) {
#ifdef QCOMM_VECTORS
  if constexpr (!Lanes::is_device && std::is_same_v<T, float>) {
    vectors::share_tiles(
        first, last, [&](std::size_t from) { return in_vectors(vectors::AdaptiveForm<T>{}, from); },
        f);
  } else
#endif
  {
    each_tile<Lanes>(first, last, f);
  }
}

/// What the kernels know of a stretch of a message.
template <class T>
struct AdaptiveTiles {
  TileGroups groups;
  std::size_t first_tile;  ///< In the call.
  Random random;
  Array<std::uint32_t, 4> negated;  ///< A bit for each position in a tile.
  RoundedProduct<T> product{};

  template <class Lanes>
  [[nodiscard]] QCOMM_INLINE bool is_negated(const Lanes& lanes, int i) const {
    return (negated[i / (Lanes::width / 4)] >> lanes.position(i) % 32 & 1) != 0;
  }

  template <class Lanes>
  QCOMM_INLINE void get_signs(const Lanes& lanes, Share<Lanes, T>& signs) const {
    for (int i = 0; i < Lanes::width; ++i) signs[i] = is_negated(lanes, i) ? -1 : 1;
  }

  template <class Lanes>
  QCOMM_INLINE TileScale<T> scale(const Lanes& lanes, const std::byte* message,
                                  std::size_t tile) const {
    return {lanes.template load_once<std::uint16_t>(message + groups.scale_at(tile))};
  }

  [[nodiscard]] QCOMM_INLINE TileCodes<T> codes(TilePlace place, int sender,
                                                std::size_t tile) const {
    const std::uint64_t draw = random.fork(sender).bits(first_tile + tile);
    return {place.width(), static_cast<std::uint32_t>(draw),
            static_cast<std::uint32_t>(draw >> 32)};
  }

  /// Reads a tile that has codes, and returns by what to multiply `x` for its shifted values.
  template <class Lanes>
  QCOMM_INLINE T read(const Lanes& lanes, const std::byte* message, TilePlace place, int sender,
                      std::size_t tile, Share<Lanes, T>& x) const {
    const TileCodes<T> own = codes(place, sender, tile);
    own.read(lanes, message + groups.start_for(tile) + place.offset(), x);
    return scale(lanes, message, tile).shifted() / own.reach();
  }

  template <class Lanes>
  QCOMM_INLINE void multiply(Share<Lanes, T>& x, T factor) const {
    for (int i = 0; i < Lanes::width; ++i) x[i] = product(x[i], factor);
  }
};

/// Rotates this rank's values and adds the messages to them. It writes each tile's scale to the
/// output, and leaves its shifted values for `QuantizeRotated`.
template <class T>
struct RotateAndAdd {
  static constexpr const char* label = "qcomm::rotate";
  static constexpr bool is_baseline = true;
  using F = Float<T>;

  AdaptiveTiles<T> tiles;
  MergeJob<T> job;
  const std::int32_t* places;  ///< Of the sources' tiles.
  T* rotated;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    alignas(64) Share<Lanes, T> signs;
    tiles.get_signs(lanes, signs);
    const auto in_vectors = [&](auto form, std::size_t from) {
      return form.add(*this, signs, from, last);
    };
    each_unusual_tile<Lanes, T>(first, last, in_vectors, [&](std::size_t tile) QCOMM_LAMBDA {
      alignas(64) Share<Lanes, T> x;
      int shift = 0;
      typename F::Bits largest = 0;
      for (;; shift = TileScale<T>::extreme) {  // A tile that overflows is added again.
        add_up(lanes, tile, signs, shift, x);
        largest = lanes.max(largest_magnitude(x));
        if (largest < F::infinity || shift != 0) break;
      }
      TileScale<T> scale = TileScale<T>::of(largest, shift);
      if (scale.has_codes() && scale.shift() != shift)
        tiles.template multiply<Lanes>(x, F::power_of_two(shift - scale.shift()));
      if (scale.shift() > 0 && job.seal && !job.mean && job.source_count != 0 &&
          overflows(lanes, x))
        scale.bits = TileScale<T>::not_finite;
      lanes.store_once(job.out + tiles.groups.scale_at(tile),
                       static_cast<std::uint16_t>(scale.bits));
      lanes.store(rotated + tile * tile_size, tile_size, x);
    });
  }

 private:
  template <class Lanes>
  QCOMM_INLINE void add_up(const Lanes& lanes, std::size_t tile, const Share<Lanes, T>& signs,
                           int shift, Share<Lanes, T>& sum) const {
    load_tile(lanes, job.values, job.count, tile, sum);
    for (int i = 0; i < Lanes::width; ++i) {
      // A GPU has no registers to spare for the signs.
      sum[i] = !Lanes::is_device            ? sum[i] * signs[i]
               : tiles.is_negated(lanes, i) ? -sum[i]
                                            : sum[i];
    }
    if (shift != 0) tiles.template multiply<Lanes>(sum, F::power_of_two(-shift));
    rotate_tile<false>(lanes, sum);
    for (int s = 0; s < job.source_count; ++s) {
      const TileScale<T> scale = tiles.scale(lanes, job.message(s), tile);
      if (scale.bits == TileScale<T>::not_finite) sum[0] = F::nan();
      if (!scale.has_codes()) continue;
      const Source source = job.sources[s];
      const TilePlace place{places[static_cast<std::size_t>(s) * tiles.groups.tiles() + tile]};
      alignas(64) Share<Lanes, T> x;
      T factor = tiles.read(lanes, job.message(s), place, source.rank, tile, x);
      if (job.mean) factor *= static_cast<T>(source.contributors);
      if (scale.shift() != shift) {
        tiles.template multiply<Lanes>(x, factor);
        factor = F::power_of_two(scale.shift() - shift);
      }
      for (int i = 0; i < Lanes::width; ++i) sum[i] += tiles.product(x[i], factor);
    }
    if (job.mean && job.contributors != 1)
      tiles.template multiply<Lanes>(sum, 1 / static_cast<T>(job.contributors));
  }

  /// Whether a value of this shifted tile is too large for `T`, by more than the rounding. A
  /// decoder cannot tell that from the quantizer's error, which it cuts off.
  template <class Lanes>
  QCOMM_INLINE bool overflows(const Lanes& lanes, Share<Lanes, T> x) const {
    rotate_tile<true>(lanes, x);
    const T limit = F::power_of_two(F::bias + 8 - TileScale<T>::extreme) * T{1 + 0x1p-18};
    return F::from_bits(lanes.max(largest_magnitude(x))) > limit;
  }
};

template <class T>
struct QuantizeRotated {
  static constexpr const char* label = "qcomm::quantize";
  static constexpr bool is_baseline = true;

  AdaptiveTiles<T> tiles;
  const T* rotated;
  const std::int32_t* places;
  std::byte* message;
  int sender;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    const auto in_vectors = [&](auto form, std::size_t from) {
      return form.quantize(*this, from, last);
    };
    each_unusual_tile<Lanes, T>(first, last, in_vectors, [&](std::size_t tile) QCOMM_LAMBDA {
      const TilePlace place{places[tile]};
      if (place.width() == 0) return;
      const TileCodes<T> codes = tiles.codes(place, sender, tile);
      alignas(64) Share<Lanes, T> x;
      lanes.load(rotated + tile * tile_size, tile_size, x);
      codes.write(lanes, x, codes.reach() / tiles.scale(lanes, message, tile).shifted(),
                  message + tiles.groups.start_for(tile) + place.offset());
    });
  }
};

template <class T>
struct DecodeRotated {
  static constexpr const char* label = "qcomm::decode";
  static constexpr bool is_baseline = true;
  using F = Float<T>;

  AdaptiveTiles<T> tiles;
  const std::byte* message;
  const std::int32_t* places;
  T* values;
  int sender;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    alignas(64) Share<Lanes, T> signs;
    tiles.get_signs(lanes, signs);
    const auto in_vectors = [&](auto form, std::size_t from) {
      return form.decode(*this, signs, from, last);
    };
    each_unusual_tile<Lanes, T>(first, last, in_vectors, [&](std::size_t tile) QCOMM_LAMBDA {
      lanes.prefetch(values + tile * tile_size, tile_size * int{sizeof(T)});
      const TileScale<T> scale = tiles.scale(lanes, message, tile);
      alignas(64) Share<Lanes, T> x;
      if (scale.has_codes()) {
        const T factor = tiles.read(lanes, message, {places[tile]}, sender, tile, x) / tile_size;
        rotate_tile<true>(lanes, x);
        for (int i = 0; i < Lanes::width; ++i) x[i] = x[i] * factor * signs[i];
        if (scale.shift() != 0) {
          const T power = F::power_of_two(scale.shift());
          for (int i = 0; i < Lanes::width; ++i) x[i] = F::saturate(x[i] * power);
        }
      } else {
        fill(x, scale.bits == TileScale<T>::zero ? T{0} : F::nan());
      }
      lanes.store(values + tile * tile_size, values_in_tile(tiles.groups.count, tile), x);
    });
  }
};

}  // namespace qcomm::detail
