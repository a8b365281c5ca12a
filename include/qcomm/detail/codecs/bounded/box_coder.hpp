#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/exact_sum.hpp>
#include <qcomm/detail/codecs/bounded/exception_index.hpp>
#include <qcomm/detail/codecs/bounded/exception_writer.hpp>
#include <qcomm/detail/codecs/bounded/residuals.hpp>

// One tile. Its first byte holds the predictor's axes and the flags below. Then come its values as
// they are, or else: the exceptions after their 32-bit size, if any; the level that precedes the
// box, if any axis is used; and the residuals.

namespace qcomm::detail {

inline constexpr int has_exceptions = 0x10;
inline constexpr int has_contexts = 0x20;  ///< The residuals are those of a `ContextCoder`.
inline constexpr int is_verbatim = 0x80;

/// What a tile may hold beside residuals.
enum class BoxKind { verbatim, levels_only, any };

template <class T>
constexpr std::size_t max_box_bytes(std::size_t count, BoxKind kind) {
  if (kind == BoxKind::verbatim) return 1 + count * sizeof(T);
  const std::size_t exceptions = kind == BoxKind::any ? 4 + max_exception_bytes<T>(count) : 0;
  return 1 + exceptions + sizeof(T) + max_residual_bytes<Level<T>>(count);
}

/// A team's memory for one tile. Only the parts in use are ever touched.
template <class T>
struct BoxScratch {
  using Levels = Array<Level<T>, largest_box>;
  using Costs = Array<int, Lorenzo::choices * Lorenzo::samples>;
  static constexpr int room = max_box_bytes<T>(largest_box, BoxKind::any) +
                              residual_room<Level<T>>(largest_box) -
                              max_residual_bytes<Level<T>>(largest_box);

  alignas(64) Levels levels;
  Levels spare;
  Array<T, largest_box + 1>
      decoded;                  ///< A tile of which only a part is wanted, or a second encoding.
  Array<T, largest_box> dense;  ///< A copy of a tile whose rows are short.
  ResidualScratch residuals;
  Costs costs;
  ExceptionMasks masks;
  Array<ExceptionReader<T>, most_sections> readers;
  Array<ExactSum, most_sections> exact;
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
  return team.vectorized([=]() QCOMM_LAMBDA {
    const auto with = [&](const auto& level_of) QCOMM_LAMBDA {
      return team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
        const Level<T> level = levels[i] = level_of(x);
        return int{level == off_grid<T>};
      });
    };
    if (quantizer.grid.spacing != Spacing::even) {
      return with([&](T x) QCOMM_LAMBDA { return quantizer.relative_level(x); });
    }
    if (quantizer.check == ValueCheck::error) {
      return with([&](T x) QCOMM_LAMBDA { return quantizer.checked_level(x); });
    }
    if (quantizer.check == ValueCheck::range) {
      return with([&](T x) QCOMM_LAMBDA { return quantizer.unchecked_level(x); });
    }
    return team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
      levels[i] = quantizer.nearest_level(x);
      return 0;
    });
  });
}

// These two are apart from `write_box`, so that its callers share them.
template <class Team, class Word>
QCOMM_INLINE int choose_axes(const Team& team, const Lorenzo& lorenzo, const Word* levels,
                             int* costs) {
  return team.vectorized([=]() QCOMM_LAMBDA { return lorenzo.best_axes(team, levels, costs); });
}

template <class Team, class Word>
QCOMM_INLINE Word* take_differences(const Team& team, const Lorenzo& lorenzo, Word* levels,
                                    Word* spare, Word base) {
  return team.vectorized([=]() QCOMM_LAMBDA { return lorenzo.forward(team, levels, spare, base); });
}

enum class ResidualCoding : std::uint8_t {
  packed,
  entropy,  ///< A large tile that then takes very few bytes also tries `contexts`.
  contexts
};

struct BoxOptions {
  ResidualCoding coding;
  bool may_be_verbatim;  ///< Not where the reader will add levels.
};

/// Which kernel a tile is coded in. The tiles of sums have no contexts, so that their kernel, which
/// needs all of a GPU's registers, can leave that coder out.
enum class BoxUse { any, sum };

/// Writes the residuals after the `head` of the tile, and returns their size. With `contexts`, it
/// gives up once the tile has more than `most` bytes.
template <BoxUse use, class Team, class T>
QCOMM_INLINE int write_residuals(const Team& team, const BoxMemory<T>& memory, Level<T>* residuals,
                                 const Box& box, BoxOptions options, int head, int most) {
  std::byte* const tile = memory.scratch->encoded.at;
  int size = 0;
  if (use == BoxUse::sum || options.coding != ResidualCoding::contexts) {
    const ResidualCoder<Team, Level<T>> coder{team, memory.residuals, residuals, box.size()};
    const bool is_packed = options.coding == ResidualCoding::packed;
    size = coder.write(!is_packed, tile + head);
    const bool is_quiet = box.size() > 16384 && size > 1 && size < box.size() / 32;
    if (use == BoxUse::sum || is_packed || !options.may_be_verbatim || !is_quiet) return size;
  }
  const int room = size == 0 ? most - head : size - 1;
  const int coded = team.once([&]() QCOMM_LAMBDA {
    return write_with_contexts<Level<T>>({residuals, box.planes, box.rows, box.columns},
                                         memory.residuals.entropy->contexts, tile + head + size,
                                         room);
  });
  if (coded > room) return size == 0 ? coded : size;
  if (size != 0) team.copy(tile + head, tile + head + size, coded);
  alone(team, [&]() QCOMM_LAMBDA {
    tile[0] = static_cast<std::byte>(static_cast<int>(tile[0]) | has_contexts);
  });
  return coded;
}

