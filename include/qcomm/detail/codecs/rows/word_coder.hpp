#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/residuals.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <span>
#include <utility>

// Streams of small 32-bit numbers, in the tiles that hold ErrorBounded's residuals. A stream is a
// 32-bit size for each tile but the last, then the tiles.

namespace qcomm::detail {

inline constexpr std::size_t words_in_tile = 16384;

struct WordStream {
  std::uint32_t* words = nullptr;  ///< From `take_words`.
  std::size_t count = 0;
  std::size_t bytes = 0;  ///< When it is packed.

  [[nodiscard]] QCOMM_INLINE std::size_t tiles() const {
    return divide_up(count, std::size_t{words_in_tile});
  }
  [[nodiscard]] QCOMM_INLINE int words_in(std::size_t tile) const {
    return static_cast<int>(lesser(count - tile * words_in_tile, std::size_t{words_in_tile}));
  }
  [[nodiscard]] QCOMM_INLINE std::size_t index_bytes() const {
    return count == 0 ? 0 : 4 * (tiles() - 1);
  }

  template <class Team>
  [[nodiscard]] QCOMM_INLINE ResidualCoder<Team, std::uint32_t> coder(const Team& team,
                                                                      ResidualScratch& scratch,
                                                                      std::size_t tile) const {
    FastMemory fast = team.fast_memory();
    return {team, {fast, scratch}, words + tile * words_in_tile, words_in(tile)};
  }
};

template <class Space>
WordStream take_words(Launcher<Space>& launcher, std::size_t count) {
  return {launcher.template take<std::uint32_t>(round_up<std::size_t>(count, group_size)), count};
}

/// What packing a tile of so many words may touch.
constexpr std::size_t packing_room(std::size_t words) {
  return residual_room<std::uint32_t>(words) + overrun;
}

/// Packs each tile into a room of its own.
struct PackWords {
  static constexpr const char* label = "qcomm::pack";
  static constexpr bool is_scalar = true;
  static constexpr std::size_t room = packing_room(words_in_tile);

  WordStream stream;
  ResidualScratch* scratch;
  std::byte* rooms;
  std::uint32_t* sizes;
  bool entropy_coded;

  [[nodiscard]] std::size_t parts() const { return stream.tiles(); }
  static std::size_t fast_bytes(std::size_t limit) { return fast_bytes_for<GroupTables>(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const auto coder = stream.coder(team, scratch[item.team], item.part);
    const int size = coder.write(entropy_coded, rooms + item.part * room);
    alone(team, [&]() QCOMM_LAMBDA { sizes[item.part] = static_cast<std::uint32_t>(size); });
  }
};

/// The rooms of all tiles of a stream.
constexpr std::size_t packing_rooms(std::size_t words) {
  return words / words_in_tile * PackWords::room + packing_room(words % words_in_tile);
}

/// The bytes of a stream's first tiles, from their sizes at any address.
template <class Team>
QCOMM_INLINE std::uint64_t bytes_of_tiles(const Team& team, const void* sizes, std::size_t tiles) {
  return team.sum(static_cast<int>(tiles), [&](int i) QCOMM_LAMBDA {
    return std::uint64_t{
        read_as<std::uint32_t>(static_cast<const std::byte*>(sizes) + std::ptrdiff_t{4} * i)};
  });
}

struct JoinTiles {
  static constexpr const char* label = "qcomm::join";
  static constexpr bool is_scalar = true;

  PackWords packed;
  std::byte* out;

  [[nodiscard]] std::size_t parts() const { return packed.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::uint32_t size = packed.sizes[item.part];
    const std::uint64_t before = bytes_of_tiles(team, packed.sizes, item.part);
    team.copy(out + packed.stream.index_bytes() + before,
              packed.rooms + item.part * PackWords::room, static_cast<int>(size));
    if (item.part + 1 == packed.stream.tiles()) return;
    alone(team, [&]() QCOMM_LAMBDA { write_as(out + 4 * item.part, size); });
  }
};

struct UnpackWords {
  static constexpr const char* label = "qcomm::unpack";
  static constexpr bool is_scalar = true;

