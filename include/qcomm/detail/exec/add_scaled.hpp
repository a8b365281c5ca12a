#pragma once

#include <cstddef>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <span>

namespace qcomm::detail {

template <class T>
struct AddScaledKernel {
  static constexpr const char* label = "qcomm::add";

  T* to;
  const T* from;
  std::size_t count;
  T weight;
  bool replaces;
  RoundedProduct<T> product{};

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    each_tile<Lanes>(first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      Share<Lanes, T> x;
      load_tile(lanes, from, count, tile, x);
      for (int i = 0; i < Lanes::width; ++i) x[i] = product(x[i], weight);
      if (!replaces) {
        Share<Lanes, T> y;
        load_tile(lanes, to, count, tile, y);
        for (int i = 0; i < Lanes::width; ++i) x[i] += y[i];
      }
      for (int i = 0; i < Lanes::width; ++i) x[i] = Float<T>::canonical(x[i]);
      lanes.store(to + tile * tile_size, values_in_tile(count, tile), x);
    });
  }
};

/// Adds `weight` times `from` to `to`. With `replaces`, it overwrites `to` without reading it.
template <class Space, class T>
void add_scaled(const Space& space, T* to, std::span<const T> from, T weight,
                bool replaces = false) {
  launch_tiles(space, AddScaledKernel<T>{to, from.data(), from.size(), weight, replaces},
               tile_count(from.size()));
}

template <class Space, class T>
void multiply(const Space& space, std::span<T> values, T factor) {
  launch_tiles(space, AddScaledKernel<T>{values.data(), values.data(), values.size(), factor, true},
               tile_count(values.size()));
}

}  // namespace qcomm::detail
