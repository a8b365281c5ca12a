#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/cube_encoder.hpp>
#include <qcomm/detail/codecs/bounded/message.hpp>
#include <qcomm/detail/codecs/bounded/narrow.hpp>

// A message whose tiles are `Cubes`. Each may begin with a step of its own, and may be
// interpolated.

namespace qcomm::detail {

template <class T>
struct EncodeCubes {
  static constexpr const char* label = "qcomm::encode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T, Cubes> tiles;
  Quantizer<T> quantizer;
  ResidualCoding coding;
  CubeRules rules;
  const double* bounds;  ///< For each block, or null.
  const T* values;
  std::byte* message;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const auto encode = [&](const BoxMemory<T>& memory, TileIndex tile) QCOMM_LAMBDA {
      CubeEncoder<Team, T> encoder{team,   memory, tiles.boxes[tile], values, quantizer,
                                   coding, rules};
      if (bounds == nullptr) return encoder.write(quantizer.bound);
      return encoder.write(before_rounding(bounds[tiles.boxes.block_of(tile)], rules.rounding));
    };
    tiles.write(team, index, quantizer.grid, message, encode);
  }
};

template <class T>
struct DecodeCubes {
  static constexpr const char* label = "qcomm::decode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T, Cubes> tiles;
  const std::byte* message;
  std::size_t size;
  T* values;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    Grid<T> usual;
    if (!read_grid(message, usual)) return tiles.report_damage(team);
    const auto decode = [&](const BoxMemory<T>& memory, ByteReader bytes, const Box& box,
                            T* array) QCOMM_LAMBDA {
      Grid<T> grid = usual;
      if (bytes.left() > own_step_bytes && *bytes.next() == std::byte{has_own_step}) {
        static_cast<void>(bytes.take(1));
        grid.step = step_of_code(bytes.read<std::uint16_t>());
        if (!Float<double>::is_finite(grid.step)) return false;
      }
      const bool interpolates =
          bytes.left() != 0 && (static_cast<int>(*bytes.next()) & is_interpolated) != 0;
      return interpolates ? read_interpolated(team, memory, bytes, grid, box, array)
                          : read_box(team, memory, bytes, grid, box, array);
    };
    tiles.read(team, index, message, size, values, decode);
  }
};

}  // namespace qcomm::detail
