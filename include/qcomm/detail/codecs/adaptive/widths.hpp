#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/adaptive/tile_codes.hpp>
#include <qcomm/detail/exec/launcher.hpp>

// A group of tiles has a fixed number of bytes: its tiles' scales, and then their codes. The widths
// follow from the scales alone, so they are not sent, and damage cannot make the codes overflow.

namespace qcomm::detail {

inline constexpr int most_group_tiles = 8192;
inline constexpr int bytes_for_a_bit = tile_size / 8;  ///< Of a tile's width.

/// The groups of a stretch of a message. Only the last may be short.
struct TileGroups {
  std::size_t count;  ///< Of values.
  int tile_bits;      ///< A whole group has 2^tile_bits tiles.
  int bytes;          ///< Of a whole group.
  int last_bytes;

  [[nodiscard]] QCOMM_INLINE std::size_t tiles() const { return tile_count(count); }
  [[nodiscard]] QCOMM_INLINE std::size_t size() const {
    return (tiles() + (std::size_t{1} << tile_bits) - 1) >> tile_bits;
  }

  /// Where the group of this tile begins.
  [[nodiscard]] QCOMM_INLINE std::size_t start_for(std::size_t tile) const {
    return (tile >> tile_bits) * static_cast<std::size_t>(bytes);
  }

  [[nodiscard]] QCOMM_INLINE std::size_t scale_at(std::size_t tile) const {
    return start_for(tile) + 2 * (tile & ((std::size_t{1} << tile_bits) - 1));
  }
};

/// Where a tile's codes lie in its group, and their width.
struct TilePlace {
  std::int32_t bits;

  static QCOMM_INLINE TilePlace of(int offset, int width) { return {offset << 5 | width}; }
  [[nodiscard]] QCOMM_INLINE int offset() const { return bits >> 5; }
  [[nodiscard]] QCOMM_INLINE int width() const { return bits & 31; }
};

/// Gives each tile that has codes the `least` width. The rest of a group's bytes go to its loudest
/// tiles: one more bit for each doubling of the scale above a level, which is as low as they allow.
struct ChooseWidths {
  static constexpr const char* label = "qcomm::widths";

  TileGroups groups;
  int least;
  int most;
  int fraction_bits;  ///< Of a scale.
  const std::byte* messages;
  std::size_t stride;
  std::size_t message_count;
  std::byte* written;    ///< The message if it is being encoded, and else null.
  std::int32_t* places;  ///< A `TilePlace` for each tile of each message.

  [[nodiscard]] std::size_t parts() const { return message_count * groups.size(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t message = item.part / groups.size();
    const std::size_t first = item.part % groups.size() << groups.tile_bits;
    const auto rest = groups.tiles() - first;
    const auto tiles = static_cast<int>(lesser(rest, std::size_t{1} << groups.tile_bits));
    const int bytes = rest == static_cast<std::size_t>(tiles) ? groups.last_bytes : groups.bytes;
    const int head = round_up(2 * tiles, 4);
    using Scale __attribute__((may_alias)) = std::uint16_t;
    const auto* const scales =
        reinterpret_cast<const Scale*>(messages + message * stride + groups.start_for(first));
    std::int32_t* const own = places + message * groups.tiles() + first;

    const int coded = team.sum(tiles, [&](int t) QCOMM_LAMBDA {
      own[t] = key_of(scales[t], t);
      return int{own[t] != no_key};
    });
    const int level =
        find_level(team, own, tiles, (bytes - head) / bytes_for_a_bit - least * coded);
    const auto width = [&](int t) QCOMM_LAMBDA {
      const int key = key_of(scales[t], t);
      return select(key == no_key, 0, least + extra(key, level));
    };
    const int end = head + team.sum(tiles, [&](int t) QCOMM_LAMBDA {
      return own[t] = bytes_for_a_bit * width(t);
    });
    team.accumulate(own, tiles, 1);
    team.each(tiles, [&](int t) QCOMM_LAMBDA {
      own[t] = TilePlace::of(head + own[t] - bytes_for_a_bit * width(t), width(t)).bits;
    });
    if (written == nullptr) return;
    std::byte* const group = written + groups.start_for(first);
    team.each(head - 2 * tiles, [&](int i) QCOMM_LAMBDA { group[2 * tiles + i] = std::byte{0}; });
    team.each(bytes - end, [&](int i) QCOMM_LAMBDA { group[end + i] = std::byte{0}; });
  }

 private:
  static constexpr int index_bits = 13;
  static constexpr int no_key = -(1 << 30);
  static_assert(most_group_tiles == 1 << index_bits);

  /// Orders tiles by their scales, and equal ones by their places. So a step of the level adds at
  /// most one bit, and the bytes can be filled.
  static QCOMM_INLINE int key_of(int scale, int tile) {
    return select(TileScale<float>{scale}.has_codes(),
                  scale << index_bits | (most_group_tiles - 1 - tile), no_key);
  }

  [[nodiscard]] QCOMM_INLINE int extra(int key, int level) const {
    return lesser(greater(((key - level) >> (fraction_bits + index_bits)) + 1, 0), most - least);
  }

  template <class Team>
  QCOMM_INLINE int find_level(const Team& team, const std::int32_t* keys, int tiles,
                              int spare) const {
    int high = team.max(tiles, [&](int t) QCOMM_LAMBDA { return keys[t]; }) + 1;
    int low = -(most << (fraction_bits + index_bits));
    while (high - low > 1) {
      const int middle = low + (high - low) / 2;
      const int used = team.sum(tiles, [&](int t) QCOMM_LAMBDA { return extra(keys[t], middle); });
      if (used == spare) return middle;
      high = used < spare ? middle : high;
      low = used < spare ? low : middle;
    }
    return high;
  }
};

}  // namespace qcomm::detail
