#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/detail/exec/vectors.hpp>

// The tile kernels in explicit vectors, for whole tiles of floats in the usual range. They give the
// bits of the general kernels, to which they leave every other tile. A `Format` offers them through
// `vectors()`, which returns an object with these members:
//   tiles_at_once               how many tiles go through each step together
//   can_decode(bytes)           whether the encoded tile is a usual one
//   can_encode(largest)         the same for the bits of a tile's largest magnitude
//   gain(largest)               what `encode` needs of that and takes long to compute
//   draw(sender, tile, encodes, draws)   sets the tile's random `Draws`
//   decode(bytes, draws, use)   calls `use(index, vector)` for each vector of the tile
//   encode(values, largest, gain, draws, bytes, restored)   `restored` may be null

#ifdef QCOMM_VECTORS

namespace qcomm::detail::vectors {

/// Gives the tiles to `in_vectors(first)`, which returns the first that it has left, and that one
/// to `general`.
template <class InVectors, class General>
QCOMM_INLINE void share_tiles(std::size_t first, std::size_t last, const InVectors& in_vectors,
                              const General& general) {
  const bool has_vectors = are_active();
  for (std::size_t tile = first; tile < last; ++tile) {
    if (has_vectors) tile = in_vectors(tile);
    if (tile < last) general(tile);
  }
}

struct Store {
  void* to;

  QCOMM_VECTOR_INLINE void operator()(int index, Floats x) const { store(to, index, x); }
};

struct AddTo {
  const float* from;
  float* to;
  float weight;

  QCOMM_VECTOR_INLINE void operator()(int index, Floats x) const {
    store(to, index, load(from, index) + rounded(x * weight));
  }
};

/// The base of a form that rounds without random numbers.
struct NoDraws {
  struct Draws {};

  static void draw(int /*sender*/, std::size_t /*tile*/, bool /*encodes*/, Draws& /*draws*/) {}
};

/// A quantizer's step on one tile is mostly a chain of operations that wait for each other. So it
/// takes this many tiles through each step.
inline constexpr int batch = 4;

/// A few tiles of one format, from `first` on.
template <class Form>
struct Tiles {
  static constexpr int most = Form::tiles_at_once;

  Form form;
  std::size_t bytes;  ///< Of one.
  std::size_t first = 0;
  int count = 0;
  Array<typename Form::Draws, most> draws{};

  [[nodiscard]] std::size_t at(int t) const { return first + static_cast<std::size_t>(t); }

  /// Moves on to the next tiles before `last`, and returns whether there are any.
  bool advance(std::size_t last) {
    first = at(count);
    count = first < last ? static_cast<int>(lesser(last - first, std::size_t{most})) : 0;
    return count != 0;
  }

  /// Drops the first tile of the message that is no usual one, and those after it.
  QCOMM_VECTOR_INLINE void keep_usual(const std::byte* message) {
    int usual = 0;
    while (usual < count && form.can_decode(message + at(usual) * bytes)) ++usual;
    count = usual;
  }

