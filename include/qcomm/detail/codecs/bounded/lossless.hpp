#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/box_codec.hpp>
#include <span>

// `Lossless` writes the tiles of `ErrorBounded`, on a grid that has every value. Each tile has a
// grid of its own, in its last byte: the number of low bits that are zero in all its values, plus
// 128 if any value is negative.

namespace qcomm::detail {

template <class T>
QCOMM_INLINE Grid<T> exact_grid(int byte) {
  return {0, byte >= 128 ? Spacing::with_signs : Spacing::magnitudes,
          static_cast<std::uint8_t>(byte & 127), false};
}

/// Fills `levels`, and returns the byte that names their grid.
template <class Team, class T>
QCOMM_INLINE int load_exactly(const Team& team, const T* values, const Box& box, Level<T>* levels) {
  return team.vectorized([=]() QCOMM_LAMBDA {
    constexpr int top = 8 * sizeof(T) - 1;
    const int negative = team.sum_over(box, values, [&](int i, T x) QCOMM_LAMBDA {
      return static_cast<int>((levels[i] = bit_copy<Level<T>>(x)) >> top);
    });
    int zeros = 0;
    for (int shift = 0; shift < top && zeros == shift; shift += 32) {
      const unsigned bits = team.unite(box.size(), [&](int i) QCOMM_LAMBDA {
        return static_cast<unsigned>(levels[i] >> shift);
      });
      zeros += bits == 0 ? 32 : lowest_one(bits);
    }
    zeros = lesser(zeros, int{Float<T>::fraction_bits});
    if (negative != 0) {
      update(team, levels, box.size(),
             [zeros](Level<T> bits) QCOMM_LAMBDA { return bits << 1 >> zeros | bits >> top; });
    } else if (zeros != 0) {
      update(team, levels, box.size(),
             [zeros](Level<T> bits) QCOMM_LAMBDA { return bits >> zeros; });
    }
    return zeros | (negative != 0 ? 128 : 0);
  });
}

template <class T>
struct EncodeExactly {
  static constexpr const char* label = "qcomm::encode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  const T* values;
  std::byte* message;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    const auto encode = [&](const BoxMemory<T>& memory, TileIndex tile) QCOMM_LAMBDA {
      const Box box = tiles.boxes[tile];
      const int grid = load_exactly(team, values, box, memory.levels);
      const int size = write_box(team, memory, values, box, false, {ResidualCoding::packed, true},
                                 [](T x) QCOMM_LAMBDA { return x; });
      alone(team,
            [&]() QCOMM_LAMBDA { memory.scratch->encoded[size] = static_cast<std::byte>(grid); });
      return size + 1;
    };
    tiles.write(team, index, Grid<T>{}, message, encode);
  }
};

template <class T>
struct DecodeExactly {
  static constexpr const char* label = "qcomm::decode";
  static constexpr bool large = true;
  static constexpr bool is_scalar = true;
  static std::size_t fast_bytes(std::size_t limit) { return BoxMemory<T>::fast_bytes(limit); }

  TileQueue<T> tiles;
  const std::byte* message;
  std::size_t size;
  T* values;

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, int index) const {
    tiles.read(
        team, index, message, size, values,
        [&](const BoxMemory<T>& memory, ByteReader bytes, const Box& box, T* array) QCOMM_LAMBDA {
          if (bytes.left() == 0) return false;
          const std::size_t last = bytes.left() - 1;
          const Grid<T> grid = exact_grid<T>(static_cast<int>(bytes.next()[last]));
          return grid.dropped_bits <= Float<T>::fraction_bits &&
                 read_box(team, memory, ByteReader{bytes.next(), last}, grid, box, array);
        });
  }
};

template <class T>
class LosslessBoxCodec : public BoxCodec<T> {
 public:
  static constexpr bool lossless = true;
  using Requested = LosslessBoxCodec;

  explicit LosslessBoxCodec(const Call& call) : BoxCodec<T>{"Lossless", call} {}

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    const std::size_t tiles = Boxes::most_for(count);
    return count == 0 ? 0 : size_entry(tiles) + 2 * tiles + count * sizeof(T) + overrun;
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    return this->template write<Boxes>(space, values.size(), piece, bytes, max_bytes(values.size()),
                                       [&](const TileQueue<T>& tiles, int /*teams*/) {
                                         return EncodeExactly<T>{tiles, values.data(),
                                                                 bytes.data()};
                                       });
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    this->template read<Boxes>(
        space, values.size(), piece, bytes, [&](const TileQueue<T>& tiles, int /*teams*/) {
          return DecodeExactly<T>{tiles, bytes.data(), bytes.size(), values.data()};
        });
  }
};

}  // namespace qcomm::detail
