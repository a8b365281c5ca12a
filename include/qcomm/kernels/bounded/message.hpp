#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/kernels/bounded/box_coder.hpp>

// A message: its grid, a 32-bit size for each tile, the tiles, and `overrun` zeros. Tiles are
// worked on in batches, a team for each.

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

template <class T>
struct Batch {
  Boxes boxes;
  std::size_t first;  ///< The index of its first tile.
  int tiles;
  std::size_t start;  ///< Where that tile lies in the message.
  BoxScratch<T>* scratch;
  std::uint64_t* end;  ///< For the host: where its last tile ends.
  std::uint64_t* damaged;

  [[nodiscard]] QCOMM_INLINE std::size_t tile(int index) const {
    return first + static_cast<std::size_t>(index);
  }

  template <class Team>
  QCOMM_INLINE void report_damage(const Team& team) const {
    alone(team, [&]() QCOMM_LAMBDA { Kokkos::atomic_fetch_max(damaged, std::uint64_t{1}); });
  }
};

/// Finds a tile from an earlier one that lies at `start`. The reader is empty if the tile would not
/// leave `overrun` bytes of the message's `size`.
template <class Team>
QCOMM_INLINE ByteReader find_tile(const Team& team, const std::byte* message, std::size_t size,
                                  std::size_t earlier, std::size_t start, std::size_t tile) {
  const auto size_of = [&](std::size_t index) QCOMM_LAMBDA {
    return std::uint64_t{read_as<std::uint32_t>(message + size_entry(index))};
  };
  start += team.sum(static_cast<int>(tile - earlier), [&](int i) QCOMM_LAMBDA {
    return size_of(earlier + static_cast<std::size_t>(i));
  });
  if (start + size_of(tile) + overrun > size) return {};
  return {message + start, size_of(tile)};
}

template <class T>
struct EncodeBoxes {
  static constexpr const char* label = "qcomm::encode";

  Batch<T> batch;
  Quantizer<T> quantizer;
  BoxOptions options;
  const T* values;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const Box box = batch.boxes[batch.tile(index)];
    BoxScratch<T>& scratch = batch.scratch[index];
    const int exceptions = quantize_box(team, quantizer, values, box, scratch.levels.at);
    write_box(team, scratch, values, box, exceptions != 0, options,
              [&](T x) QCOMM_LAMBDA { return quantizer.restored(x); });
  }
};

/// Moves a batch's tiles from their teams' scratch to the message, now that all sizes are known.
template <class T>
struct GatherBoxes {
  static constexpr const char* label = "qcomm::gather";

  Batch<T> batch;
  Grid<T> grid;
  std::byte* message;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const int before = team.sum(index, [&](int i) QCOMM_LAMBDA { return batch.scratch[i].size; });
    const BoxScratch<T>& own = batch.scratch[index];
    std::byte* const to = message + batch.start + before;
    copy_bytes(team, to, own.encoded.at, own.size);
    alone(team, [&]() QCOMM_LAMBDA {
      write_as(message + size_entry(batch.tile(index)), static_cast<std::uint32_t>(own.size));
      if (batch.tile(index) == 0) write_grid(grid, message);
      if (index + 1 < batch.tiles) return;
      *batch.end = static_cast<std::uint64_t>(to + own.size - message);
      write_as(to + own.size, std::uint64_t{0});
    });
  }
};

template <class T>
struct DecodeBoxes {
  static constexpr const char* label = "qcomm::decode";

  Batch<T> batch;
  const std::byte* message;
  std::size_t size;
  T* values;
  double gain;  ///< A mean's step is divided by all ranks, and a partial one has fewer.

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const std::size_t tile = batch.tile(index);
    const ByteReader bytes = find_tile(team, message, size, batch.first, batch.start, tile);
    Grid<T> grid;
    const bool has_grid = read_grid(message, grid);
    grid.step *= gain;
    if (!has_grid ||
        !read_box(team, batch.scratch[index], bytes, grid, batch.boxes[tile], values)) {
      return batch.report_damage(team);
    }
    if (index + 1 < batch.tiles) return;
    alone(team, [&]() QCOMM_LAMBDA {
      *batch.end = static_cast<std::uint64_t>(bytes.next() - message) + bytes.left();
    });
  }
};

}  // namespace qcomm::detail
