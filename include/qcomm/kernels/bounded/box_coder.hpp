#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/bounded/exact_sum.hpp>
#include <qcomm/kernels/bounded/exceptions.hpp>
#include <qcomm/kernels/bounded/residuals.hpp>

// One tile. Its first byte holds the predictor's axes and the flags below. Then come its values as
// they are, or else: the exceptions after their 32-bit size, if any; the level that precedes the
// box, if any axis is used; and the residuals.

namespace qcomm::detail {

inline constexpr int has_exceptions = 0x10;
inline constexpr int is_verbatim = 0x80;

template <class T>
constexpr std::size_t max_box_bytes(std::size_t count, bool may_be_verbatim) {
  if (may_be_verbatim) return 1 + count * sizeof(T);
  return 5 + max_exception_bytes<T>(count) + sizeof(T) + max_residual_bytes<Level<T>>(count);
}

/// A team's memory for one tile. Only the parts in use are ever touched.
template <class T>
struct BoxScratch {
  using Levels = Array<Level<T>, largest_box>;
  static constexpr int room = max_box_bytes<T>(largest_box, false) +
                              residual_room<Level<T>>(largest_box) -
                              max_residual_bytes<Level<T>>(largest_box);

  alignas(64) Levels levels;
  Levels spare;
  ResidualScratch residuals;
  Array<int, Lorenzo::choices * Lorenzo::samples> costs;
  ExactSum exact;
  Array<std::uint8_t, largest_box> marks;
  int size;  ///< Of the tile in `encoded`.
  alignas(64) Array<std::byte, room> encoded;
};

/// Fills `levels`, and returns how many values are exceptions.
template <class Team, class T>
QCOMM_INLINE int quantize_box(const Team& team, const Quantizer<T>& quantizer, const T* values,
                              const Box& box, Level<T>* levels) {
  const auto with = [&](const auto& level_of) QCOMM_LAMBDA {
    return team.sum_over(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
      const Level<T> level = levels[i] = level_of(values[at]);
      return int{level == off_grid<T>};
    });
  };
  if (quantizer.grid.spacing != Spacing::even) {
    return with([&](T x) QCOMM_LAMBDA { return quantizer.relative_level(x); });
  }
  if (quantizer.scrutiny == Scrutiny::error) {
    return with([&](T x) QCOMM_LAMBDA { return quantizer.checked_level(x); });
  }
  if (quantizer.scrutiny == Scrutiny::range) {
    return with([&](T x) QCOMM_LAMBDA { return quantizer.unchecked_level(x); });
  }
  each_in(team, box, [&](int i, std::size_t at) QCOMM_LAMBDA {
    levels[i] = quantizer.nearest_level(values[at]);
  });
  return 0;
}

struct BoxOptions {
  bool entropy_coded;
  bool may_be_verbatim;  ///< Not where the reader will add levels.
};

/// Encodes `scratch.levels`, with its exceptions from `values`, into `scratch.encoded`. A verbatim
/// tile holds `restored` of each value, so that what is decoded does not depend on the tiling.
template <class Team, class T, class Restored>
QCOMM_INLINE void write_box(const Team& team, BoxScratch<T>& scratch, const T* values,
                            const Box& box, bool any_exception, BoxOptions options,
                            const Restored& restored) {
  Level<T>* const levels = scratch.levels.at;
  std::byte* const out = scratch.encoded.at;
  std::byte* next = out + 1;
  ByteReader exceptions;
  if (any_exception) {
    const int size = team.once([&]() QCOMM_LAMBDA {
      const int written = write_exceptions(levels, values, box, next + 4);
      write_as(next, static_cast<std::uint32_t>(written));
      return written;
    });
    exceptions = {next + 4, static_cast<std::size_t>(size)};
    next += 4 + size;
  }
  Lorenzo lorenzo{box};
  lorenzo.choose(team, levels, scratch.costs.at);
  const Level<T> base = lorenzo.axes == 0 ? 0 : levels[0];
  alone(team, [&]() QCOMM_LAMBDA {
    out[0] = static_cast<std::byte>(lorenzo.axes | (any_exception ? has_exceptions : 0));
    write_as(next, base);
    if (any_exception) hide_exceptions<T>({exceptions, box.size()}, lorenzo, base, levels);
  });
  if (lorenzo.axes != 0) next += sizeof base;
  Level<T>* const residuals = lorenzo.forward(team, levels, scratch.spare.at, base);
  const ResidualCoder<Team, Level<T>> coder{team, scratch.residuals, residuals, box.size()};
  int size = static_cast<int>(next - out) + coder.write(options.entropy_coded, next);

  const int verbatim = 1 + box.size() * int{sizeof(T)};
  const bool too_large = options.may_be_verbatim && size > verbatim;
  if (too_large) {
    size = verbatim;
    each_in(team, box, [&](int i, std::size_t at) QCOMM_LAMBDA {
      write_as(out + 1 + static_cast<std::size_t>(i) * sizeof(T), restored(values[at]));
    });
  }
  alone(team, [&]() QCOMM_LAMBDA {
    if (too_large) out[0] = std::byte{is_verbatim};
    scratch.size = size;
  });
}

/// Decodes a tile that is not verbatim into `levels`; those of its `exceptions` mean nothing. False
/// for damage.
template <class Team, class T>
QCOMM_INLINE bool read_levels(const Team& team, BoxScratch<T>& scratch, ByteReader bytes,
                              const Box& box, Level<T>* levels, ByteReader& exceptions) {
  const int flags = bytes.read<std::uint8_t>();
  Lorenzo lorenzo{box};
  lorenzo.axes = flags & ~has_exceptions;
  const std::size_t size = (flags & has_exceptions) != 0 ? bytes.read<std::uint32_t>() : 0;
  exceptions = {bytes.take(size), size};
  const Level<T> base = lorenzo.axes == 0 ? 0 : bytes.template read<Level<T>>();
  if (bytes.failed() || lorenzo.axes >= Lorenzo::choices) return false;
  const ResidualCoder<Team, Level<T>> coder{team, scratch.residuals, levels, box.size()};
  if (!coder.read(bytes)) return false;
  lorenzo.backward(team, levels, base);
  return true;
}

/// False for damage.
template <class Team, class T>
QCOMM_INLINE bool read_box(const Team& team, BoxScratch<T>& scratch, ByteReader bytes,
                           const Grid<T>& grid, const Box& box, T* values) {
  if (bytes.left() != 0 && *bytes.next() == std::byte{is_verbatim}) {
    if (bytes.left() != 1 + static_cast<std::size_t>(box.size()) * sizeof(T)) return false;
    const std::byte* const from = bytes.next() + 1;
    each_in(team, box, [&](int i, std::size_t at) QCOMM_LAMBDA {
      values[at] = read_as<T>(from + static_cast<std::size_t>(i) * sizeof(T));
    });
    return true;
  }
  Level<T>* const levels = scratch.levels.at;
  ByteReader exceptions;
  if (!read_levels(team, scratch, bytes, box, levels, exceptions)) return false;
  if (grid.spacing == Spacing::even) {
    each_in(team, box,
            [&](int i, std::size_t at) QCOMM_LAMBDA { values[at] = grid.even_value(levels[i]); });
  } else {
    each_in(team, box, [&](int i, std::size_t at) QCOMM_LAMBDA {
      values[at] = grid.relative_value(levels[i]);
    });
  }
  return exceptions.left() == 0 || team.once([&]() QCOMM_LAMBDA {
    return int{restore_exceptions<T>({exceptions, box.size()}, box, values)};
  }) != 0;
}

}  // namespace qcomm::detail
