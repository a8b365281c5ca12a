#pragma once

#include <cstddef>
#include <qcomm/detail/exec/tiles/tile_kernels.hpp>

namespace qcomm::detail {

/// Encodes this rank's values and adds the sources' codes to them, in the order that the plan set.
template <class Format>
struct AddCodesKernel {
  static constexpr const char* label = "qcomm::add";
  using T = typename Format::Value;

  Format format;
  MergeJob<T> job;

  template <class Lanes>
  QCOMM_INLINE void operator()(const Lanes& lanes, std::size_t first, std::size_t last) const {
    using Coded = typename Format::template Coded<Lanes>;
    each_tile<Lanes>(first, last, [&](std::size_t tile) QCOMM_LAMBDA {
      const int valid = values_in_tile(job.count, tile);
      const std::size_t at = tile_offset(format, tile);
      Share<Lanes, T> x;
      load_tile(lanes, job.values, job.count, tile, x);
      Coded own;
      format.quantize(lanes, x, job.rank, job.first_tile + tile, own);
      for (int s = 0; s < job.source_count; ++s) {
        // A partial sum goes back into its message. Each thread rereads only what it wrote.
        const int into = job.sources[s].into;
        Coded sum;
        if (into != Source::own) {
          format.read(lanes, job.message(into) + at, valid, sum);
        } else {
          copy_words(sum, own);
        }
        Coded term;
        format.read(lanes, job.message(s) + at, valid, term);
        format.add(lanes, term, job.sources[s].rank, job.first_tile + tile, sum);
        if (into != Source::own) {
          format.write(lanes, sum, valid, job.message(into) + at);
        } else {
          copy_words(own, sum);
        }
      }
      emit(format, lanes, job, tile, own);
    });
  }
};

}  // namespace qcomm::detail
