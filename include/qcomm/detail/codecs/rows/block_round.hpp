#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/rows/row_quantizer.hpp>
#include <qcomm/detail/exec/strided.hpp>

// The kernels of `RowCodec`. Its blocks are regular, so each kernel finds their jobs by itself, and
// the host neither lists them nor waits for their sizes.

namespace qcomm::detail {

/// Cuts a buffer into blocks: each unit's whole rows, and then what is left as one short row.
struct BlockCut {
  std::size_t count;
  std::size_t unit;
  std::size_t width;
  std::size_t in_rows = count / width * width;

  [[nodiscard]] QCOMM_INLINE std::size_t blocks() const {
    return divide_up(in_rows, unit) + (count != in_rows ? 1 : 0);
  }
  [[nodiscard]] QCOMM_INLINE std::size_t start_of(std::size_t block) const {
    return lesser(block * unit, in_rows);
  }

  [[nodiscard]] QCOMM_INLINE Extents extents_of(std::size_t block) const {
    const std::size_t start = start_of(block);
    if (start == in_rows) return {1, static_cast<int>(count - in_rows)};
    return {lesser(in_rows - start, unit) / width, static_cast<int>(width)};
  }
};

/// The blocks on which one launch works, and their memory. They are numbered from `first`.
template <class T>
struct BlockRound {
  BlockCut cut;
  std::size_t first = 0;
  std::size_t blocks = 0;
  std::size_t row_parts;  ///< These two are the most that a block has.
  std::size_t tiles;
  BlockHeader* headers;
  Strided<typename Float<T>::Bits> samples;
  Strided<std::uint32_t> words;
  Strided<std::byte> rooms;
  std::uint32_t* tile_sizes;  ///< By block and tile; 0 for one that is not used.
  ResidualScratch* coders;
  std::size_t* starts;  ///< In the message: of the round to write, or of all blocks to read.
  MessageStatus* own_status;

  /// Takes the memory for rounds of up to `most` blocks. It is no less for a longer buffer.
  template <class Memory>
  BlockRound(Memory& memory, const BlockCut& all, std::size_t most, std::size_t teams) : cut{all} {
    const std::size_t values = lesser(cut.count, cut.unit);
    const std::size_t rows = divide_up(values, cut.width);
    const WordStream longest{nullptr, BlockWords<T>::planes * values + 2 * rows};
    row_parts = Extents{rows, static_cast<int>(cut.width)}.parts();
    tiles = longest.tiles();
    headers = memory.template take<BlockHeader>(most);
    samples = {memory, most, ScaleBound<T>::samples};
    words = {memory, most, longest.count};
    rooms = {memory, most, packing_rooms(longest.count)};
    tile_sizes = memory.template take<std::uint32_t>(most * tiles);
    coders = memory.template take<ResidualScratch>(lesser(most * tiles, teams));
    starts = memory.template take<std::size_t>(cut.count / cut.unit + 2);
    own_status = memory.template take<MessageStatus>(1);
  }

  [[nodiscard]] QCOMM_INLINE Extents extents(std::size_t b) const {
    return cut.extents_of(first + b);
  }
  [[nodiscard]] QCOMM_INLINE std::size_t start(std::size_t b) const {
    return cut.start_of(first + b);
  }

  [[nodiscard]] QCOMM_INLINE WordStream stream(std::size_t b, const BlockHeader& header) const {
    const Extents all = extents(b);
    return {words[b], BlockWords<T>::count({header.distinct, all.width}, all.rows), header.bytes};
  }

  [[nodiscard]] QCOMM_INLINE PackWords packer(std::size_t b, bool entropy_coded = false) const {
    return {stream(b, headers[b]), coders, rooms[b], tile_sizes + b * tiles, entropy_coded};
  }
};

/// Sets each block's header, but for its size.
template <class T>
struct StartBlocks {
  static constexpr const char* label = "qcomm::scale";
  static constexpr bool is_scalar = true;

  BlockRound<T> round;
  const T* values;
  RowPrecision precision;
  const MessageStatus* status;

  [[nodiscard]] std::size_t parts() const { return round.blocks; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t b = item.part;
    const ScaleBound<T> scale{
        {values + round.start(b), nullptr, round.extents(b)}, round.samples[b], round.headers + b};
    alone(team, [&]() QCOMM_LAMBDA {
      if (b == 0) round.starts[0] = round.first == 0 ? 0 : status->size - overrun;
      *scale.header = precision.header();
      scale.header->distinct = static_cast<std::uint32_t>(scale.rows.extents.rows);
    });
    if (precision.is_relative) team.vectorized([=]() QCOMM_LAMBDA { scale(team, {}); });
  }
};

template <class T>
struct QuantizeBlocks {
  static constexpr const char* label = "qcomm::quantize";

  BlockRound<T> round;
  const T* values;
  Random random;
  std::size_t offset;
  Strided<std::uint8_t> heats{};  ///< By row; without them, none.
  /// With these, it works only on blocks that have repeats, and on their distinct rows.
  Strided<std::uint64_t> picks{};
  Strided<std::uint32_t> index{};
  RoundedProduct<T> product{};

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.row_parts; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t b = item.part / round.row_parts;
    const std::size_t part = item.part % round.row_parts;
    const Extents all = round.extents(b);
    const Extents distinct{round.headers[b].distinct, all.width};
    if (part >= distinct.parts() || (picks.first != nullptr && distinct.rows == all.rows)) return;
    QuantizeRows<T>{
        {values + round.start(b), picks[b], distinct}, heats[b], round.headers + b, round.words[b],
        random.fork(offset + round.start(b)),          product}(team, {part, item.team});
    if (picks.first == nullptr || part != 0) return;
    std::uint32_t* const to = BlockWords<T>{round.words[b], distinct}.index();
    const std::uint32_t* const from = index[b];
    team.each(static_cast<int>(all.rows), [&](int row) QCOMM_LAMBDA { to[row] = from[row]; });
  }
};

