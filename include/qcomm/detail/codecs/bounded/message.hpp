#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/bounded/box_coder.hpp>
#include <qcomm/detail/util/field_request.hpp>

// A message: its grid, a 32-bit size for each tile, the tiles, and `overrun` zeros. One launch
// works on all of it: each team takes the next tile that no other has, until none is left.

namespace qcomm::detail {

/// The step; then a byte of the spacing, plus 4 if it saturates; then the dropped bits.
inline constexpr std::size_t grid_bytes = 10;

template <class T>
QCOMM_INLINE void write_grid(const Grid<T>& grid, std::byte* to) {
  write_as(to, grid.step);
  to[8] = static_cast<std::byte>(static_cast<int>(grid.spacing) | (grid.saturates ? 4 : 0));
  to[9] = std::byte{grid.dropped_bits};
}

/// False for damage.
template <class T>
QCOMM_INLINE bool read_grid(const std::byte* from, Grid<T>& grid) {
  const auto kind = static_cast<int>(from[8]);
  grid = {read_as<double>(from), static_cast<Spacing>(kind & 3), static_cast<std::uint8_t>(from[9]),
          (kind & 4) != 0};
  return Float<double>::is_finite(grid.step) && kind < 8 && (kind & 3) != 3 &&
         grid.dropped_bits <= Float<T>::fraction_bits;
}

QCOMM_INLINE std::size_t size_entry(std::size_t tile) { return grid_bytes + 4 * tile; }

/// Numbers a tile. Its 32 bits cover terabytes, and spare a GPU registers.
using TileIndex = std::uint32_t;

/// A tile, and where it starts in a message.
struct TileCursor {
  TileIndex tile;
  std::size_t start;

  /// Moves on to a later tile, by the `size_of` those in between.
  template <class Team, class SizeOf>
  QCOMM_INLINE void advance(const Team& team, TileIndex later, const SizeOf& size_of) {
    start += team.sum(static_cast<int>(later - tile), [&](int i) QCOMM_LAMBDA {
      return std::uint64_t{size_of(tile + static_cast<TileIndex>(i))};
    });
    tile = later;
  }

  /// The same in a finished message. The reader is empty if the tile would not leave `overrun`
  /// bytes of the message's `size`.
  template <class Team>
  QCOMM_INLINE ByteReader find(const Team& team, TileIndex later, const std::byte* message,
                               std::size_t size) {
    const auto size_of = [&](TileIndex index) QCOMM_LAMBDA {
      return read_as<std::uint32_t>(message + size_entry(index));
    };
    advance(team, later, size_of);
    if (start + size_of(tile) + overrun > size) return {};
    return {message + start, size_of(tile)};
  }
};

/// The tiles of a message, and what the teams that work on them share. All counters start at zero.
template <class T, class Tiling = Boxes>
struct TileQueue {
  Tiling boxes;
  TileIndex count;
  BoxScratch<T>* scratch;  ///< For each team.
  MessageStatus* status;
  std::uint32_t* taken;
  std::uint32_t* sizes;       ///< Of each tile, once it is encoded.
  const FieldWindow* window;  ///< If not null, only this box is decoded.

  [[nodiscard]] QCOMM_INLINE TileCursor first() const { return {0, size_entry(count)}; }

  /// The next tile for this team: `count` or more if none is left.
  template <class Team>
  [[nodiscard]] QCOMM_INLINE TileIndex take(const Team& team) const {
    return static_cast<TileIndex>(team.once([&]() QCOMM_LAMBDA {
      return static_cast<int>(Kokkos::atomic_fetch_add(taken, std::uint32_t{1}));
    }));
  }

  template <class Team>
  QCOMM_INLINE void report_damage(const Team& team) const {
    raise_flag(team, &status->damaged);
  }

  /// Writes a message. `encode(memory, tile)` leaves a tile in the team's scratch, and returns its
  /// size. The team then waits for the sizes of all earlier tiles, which say where its own goes.
  /// Tiles are taken in order, so each of those is done or with a team that is running.
  template <class Team, class Encode>
  QCOMM_INLINE void write(const Team& team, int index, const Grid<T>& grid, std::byte* message,
                          const Encode& encode) const {
    const BoxMemory<T> memory{team.fast_memory(), scratch[index]};
    TileCursor cursor = first();
    for (TileIndex tile = take(team); tile < count; tile = take(team)) {
      const auto size = static_cast<std::uint32_t>(encode(memory, tile));
      alone(team, [&]() QCOMM_LAMBDA {
        Kokkos::atomic_fetch_add(sizes + tile, size);
        write_as(message + size_entry(tile), size);
        if (tile == 0) write_grid(grid, message);
      });
      cursor.advance(team, tile,
                     [&](TileIndex earlier) QCOMM_LAMBDA { return team.await(sizes + earlier); });
      team.copy(message + cursor.start, memory.scratch->encoded.at, static_cast<int>(size));
      if (tile + 1 < count) continue;
      alone(team, [&]() QCOMM_LAMBDA {
        status->size = cursor.start + size + overrun;
        write_as(message + cursor.start + size, std::uint64_t{0});
      });
    }
  }

