#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/exact_sum.hpp>
#include <qcomm/detail/codecs/bounded/exception_writer.hpp>
#include <qcomm/detail/codecs/bounded/residuals.hpp>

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
  using Costs = Array<int, Lorenzo::choices * Lorenzo::samples>;
  static constexpr int room = max_box_bytes<T>(largest_box, false) +
                              residual_room<Level<T>>(largest_box) -
                              max_residual_bytes<Level<T>>(largest_box);

  alignas(64) Levels levels;
  Levels spare;
  ResidualScratch residuals;
  Costs costs;
  ExceptionMasks masks;
  ExactSum exact;
  Array<std::uint8_t, largest_box> marks;
  alignas(64) Array<std::byte, room> encoded;
};

/// Where a team works on a tile: in fast memory as far as that goes, and else in its scratch.
template <class T>
struct BoxMemory {
  using Scratch = BoxScratch<T>;

  static std::size_t fast_bytes(std::size_t limit) {
    return fast_bytes_for<typename Scratch::Levels, GroupTables, EntropyTables,
                          typename Scratch::Costs, ExceptionMasks>(limit);
  }

  QCOMM_INLINE BoxMemory(FastMemory fast, Scratch& own)
      : scratch{&own},
        levels{fast.take(&own.levels)->at},
        residuals{fast, own.residuals},
        costs{fast.take(&own.costs)->at},
        masks{fast.take(&own.masks)} {}

  Scratch* scratch;
  Level<T>* levels;
  ResidualMemory residuals;
  int* costs;
  ExceptionMasks* masks;
};

/// Fills `levels`, and returns how many values are exceptions.
template <class Team, class T>
QCOMM_INLINE int quantize_box(const Team& team, const Quantizer<T>& quantizer, const T* values,
                              const Box& box, Level<T>* levels) {
  const auto with = [&](const auto& level_of) QCOMM_LAMBDA {
    return team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
      const Level<T> level = levels[i] = level_of(x);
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
  return team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
    levels[i] = quantizer.nearest_level(x);
    return 0;
  });
}

struct BoxOptions {
  bool entropy_coded;
  bool may_be_verbatim;  ///< Not where the reader will add levels.
};

/// Encodes `memory.levels`, with its exceptions from `values`, into the scratch's `encoded`, and
/// returns the size. A verbatim tile holds `restored` of each value, so that what is decoded does
/// not depend on the tiling.
template <class Team, class T, class Restored>
QCOMM_INLINE int write_box(const Team& team, const BoxMemory<T>& memory, const T* values,
                           const Box& box, bool any_exception, BoxOptions options,
                           const Restored& restored) {
  Level<T>* const levels = memory.levels;
  std::byte* const out = memory.scratch->encoded.at;
  const ExceptionWriter<T> exceptions{*memory.masks, values, box};
  const int listed = any_exception ? exceptions.write(team, levels, out + 5) : 0;
  std::byte* next = out + (any_exception ? 5 + listed : 1);
  Lorenzo lorenzo{box};
  lorenzo.choose(team, levels, memory.costs);
  const Level<T> base = lorenzo.axes == 0 ? 0 : levels[0];
  alone(team, [&]() QCOMM_LAMBDA {
    out[0] = static_cast<std::byte>(lorenzo.axes | (any_exception ? has_exceptions : 0));
    if (any_exception) write_as(out + 1, static_cast<std::uint32_t>(listed));
    write_as(next, base);
  });
  if (any_exception) exceptions.hide(team, lorenzo, base, levels);
  if (lorenzo.axes != 0) next += sizeof base;
  Level<T>* const residuals = lorenzo.forward(team, levels, memory.scratch->spare.at, base);
  const int size =
      static_cast<int>(next - out) +
      ResidualCoder<Team, Level<T>>{team, memory.residuals, residuals, box.size()}.write(
          options.entropy_coded, next);

  const int verbatim = 1 + box.size() * int{sizeof(T)};
  if (!options.may_be_verbatim || size <= verbatim) return size;
  alone(team, [&]() QCOMM_LAMBDA { out[0] = std::byte{is_verbatim}; });
  team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
    write_as(out + 1 + static_cast<std::size_t>(i) * sizeof(T), restored(values[at]));
  });
  return verbatim;
}

/// Decodes a tile that is not verbatim into `memory.levels`; those of its `exceptions` mean
/// nothing. False for damage.
template <class Team, class T>
QCOMM_INLINE bool read_levels(const Team& team, const BoxMemory<T>& memory, ByteReader bytes,
                              const Box& box, ByteReader& exceptions) {
  const int flags = bytes.read<std::uint8_t>();
  Lorenzo lorenzo{box};
  lorenzo.axes = flags & ~has_exceptions;
  const std::size_t size = (flags & has_exceptions) != 0 ? bytes.read<std::uint32_t>() : 0;
  exceptions = {bytes.take(size), size};
  const Level<T> base = lorenzo.axes == 0 ? 0 : bytes.template read<Level<T>>();
  if (bytes.failed() || lorenzo.axes >= Lorenzo::choices) return false;
  const ResidualCoder<Team, Level<T>> coder{team, memory.residuals, memory.levels, box.size()};
  if (!coder.read(bytes)) return false;
  lorenzo.backward(team, memory.levels, base);
  return true;
}

/// False for damage.
template <class Team, class T>
QCOMM_INLINE bool read_box(const Team& team, const BoxMemory<T>& memory, ByteReader bytes,
                           const Grid<T>& grid, const Box& box, T* values) {
  if (bytes.left() != 0 && *bytes.next() == std::byte{is_verbatim}) {
    if (bytes.left() != 1 + static_cast<std::size_t>(box.size()) * sizeof(T)) return false;
    const std::byte* const from = bytes.next() + 1;
    team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
      values[at] = read_as<T>(from + static_cast<std::size_t>(i) * sizeof(T));
    });
    return true;
  }
  ByteReader exceptions;
  if (!read_levels(team, memory, bytes, box, exceptions)) return false;
  const Level<T>* const levels = memory.levels;
  if (grid.spacing == Spacing::even) {
    team.store_over(box, levels, values,
                    [&](Level<T> level) QCOMM_LAMBDA { return grid.even_value(level); });
  } else {
    team.store_over(box, levels, values,
                    [&](Level<T> level) QCOMM_LAMBDA { return grid.relative_value(level); });
  }
  return exceptions.left() == 0 ||
         restore_exceptions(team, ExceptionReader<T>{exceptions, box.size()}, box, values);
}

}  // namespace qcomm::detail