  WordStream stream;
  const std::byte* in;
  ResidualScratch* scratch;
  std::uint64_t* damaged;

  [[nodiscard]] std::size_t parts() const { return stream.tiles(); }
  static std::size_t fast_bytes(std::size_t limit) { return fast_bytes_for<GroupTables>(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    if (!try_tile(team, item)) raise_flag(team, damaged);
  }

  /// False for damage.
  template <class Team>
  [[nodiscard]] QCOMM_INLINE bool try_tile(const Team& team, WorkItem item) const {
    if (stream.bytes < stream.index_bytes()) return false;
    const std::uint64_t start = stream.index_bytes() + bytes_of_tiles(team, in, item.part);
    const std::uint64_t end = item.part + 1 == stream.tiles()
                                  ? stream.bytes
                                  : start + read_as<std::uint32_t>(in + 4 * item.part);
    const auto coder = stream.coder(team, scratch[item.team], item.part);
    return start <= end && end <= stream.bytes && coder.read({in + start, end - start});
  }
};

inline std::size_t tiles_of(std::span<const WordStream> streams) {
  std::size_t tiles = 0;
  for (const WordStream& stream : streams) tiles += stream.tiles();
  return tiles;
}

/// Packs the tiles of streams, each into a room of its own, and sets the streams' `bytes`.
template <class Space>
std::span<const PackWords> pack_tiles(Launcher<Space>& launcher, std::span<WordStream> streams,
                                      bool entropy_coded) {
  const std::size_t tiles = tiles_of(streams);
  auto* const scratch = launcher.template take<ResidualScratch>(lesser(tiles, launcher.teams()));
  const auto sizes = launcher.template shared<std::uint32_t>(tiles);
  const auto jobs = launcher.template list<PackWords>(streams.size());
  std::size_t tile = 0;
  launcher.run(streams.size(), [&](std::size_t s) {
    const std::size_t room = packing_rooms(streams[s].count);
    jobs[s] = {streams[s], scratch, launcher.template take<std::byte>(room), sizes.device + tile,
               entropy_coded};
    tile += streams[s].tiles();
    return jobs[s];
  });
  const std::uint32_t* size = launcher.fetch(sizes).data();
  for (WordStream& stream : streams) {
    stream.bytes = stream.index_bytes();
    for (std::size_t t = 0; t < stream.tiles(); ++t) stream.bytes += *size++;
  }
  return jobs;
}

/// Packs streams, sets their `bytes`, and lays them side by side at `room_for(total)`.
template <class Space, class RoomFor>
void pack_words(Launcher<Space>& launcher, std::span<WordStream> streams, bool entropy_coded,
                const RoomFor& room_for) {
  const std::span<const PackWords> packed = pack_tiles(launcher, streams, entropy_coded);
  std::size_t total = 0;
  for (const WordStream& stream : streams) total += stream.bytes;
  std::byte* out = room_for(total);
  launcher.run(streams.size(), [&](std::size_t s) {
    return JoinTiles{packed[s], std::exchange(out, out + streams[s].bytes)};
  });
}

/// Fills streams from their packed bytes, which lie side by side and have `overrun` readable bytes
/// after them. False for damage.
template <class Space>
[[nodiscard]] bool unpack_words(Launcher<Space>& launcher, std::span<const WordStream> streams,
                                const std::byte* in) {
  auto* const scratch =
      launcher.template take<ResidualScratch>(lesser(tiles_of(streams), launcher.teams()));
  const auto damaged = launcher.template shared<std::uint64_t>(1);
  launcher.run(streams.size(), [&](std::size_t s) {
    return UnpackWords{streams[s], std::exchange(in, in + streams[s].bytes), scratch,
                       damaged.device};
  });
  return launcher.fetch(damaged)[0] == 0;
}

}  // namespace qcomm::detail
