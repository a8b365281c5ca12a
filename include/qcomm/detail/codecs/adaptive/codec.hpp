#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/adaptive/kernels.hpp>
#include <qcomm/detail/exec/strided.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <span>

namespace qcomm::detail {

/// The codec of `AdaptiveQuantizer`. It works in rounds of whole groups, which on a CPU stay in the
/// cache between the kernels.
template <class T>
class AdaptiveCodec {
 public:
  static constexpr bool fixed_rate = true;
  static constexpr bool concatenates = true;
  static constexpr bool deterministic = true;

  AdaptiveCodec(double bits, std::size_t group, Random random, const Call& call)
      : bits_{bits},
        least_{static_cast<int>(bits - 0.125)},
        group_{group},
        random_{random},
        call_{call} {}

  [[nodiscard]] std::size_t unit() const { return group_; }
  static std::size_t granule() { return tile_size; }
  static std::size_t block_length() { return tile_size; }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    return count / group_ * bytes_of_group(group_) + bytes_of_group(count % group_);
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    ByteCounter counter;
    static_cast<void>(Memory{counter, std::min(count, round_length(space)), sources_at_most()});
    return counter.bytes;
  }

  template <class Space>
  std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                     std::span<std::byte> bytes) const {
    return run(space, merge_of_nothing(piece, values, bytes), piece.sender);
  }

  template <class Space>
  std::size_t merge(const Space& space, const Merge<T>& step) const {
    return run(space, step, call_.rank);
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    check_message(*this, piece.offset, values.size(), bytes.size());
    Launcher<Space> launcher{space, piece.scratch};
    const std::size_t length = round_length(space);
    auto* const places =
        launcher.template take<std::int32_t>(tile_count(std::min(values.size(), length)));
    for (std::size_t first = 0; first < values.size(); first += length) {
      const auto tiles = tiles_of(piece.offset + first, std::min(values.size() - first, length));
      const std::byte* const message = bytes.data() + max_bytes(first);
      launcher.run(widths(tiles, message, 0, 1, nullptr, places));
      launch_tiles(space,
                   DecodeRotated<T>{tiles, message, places, values.data() + first, piece.sender},
                   tiles.groups.tiles());
    }
    launcher.finish_if_it_allocated();
  }

 private:
  struct Memory {
    template <class Source>
    Memory(Source& source, std::size_t count, std::size_t messages)
        : rotated{source.template take<T>(tile_count(count) * tile_size)},
          places{source.template take<std::int32_t>(tile_count(count) *
                                                    std::max<std::size_t>(messages, 1))} {}

    T* rotated;
    std::int32_t* places;
  };

  [[nodiscard]] std::size_t sources_at_most() const {
    return call_.operation == Operation::copy ? 0 : static_cast<std::size_t>(call_.ranks - 1);
  }

  /// A short group may take more than its share, since its last tile is filled up with zeros.
  [[nodiscard]] std::size_t bytes_of_group(std::size_t count) const {
    const auto words = static_cast<std::size_t>(static_cast<double>(count) * bits_ / 32);
    const auto of_tile = 2 + static_cast<std::size_t>(least_) * bytes_for_a_bit;
    return std::max(4 * words, round_up<std::size_t>(tile_count(count) * of_tile, 4));
  }

  template <class Space>
  [[nodiscard]] std::size_t round_length(const Space& space) const {
    using B = Backend<Space>;
    return round_up(B::is_device ? B::values_in_round : B::teams_at_once(space) << 16, group_);
  }

  [[nodiscard]] AdaptiveTiles<T> tiles_of(std::size_t offset, std::size_t count) const {
    const Random signs = random_.fork(-1);
    const auto word = [&](std::uint64_t i) { return static_cast<std::uint32_t>(signs.bits(i)); };
    return {{count, std::countr_zero(group_ / tile_size), static_cast<int>(bytes_of_group(group_)),
             static_cast<int>(bytes_of_group((count - 1) % group_ + 1))},
            offset / tile_size,
            random_,
            {{word(0), word(1), word(2), word(3)}}};
  }

  [[nodiscard]] ChooseWidths widths(const AdaptiveTiles<T>& tiles, const std::byte* messages,
                                    std::size_t stride, std::size_t count, std::byte* written,
                                    std::int32_t* places) const {
    return {tiles.groups,
            least_,
            TileCodes<T>::widest,
            TileScale<T>::fraction_bits,
            messages,
            stride,
            count,
            written,
            places};
  }

  template <class Space>
  std::size_t run(const Space& space, const Merge<T>& step, int rank) const {
    const std::size_t count = step.values.size();
    check_message(*this, step.offset, count, step.out.size());
    Launcher<Space> launcher{space, step.scratch};
    const std::size_t length = round_length(space);
    const Memory memory{launcher, std::min(count, length), step.sources.size()};
    for (std::size_t first = 0; first < count; first += length) {
      MergeJob<T> job = job_of(step, rank, call_.operation);
      job.values += first;
      job.count = std::min(count - first, length);
      job.out += max_bytes(first);
      const auto tiles = tiles_of(step.offset + first, job.count);
      const auto launch = [&](const auto& kernel) {
        launch_tiles(space, kernel, tiles.groups.tiles());
      };
      if (!step.sources.empty()) {
        job.messages += max_bytes(first);
        launcher.run(
            widths(tiles, job.messages, job.stride, step.sources.size(), nullptr, memory.places));
      }
      launch(RotateAndAdd<T>{tiles, job, memory.places, memory.rotated});
      launcher.run(widths(tiles, job.out, 0, 1, job.out, memory.places));
      launch(QuantizeRotated<T>{tiles, memory.rotated, memory.places, job.out, rank});
      if (step.seal) launch(DecodeRotated<T>{tiles, job.out, memory.places, job.values, rank});
    }
    launcher.finish_if_it_allocated();
    return max_bytes(count);
  }

  double bits_;
  int least_;
  std::size_t group_;
  Random random_;
  Call call_;
};

}  // namespace qcomm::detail