/// Writes a tile up to its residuals, and returns those. `head` gets the size so far.
template <class Team, class T>
QCOMM_INLINE Level<T>* predict_box(const Team& team, const BoxMemory<T>& memory, const T* values,
                                   const Box& box, bool any_exception, int& head) {
  Level<T>* const levels = memory.levels;
  std::byte* const out = memory.scratch->encoded.at;
  const ExceptionWriter<T> exceptions{*memory.masks, values, box};
  const int listed = any_exception ? exceptions.write(team, levels, out + 5) : 0;
  std::byte* const next = out + (any_exception ? 5 + listed : 1);
  Lorenzo lorenzo{box};
  lorenzo.axes = choose_axes(team, lorenzo, levels, memory.costs);
  const Level<T> base = lorenzo.axes == 0 ? 0 : levels[0];
  alone(team, [&]() QCOMM_LAMBDA {
    out[0] = static_cast<std::byte>(lorenzo.axes | (any_exception ? has_exceptions : 0));
    if (any_exception) write_as(out + 1, static_cast<std::uint32_t>(listed));
    write_as(next, base);
  });
  if (any_exception) exceptions.hide(team, lorenzo, base, levels);
  head = static_cast<int>(next - out) + (lorenzo.axes != 0 ? int{sizeof base} : 0);
  return take_differences(team, lorenzo, levels, memory.scratch->spare.at, base);
}

/// Finishes what `predict_box` has begun, and returns the tile's size. A verbatim tile holds
/// `restored` of each value, so that what is decoded does not depend on the tiling.
template <BoxUse use = BoxUse::any, class Team, class T, class Restored>
QCOMM_INLINE int finish_box(const Team& team, const BoxMemory<T>& memory, const T* values,
                            const Box& box, Level<T>* residuals, int head, BoxOptions options,
                            const Restored& restored) {
  std::byte* const out = memory.scratch->encoded.at;
  const int verbatim = 1 + box.size() * int{sizeof(T)};
  const int size =
      head + write_residuals<use>(team, memory, residuals, box, options, head, verbatim);
  if (!options.may_be_verbatim || size <= verbatim) return size;
  alone(team, [&]() QCOMM_LAMBDA { out[0] = std::byte{is_verbatim}; });
  team.each_in(box, [&](int i, std::size_t at) QCOMM_LAMBDA {
    write_as(out + 1 + static_cast<std::size_t>(i) * sizeof(T), restored(values[at]));
  });
  return verbatim;
}

/// Encodes `memory.levels`, with its exceptions from `values`, into the scratch's `encoded`, and
/// returns the size.
template <BoxUse use = BoxUse::any, class Team, class T, class Restored>
QCOMM_INLINE int write_box(const Team& team, const BoxMemory<T>& memory, const T* values,
                           const Box& box, bool any_exception, BoxOptions options,
                           const Restored& restored) {
  int head = 0;
  Level<T>* const residuals = predict_box(team, memory, values, box, any_exception, head);
  return finish_box<use>(team, memory, values, box, residuals, head, options, restored);
}

/// Decodes a tile that is not verbatim into `memory.levels`; those of its `exceptions` mean
/// nothing. False for damage.
template <BoxUse use = BoxUse::any, class Team, class T>
QCOMM_INLINE bool read_levels(const Team& team, const BoxMemory<T>& memory, ByteReader bytes,
                              const Box& box, ByteReader& exceptions) {
  const int flags = bytes.read<std::uint8_t>();
  Lorenzo lorenzo{box};
  lorenzo.axes = flags & ~(has_exceptions | (use == BoxUse::sum ? 0 : has_contexts));
  const std::size_t size = (flags & has_exceptions) != 0 ? bytes.read<std::uint32_t>() : 0;
  exceptions = {bytes.take(size), size};
  const Level<T> base = lorenzo.axes == 0 ? 0 : bytes.template read<Level<T>>();
  if (bytes.failed() || lorenzo.axes >= Lorenzo::choices) return false;
  const auto read_contexts = [&]() QCOMM_LAMBDA {
    return int{read_with_contexts<Level<T>>({memory.levels, box.planes, box.rows, box.columns},
                                            memory.residuals.entropy->contexts, bytes)};
  };
  const ResidualCoder<Team, Level<T>> coder{team, memory.residuals, memory.levels, box.size()};
  if (!(use == BoxUse::any && (flags & has_contexts) != 0 ? team.once(read_contexts) != 0
                                                          : coder.read(bytes)))
    return false;
  team.vectorized([=, levels = memory.levels]()
                      QCOMM_LAMBDA { lorenzo.backward(team, levels, base); });
  return true;
}

/// Writes the values of `memory.levels`, and then the exceptions. False for damage.
template <class Team, class T>
QCOMM_INLINE bool store_box(const Team& team, const BoxMemory<T>& memory, ByteReader exceptions,
                            const Grid<T>& grid, const Box& box, T* values) {
  const Level<T>* const levels = memory.levels;
  team.vectorized([=]() QCOMM_LAMBDA {
    if (grid.spacing == Spacing::even) {
      team.store_over(box, levels, values,
                      [&](Level<T> level) QCOMM_LAMBDA { return grid.even_value(level); });
    } else {
      team.store_over(box, levels, values,
                      [&](Level<T> level) QCOMM_LAMBDA { return grid.relative_value(level); });
    }
  });
  if (exceptions.left() == 0) return true;
  ExceptionReader<T>* const readers = memory.scratch->readers.at;
  return index_exceptions(team, *memory.residuals.groups, exceptions, box.size(), readers) &&
         restore_exceptions(team, readers, box, values);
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
  return read_levels(team, memory, bytes, box, exceptions) &&
         store_box(team, memory, exceptions, grid, box, values);
}

}  // namespace qcomm::detail
