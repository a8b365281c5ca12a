#pragma once

#include <cstddef>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/tile.hpp>

namespace qcomm::detail {

/// A weighted sum of arrays over a divisor, with other weights for each chunk. An array whose
/// weight is 0 is not read, so it may hold anything.
template <class T>
struct BlendKernel {
  static constexpr const char* label = "qcomm::blend";

  T* to;
  std::size_t count;
  const T* first;
  const T* others;
  std::size_t stride;  ///< Between the others.
  int terms;           ///< With the first.
  const T* weights;    ///< For each chunk: one for each term, and the divisor.
  std::size_t chunk_tiles;
  RoundedProduct<T> product{};

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t begin, std::size_t end) const {
    for (std::size_t tile = begin; tile < end; ++tile) {
      const T* const row = weights + tile / chunk_tiles * static_cast<std::size_t>(terms + 1);
      Share<Lanes, T> sum;
      // A sum may overflow where the result fits. Such a tile is added again, scaled down.
      T scale = 1;
      for (;;) {
        add_up(lanes, tile, row, scale, sum);
        if (scale != 1 || lanes.max(largest_magnitude(sum)) < Float<T>::infinity) break;
        scale = Float<T>::power_of_two(-20);
      }
      const T by = row[terms] * scale;
      for (int i = 0; i < Lanes::width; ++i) sum[i] = Float<T>::canonical(sum[i] / by);
      lanes.store(to + tile * tile_size, values_in_tile(count, tile), sum);
    }
  }

 private:
  template <class Lanes>
  QCOMM_INLINE void add_up(const Lanes& lanes, std::size_t tile, const T* row, T scale,
                           Share<Lanes, T>& sum) const {
    fill(sum, T{0});
    for (int term = 0; term < terms; ++term) {
      if (row[term] == 0) continue;
      const T weight = row[term] * scale;
      Share<Lanes, T> x;
      load_tile(lanes, term == 0 ? first : others + static_cast<std::size_t>(term - 1) * stride,
                count, tile, x);
      for (int i = 0; i < Lanes::width; ++i) sum[i] += product(x[i], weight);
    }
  }
};

template <class Space, class T>
void blend(const Space& space, const BlendKernel<T>& kernel) {
  launch_tiles(space, kernel, tile_count(kernel.count));
}

/// Transposes a matrix whose entries are whole tiles.
template <class T>
struct DealTilesKernel {
  static constexpr const char* label = "qcomm::deal";

  T* to;
  const T* from;
  std::size_t rows;
  std::size_t columns;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t begin, std::size_t end) const {
    for (std::size_t tile = begin; tile < end; ++tile) {
      Share<Lanes, T> x;
      lanes.load(from + tile * tile_size, tile_size, x);
      lanes.store(to + (tile % columns * rows + tile / columns) * tile_size, tile_size, x);
    }
  }
};

}  // namespace qcomm::detail