  QCOMM_VECTOR_INLINE void draw(int sender, std::size_t first_tile, bool encodes) {
    for (int t = 0; t < count; ++t) form.draw(sender, first_tile + at(t), encodes, draws[t]);
  }
};

template <class Format>
auto tiles_of(const Format& format, std::size_t first) {
  return Tiles<decltype(format.vectors())>{
      format.vectors(), static_cast<std::size_t>(format.bytes(tile_size)), first};
}

/// Runs a `DecodeKernel` from tile `first` on, and returns the first tile that it has left.
template <class Kernel>
  requires requires { &Kernel::sender; }
QCOMM_VECTOR_KERNEL std::size_t run_tiles(const Kernel& given, std::size_t first,
                                          std::size_t last) {
  const Kernel kernel = given;  // Stores through byte pointers cannot alias a copy.
  auto tiles = tiles_of(kernel.format, first);
  while (tiles.advance(lesser(last, kernel.count / tile_size))) {
    tiles.keep_usual(kernel.bytes);
    tiles.draw(kernel.sender, kernel.first_tile, false);
    for (int t = 0; t < tiles.count; ++t) {
      float* const values = kernel.values + tiles.at(t) * tile_size;
      HostLanes::prefetch(values, tile_size * int{sizeof(float)});
      tiles.form.decode(kernel.bytes + tiles.at(t) * tiles.bytes, tiles.draws[t], Store{values});
    }
    if (tiles.count != decltype(tiles)::most) break;
  }
  return tiles.at(tiles.count);
}

/// Adds the tiles of the messages to `values`, into `sums`, and divides them as a mean needs.
template <class Kernel, class Form>
QCOMM_VECTOR_INLINE void add_up(const Kernel& kernel, Tiles<Form>& tiles, const float* values,
                                float* sums) {
  const auto& job = kernel.job;
  for (int s = 0; s < job.source_count; ++s, values = sums) {
    tiles.keep_usual(job.message(s));
    tiles.draw(job.sources[s].rank, job.first_tile, false);
    const float weight = kernel.divisor(job.sources[s].contributors, false);
    for (int t = 0; t < tiles.count; ++t) {
      const std::byte* const bytes = job.message(s) + tiles.at(t) * tiles.bytes;
      const AddTo add{values + std::ptrdiff_t{t} * tile_size, sums + std::ptrdiff_t{t} * tile_size,
                      weight};
      if (s == 0) HostLanes::prefetch(add.from, tile_size * int{sizeof(float)});
      tiles.form.decode(bytes, tiles.draws[t], add);
    }
  }
  const float by = kernel.divisor(job.contributors, job.seal);
  if (by == 1) return;
  if ((Float<float>::magnitude(by) & Float<float>::fraction_mask) == 0) {  // A power of two.
    for (int i = 0; i < tiles.count * in_tile; ++i) store(sums, i, load(sums, i) * (1 / by));
  } else {
    for (int i = 0; i < tiles.count * in_tile; ++i) store(sums, i, load(sums, i) / by);
  }
}

QCOMM_VECTOR_INLINE std::int32_t largest_in_tile(const float* values) {
  Ints even{};
  Ints odd{};
  for (int i = 0; i < in_tile; i += 2) {
    even = larger(even, magnitudes(load(values, i)));
    odd = larger(odd, magnitudes(load(values, i + 1)));
  }
  return largest_of(larger(even, odd));
}

/// Runs an `AddValuesKernel` from tile `first` on, and returns the first tile that it has left.
template <class Kernel>
  requires requires { &Kernel::job; }
QCOMM_VECTOR_KERNEL std::size_t run_tiles(const Kernel& given, std::size_t first,
                                          std::size_t last) {
  const Kernel kernel = given;
  const auto& job = kernel.job;
  auto tiles = tiles_of(kernel.format, first);
  constexpr int most = decltype(tiles)::most;
  while (tiles.advance(lesser(last, job.count / tile_size))) {
    alignas(sizeof(Floats)) Array<float, most * tile_size> sums;
    float* const own = job.values + tiles.first * tile_size;
    if (job.source_count != 0) add_up(kernel, tiles, own, sums.at);
    const float* const values = job.source_count != 0 ? sums.at : own;
    Array<float, most> largest;
    Array<float, most> gains;
    for (int t = 0; t < tiles.count; ++t) {
      const float* const tile = values + std::ptrdiff_t{t} * tile_size;
      if (job.source_count == 0) HostLanes::prefetch(tile, tile_size * int{sizeof(float)});
      const std::int32_t bits = largest_in_tile(tile);
      largest[t] = Float<float>::from_bits(bits);
      if (!tiles.form.can_encode(bits)) tiles.count = t;
      gains[t] = tiles.form.gain(largest[t]);
    }
    tiles.draw(job.rank, job.first_tile, true);
    for (int t = 0; t < tiles.count; ++t) {
      const std::ptrdiff_t at = std::ptrdiff_t{t} * tile_size;
      tiles.form.encode(values + at, largest[t], gains[t], tiles.draws[t],
                        job.out + tiles.at(t) * tiles.bytes, job.seal ? own + at : nullptr);
    }
    if (tiles.count != most) break;
  }
  return tiles.at(tiles.count);
}

}  // namespace qcomm::detail::vectors

#endif