  /// Reads a message of `size` bytes into `values`, which are the whole array or else the window.
  /// `decode(memory, bytes, box, array)` returns false for damage.
  template <class Team, class Decode>
  QCOMM_INLINE void read(const Team& team, int index, const std::byte* message, std::size_t size,
                         T* values, const Decode& decode) const {
    const BoxMemory<T> memory{team.fast_memory(), scratch[index]};
    TileCursor cursor = first();
    for (TileIndex tile = take(team); tile < count; tile = take(team)) {
      const ByteReader bytes = cursor.find(team, tile, message, size);
      if (window == nullptr || meets_window(team, boxes[tile])) {
        const Box box = window == nullptr ? boxes[tile] : boxes[tile].by_itself();
        T* const array = window == nullptr ? values : memory.scratch->decoded.at;
        if (!decode(memory, bytes, box, array)) return report_damage(team);
        if (window != nullptr) copy_to_window(team, boxes[tile], array, values);
      }
      if (tile + 1 < count) continue;
      alone(team, [&]() QCOMM_LAMBDA { status->size = cursor.start + bytes.left() + overrun; });
    }
  }

 private:
  template <class Team>
  [[nodiscard]] QCOMM_INLINE bool meets_window(const Team& team, const Box& box) const {
    const std::size_t first = box.origin / box.plane_stride;
    return window->rows.meets(box.origin % box.plane_stride / box.row_stride, box.rows) &&
           window->columns.meets(box.origin % box.row_stride, box.columns) &&
           team.sum(box.planes, [&](int p) QCOMM_LAMBDA {
             return int{window->plane_for(first + static_cast<std::size_t>(p)) !=
                        FieldWindow::outside};
           }) != 0;
  }

  template <class Team>
  QCOMM_INLINE void copy_to_window(const Team& team, const Box& box, const T* tile,
                                   T* values) const {
    static_cast<void>(team.sum_rows(box.planes * box.rows, [&](int r, auto share) QCOMM_LAMBDA {
      const std::size_t start = box.row_start(r);
      const std::size_t plane = window->plane_for(start / box.plane_stride);
      const std::size_t row = start % box.plane_stride / box.row_stride;
      if (plane == FieldWindow::outside || !window->rows.has(row)) return 0;
      const FieldWindow::Range columns = window->columns;
      const std::size_t own = start % box.row_stride;
      const std::size_t first = greater(own, columns.first);
      const std::size_t end =
          lesser(own + static_cast<std::size_t>(box.columns), columns.first + columns.count);
      const T* const from = tile + std::ptrdiff_t{r} * box.columns + (first - own);
      T* const to = values +
                    (plane * window->rows.count + row - window->rows.first) * columns.count +
                    (first - columns.first);
      share.each(static_cast<int>(end - first), [&](int i) QCOMM_LAMBDA { to[i] = from[i]; });
      return 0;
    }));
  }
};

template <class T>
struct EncodeBoxes {
  static constexpr const char* label = "qcomm::encode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  Quantizer<T> quantizer;
  BoxOptions options;
  const T* values;
  std::byte* message;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const auto encode = [&](const BoxMemory<T>& memory, TileIndex tile) QCOMM_LAMBDA {
      const Box box = tiles.boxes[tile];
      const int exceptions = quantize_box(team, quantizer, values, box, memory.levels);
      return write_box(team, memory, values, box, exceptions != 0, options,
                       [&](T x) QCOMM_LAMBDA { return quantizer.restored(x); });
    };
    tiles.write(team, index, quantizer.grid, message, encode);
  }
};

template <class T>
struct DecodeBoxes {
  static constexpr const char* label = "qcomm::decode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  const std::byte* message;
  std::size_t size;
  T* values;
  double gain;  ///< A mean's step is divided by all ranks, and a partial one has fewer.

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    Grid<T> grid;
    if (!read_grid(message, grid)) return tiles.report_damage(team);
    grid.step *= gain;
    tiles.read(team, index, message, size, values,
               [&](const BoxMemory<T>& memory, ByteReader bytes, const Box& box, T* array)
                   QCOMM_LAMBDA { return read_box(team, memory, bytes, grid, box, array); });
  }
};

}  // namespace qcomm::detail
