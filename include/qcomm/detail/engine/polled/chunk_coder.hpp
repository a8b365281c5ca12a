#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>
#include <qcomm/detail/engine/compressor_view.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <qcomm/detail/protocols/packets/lanes.hpp>
#include <qcomm/detail/protocols/transpose.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <span>

namespace qcomm::detail {

/// How a buffer is cut into chunks that each fit a packet, and decode alone.
struct ChunkLayout {
  std::size_t count = 0;   ///< Of values.
  std::size_t length = 0;  ///< Of a chunk: whole tiles, and whole units of the codec.
  std::size_t chunks = 0;
  std::size_t granule_chunks = 1;
  std::size_t chunk_bytes = 0;
  std::size_t last_bytes = 0;
  std::size_t stride = 0;
  std::size_t mask_bytes = 0;
  bool is_one_message = false;  ///< Consecutive chunks are also one message of the codec.

  template <class T>
  static ChunkLayout of(const CodecView<T>& codec, std::size_t count, int ranks,
                        std::size_t packet_bytes) {
    const auto all = static_cast<std::size_t>(ranks);
    ChunkLayout made{.count = count, .mask_bytes = divide_up(all, std::size_t{8})};
    const std::size_t step = std::lcm(std::max<std::size_t>(codec.unit, 1), std::size_t{tile_size});
    const std::size_t step_bytes = std::max<std::size_t>(codec.max_bytes(step), 1);
    const std::size_t heads = sizeof(PacketHead) + made.mask_bytes;
    std::size_t most = (packet_bytes - std::min(heads, packet_bytes)) / step_bytes;
    while (most != 0 && heads + codec.max_bytes(most * step) > packet_bytes) --most;
    if (most == 0) {
      throw InvalidArgument(text("Deadline: ", step, " values and their headers take ",
                                 heads + step_bytes, " bytes, and a packet holds ", packet_bytes,
                                 "; use larger packets, fewer bits, or a smaller group or n"));
    }
    // Shards are cut at multiples of a granule, whose size does not depend on the packet size. So
    // the result does not depend on it either.
    const std::size_t shard = std::max<std::size_t>(divide_up(count, step) / all, 1);
    const std::size_t granule =
        std::bit_floor(std::max(shard / 16, std::min<std::size_t>(shard, 8)));
    const std::size_t steps = std::min(std::bit_floor(most), granule);
    made.granule_chunks = granule / steps;
    made.length = steps * step;
    made.chunks = divide_up(count, made.length);
    made.chunk_bytes = codec.max_bytes(made.length);
    made.last_bytes = count == 0 ? 0 : codec.max_bytes(count - (made.chunks - 1) * made.length);
    made.stride = round_up(made.chunk_bytes, std::size_t{16});
    made.is_one_message = made.stride == made.chunk_bytes && codec.concatenates;
    return made;
  }

  [[nodiscard]] std::size_t offset(std::size_t chunk) const {
    return std::min(chunk * length, count);
  }

  [[nodiscard]] std::size_t values_in(ChunkRange range) const {
    return offset(range.first + range.count) - offset(range.first);
  }

  /// `bytes` and `masks` are those of the range's first chunk.
  [[nodiscard]] ChunkRun run(ChunkRange range, std::byte* bytes, std::byte* masks) const {
    const bool has_last = range.first + range.count == chunks;
    return {range.count, bytes,     stride, chunk_bytes, has_last ? last_bytes : chunk_bytes,
            masks,       mask_bytes};
  }
};

/// Turns values on a space into runs of chunks on the host, and back.
template <class T, class Space>
class ChunkCoder {
  using B = Backend<Space>;

 public:
  ChunkCoder(const CodecView<T>& codec, const ChunkLayout& layout, Launcher<Space>& launcher)
      : codec_{&codec}, layout_{&layout}, launcher_{&launcher} {
    const std::size_t bytes = codec.scratch_bytes(run_length(layout.count));
    scratch_ = {launcher.template take<std::byte>(bytes), bytes};
  }

  /// The chunks are complete on return.
  void encode(std::span<const T> values, Piece piece, const ChunkRun& to) {
    std::byte* const bytes =
        B::is_device ? launcher_->template take<std::byte>(size_of(to)) : to.bytes;
    each_run(values.size(), piece, [&](std::size_t chunk, std::size_t count, const Piece& part) {
      const std::span room{bytes + chunk * to.stride, codec_->max_bytes(count)};
      const auto some = values.subspan(chunk * layout_->length, count);
      static_cast<void>(codec_->encode(part, some, room));
    });
    if (B::is_device) launcher_->copy(to.bytes, bytes, size_of(to));
    B::fence(launcher_->space());
  }

  /// The values of a chunk that the run lacks are unspecified. The run must last until a fence.
  void decode(const ChunkRun& from, Piece piece, std::span<T> values) {
    const std::byte* const bytes = launcher_->share(std::span{from.bytes, size_of(from)}).device;
    each_run(values.size(), piece, [&](std::size_t chunk, std::size_t count, const Piece& part) {
      if (!layout_->is_one_message && !from.has(chunk)) return;
      codec_->decode(part, std::span{bytes + chunk * from.stride, codec_->max_bytes(count)},
                     values.subspan(chunk * layout_->length, count));
    });
  }

 private:
  static std::size_t size_of(const ChunkRun& run) {
    return run.chunks == 0 ? 0 : (run.chunks - 1) * run.stride + run.last_bytes;
  }

  [[nodiscard]] std::size_t run_length(std::size_t count) const {
    return layout_->is_one_message ? count : layout_->length;
  }

  template <class Visit>
  void each_run(std::size_t count, Piece piece, const Visit& visit) const {
    piece.scratch = scratch_;
    const std::size_t length = run_length(count);
    for (std::size_t done = 0; done < count; done += length, piece.offset += length) {
      visit(done / layout_->length, std::min(length, count - done), piece);
    }
  }

  const CodecView<T>* codec_;
  const ChunkLayout* layout_;
  Launcher<Space>* launcher_;
  std::span<std::byte> scratch_;
};

}  // namespace qcomm::detail
