#pragma once

#include <cstddef>
#include <qcomm/detail/exec/tiles/tile_kernels.hpp>

namespace qcomm::detail {

/// Decode, add and encode in one pass, with the sum in registers.
template <class Format>
struct AddValuesKernel {
  static constexpr const char* label = "qcomm::merge";
  static constexpr bool is_baseline = DecodeKernel<Format>::is_baseline;
  using T = typename Format::Value;

  Format format;
  MergeJob<T> job;
  RoundedProduct<T> product{};

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    each_other_tile<Lanes>(*this, first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      Share<Lanes, T> x;
      if (job.source_count == 0) {
        load_tile(lanes, job.values, job.count, tile, x);
      } else {
        combine(lanes, tile, x);
      }
      typename Format::template Coded<Lanes> coded;
      if constexpr (requires { requires Format::needs_count; }) {
        coded.count = values_in_tile(job.count, tile);
      }
      format.quantize(lanes, x, job.rank, job.first_tile + tile, coded);
      emit(format, lanes, job, tile, coded);
    });
  }

  /// What a message of so many contributors was divided by. Partial means keep a narrow format in
  /// range; a lossless one uses the next power of two instead, which rounds nothing.
  [[nodiscard]] QCOMM_INLINE T divisor(int contributors, bool sealed) const {
    if (!job.mean) return 1;
    const bool exact = Format::lossless && !sealed;
    return static_cast<T>(exact ? next_power_of_two(contributors) : contributors);
  }

 private:
  template <class Lanes>
  QCOMM_INLINE void combine(const Lanes& lanes, std::size_t tile, Share<Lanes, T>& x) const {
    // A sum may overflow where the result fits. Such a tile is added again, scaled down; doing
    // that to every tile would cost subnormal values their last bits.
    T scale = 1;
    for (;;) {
      add_up(lanes, tile, scale, x);
      if (scale != 1 || lanes.max(largest_magnitude(x)) < Float<T>::infinity) break;
      scale = 1 / static_cast<T>(next_power_of_two(job.contributors));
    }
    const T by = divisor(job.contributors, job.seal) * scale;
    if ((Float<T>::magnitude(by) & Float<T>::fraction_mask) == 0) {  // A power of two.
      const T inverse = 1 / by;
      for (int i = 0; i < Lanes::width; ++i) x[i] *= inverse;
    } else {
      for (int i = 0; i < Lanes::width; ++i) x[i] /= by;
    }
    if (scale != 1) {
      for (int i = 0; i < Lanes::width; ++i) {
        x[i] = Float<T>::magnitude(x[i]) > Float<T>::infinity ? Float<T>::nan() : x[i];
      }
    }
  }

  template <class Lanes>
  QCOMM_INLINE void add_up(const Lanes& lanes, std::size_t tile, T scale,
                           Share<Lanes, T>& sum) const {
    const int valid = values_in_tile(job.count, tile);
    load_tile(lanes, job.values, job.count, tile, sum);
    if (scale != 1) {
      for (int i = 0; i < Lanes::width; ++i) sum[i] = product(sum[i], scale);
    }
    for (int s = 0; s < job.source_count; ++s) {
      const Source source = job.sources[s];
      typename Format::template Coded<Lanes> coded;
      format.read(lanes, job.message(s) + tile_offset(format, tile), valid, coded);
      format.prepare_to_restore(lanes, source.rank, job.first_tile + tile, coded);
      Share<Lanes, T> x;
      format.restore(lanes, coded, x);
      const T weight = divisor(source.contributors, false) * scale;
      if constexpr (Lanes::is_device) {  // In a sum all weights are 1.
        if (weight != 1) {
          for (int i = 0; i < Lanes::width; ++i) x[i] = product(x[i], weight);
        }
        for (int i = 0; i < Lanes::width; ++i) sum[i] = product.add(sum[i], x[i]);
      } else {
        for (int i = 0; i < Lanes::width; ++i) sum[i] += product(x[i], weight);
      }
    }
    if (valid < tile_size) {  // Padding decodes to anything, and must not set the tile's scale.
      for (int i = 0; i < Lanes::width; ++i) sum[i] = lanes.position(i) < valid ? sum[i] : T{0};
    }
  }
};

}  // namespace qcomm::detail