template <class T>
struct PackBlocks {
  static constexpr const char* label = "qcomm::pack";
  static constexpr bool is_scalar = true;

  BlockRound<T> round;
  bool entropy_coded;

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.tiles; }
  static std::size_t fast_bytes(std::size_t limit) { return PackWords::fast_bytes(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    // Tiles are counted slowest, or a team could get only the short last ones.
    const std::size_t tile = item.part / round.blocks;
    const PackWords packer = round.packer(item.part % round.blocks, entropy_coded);
    if (tile < packer.stream.tiles()) return packer(team, {tile, item.team});
    alone(team, [&]() QCOMM_LAMBDA { packer.sizes[tile] = 0; });
  }
};

/// Writes the blocks and `overrun` zeros after those of the round before, and reports the size.
template <class T>
struct JoinBlocks {
  static constexpr const char* label = "qcomm::join";
  static constexpr bool is_scalar = true;

  BlockRound<T> round;
  std::byte* message;
  MessageStatus* status;

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.tiles; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t b = item.part % round.blocks;
    const std::size_t tile = item.part / round.blocks;
    const PackWords packed = round.packer(b);
    if (tile >= packed.stream.tiles()) return;
    const std::size_t start = round.starts[0] + bytes_of_blocks(team, 0, b);
    JoinTiles{packed, message + start + sizeof(BlockHeader)}(team, {tile, item.team});
    if (tile != 0) return;
    const std::size_t size = bytes_of_blocks(team, b, 1);
    alone(team, [&]() QCOMM_LAMBDA {
      BlockHeader header = round.headers[b];
      header.bytes = size - sizeof header;
      write_as(message + start, header);
      if (b + 1 != round.blocks) return;
      write_as(message + start + size, std::uint64_t{0});
      status->size = start + size + overrun;
    });
  }

 private:
  /// Each has a header, and a size for all of its tiles but one.
  template <class Team>
  [[nodiscard]] QCOMM_INLINE std::size_t bytes_of_blocks(const Team& team, std::size_t first,
                                                         std::size_t count) const {
    const std::uint32_t* const sizes = round.tile_sizes + first * round.tiles;
    return count * (sizeof(BlockHeader) - 4) +
           team.sum(static_cast<int>(count * round.tiles), [&](int i) QCOMM_LAMBDA {
             return std::size_t{sizes[i] == 0 ? 0 : sizes[i] + 4};
           });
  }
};

/// Finds where all blocks of a message start, and checks their headers before anything is written.
/// Each header says where the next one lies, so one thread follows them.
struct LocateBlocks {
  static constexpr const char* label = "qcomm::locate";
  static constexpr bool is_scalar = true;

  BlockCut cut;
  const std::byte* message;
  std::size_t size;
  bool may_be_shorter;
  std::size_t* starts;
  MessageStatus* status;

  static std::size_t parts() { return 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    const std::size_t blocks = cut.blocks();
    const int fits = team.once([&]() QCOMM_LAMBDA {
      ByteReader reader{message, size - lesser(size, std::size_t{overrun})};
      for (std::size_t b = 0; b < blocks; ++b) {
        starts[b] = static_cast<std::size_t>(reader.next() - message);
        static_cast<void>(reader.take(reader.read<BlockHeader>().bytes));
      }
      return int{!reader.failed() && (may_be_shorter || reader.left() == 0)};
    });
    const int faults = fits == 0 ? 1 : team.sum(static_cast<int>(blocks), [&](int i) QCOMM_LAMBDA {
      return int{!read_as<BlockHeader>(message + starts[i])
                      .suits(cut.extents_of(static_cast<std::size_t>(i)))};
    });
    if (faults != 0) raise_flag(team, &status->damaged);
  }
};

template <class T>
struct UnpackBlocks {
  static constexpr const char* label = "qcomm::unpack";
  static constexpr bool is_scalar = true;

  BlockRound<T> round;
  const std::byte* message;
  std::uint64_t* damaged;

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.tiles; }
  static std::size_t fast_bytes(std::size_t limit) { return UnpackWords::fast_bytes(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    if (is_raised(team, damaged)) return;
    const std::size_t b = item.part % round.blocks;
    const std::size_t tile = item.part / round.blocks;
    const std::byte* const block = message + round.starts[round.first + b];
    const UnpackWords unpack{round.stream(b, read_as<BlockHeader>(block)),
                             block + sizeof(BlockHeader), round.coders, damaged};
    if (tile < unpack.stream.tiles()) unpack(team, {tile, item.team});
  }
};

template <class T>
struct RestoreBlocks {
  static constexpr const char* label = "qcomm::restore";

  BlockRound<T> round;
  const std::byte* message;
  T* values;
  std::uint64_t* damaged;

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.row_parts; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t b = item.part / round.row_parts;
    const std::size_t part = item.part % round.row_parts;
    if (part >= round.extents(b).parts() || is_raised(team, damaged)) return;
    RestoreRows<T>{read_as<BlockHeader>(message + round.starts[round.first + b]),
                   round.words[b],
                   {values + round.start(b), round.extents(b)},
                   damaged}(team, {part, item.team});
  }
};

}  // namespace qcomm::detail
