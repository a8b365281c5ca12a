#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/rows/block_repeats.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>

namespace qcomm::detail {

/// `FrequencyAware` on a plain buffer, whose rows have no ids. A message is a header and the bytes
/// of each block in turn, then `overrun` zeros.
template <class T>
class RowCodec {
 public:
  static constexpr bool self_contained = true;
  static constexpr bool reports_status = true;

  RowCodec(const RowPrecision& precision, Random random, const Call& call)
      : precision_{precision}, random_{random}, moves_{call.operation == Operation::copy} {
    // Repeats are found within a unit, so it is large; but a rank holds messages for every peer.
    const std::size_t aim =
        std::max(moves_ ? largest_unit / static_cast<std::size_t>(call.ranks) : 0,
                 unit_among(call.ranks, least_unit));
    const std::size_t dimensions = call.shape.dimensions();
    const std::size_t last = dimensions < 2 ? 0 : call.shape.extent(dimensions - 1);
    if (last != 0 && last <= largest_unit) width_ = last;
    unit_ = std::max<std::size_t>(aim / width_, 1) * width_;
  }

  [[nodiscard]] std::size_t unit() const { return unit_; }
  [[nodiscard]] std::size_t granule() const { return width_; }

  [[nodiscard]] std::optional<double> bound() const {
    if (!moves_ || precision_.is_relative) return std::nullopt;
    return precision_.bound;
  }

  /// For any width: a value as it is and a code for it, the widths of groups, and the headers. An
  /// index is sent only where it takes less than the rows that it saves.
  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    return count == 0 ? 0 : count * (sizeof(T) + 1) + count / 4 + (count / 4096 + 2) * 256;
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    ByteCounter counter;
    static_cast<void>(take_round(counter, space, count));
    static_cast<void>(take_repeats(counter, space, count));
    return counter.bytes;
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    if (values.empty()) return 0;
    const std::size_t most = max_bytes(values.size());
    if (bytes.size() < most) {
      throw InvalidArgument(
          text(values.size(), " values may take ", most, " bytes, not ", bytes.size()));
    }
    Launcher<Space> launcher{space, piece.scratch};
    BlockRound<T> round = take_round(launcher, space, values.size());
    const RepeatMemory repeats = take_repeats(launcher, space, values.size());
    const MessageStatus result =
        report_status(space, piece.status, round.own_status, most, [&](MessageStatus* status) {
          while (advance<Space>(round)) {
            launcher.run(StartBlocks<T>{round, values.data(), precision_, status});
            quantize(launcher, {round, values.data(), random_.fork(piece.sender), piece.offset},
                     repeats);
            launcher.run(PackBlocks<T>{round, precision_.entropy_coded});
            launcher.run(JoinBlocks<T>{round, bytes.data(), status});
          }
        });
    launcher.finish_if_it_allocated();
    return result.size;
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    if (values.empty() && bytes.empty()) return;
    Launcher<Space> launcher{space, piece.scratch};
    BlockRound<T> round = take_round(launcher, space, values.size());
    const MessageStatus result =
        report_status(space, piece.status, round.own_status, 0, [&](MessageStatus* status) {
          launcher.run(LocateBlocks{round.cut, bytes.data(), bytes.size(), piece.status != nullptr,
                                    round.starts, status});
          while (advance<Space>(round)) {
            launcher.run(UnpackBlocks<T>{round, bytes.data(), &status->damaged});
            launcher.run(RestoreBlocks<T>{round, bytes.data(), values.data(), &status->damaged});
          }
        });
    launcher.finish_if_it_allocated();
    if (result.damaged != 0) throw DamagedStream{"FrequencyAware: the bytes are damaged"};
  }

 private:
  static constexpr std::size_t largest_unit = std::size_t{1} << 20;
  static constexpr std::size_t least_unit = std::size_t{1} << 14;

  /// The search for repeats takes about as much memory for a row as eight values do. It gives a
  /// block to one team, so a device gets more blocks at once.
  template <class Space>
  [[nodiscard]] std::size_t blocks_in_round(std::size_t count) const {
    std::size_t values = Backend<Space>::values_in_round;
    if (moves_) values = values * (Backend<Space>::is_device ? 4 : 1) / (width_ + 8) * width_;
    // A last short row is a block too. To a CPU a round of its own costs less than the memory.
    const std::size_t all = divide_up(count, unit_) + (Backend<Space>::is_device ? 1 : 0);
    return std::max<std::size_t>(std::min(values / unit_, all), 1);
  }

  template <class Memory, class Space>
  BlockRound<T> take_round(Memory& memory, const Space& space, std::size_t count) const {
    return {memory,
            {count, unit_, width_},
            blocks_in_round<Space>(count),
            Backend<Space>::teams_at_once(space)};
  }

  template <class Memory, class Space>
  RepeatMemory take_repeats(Memory& memory, const Space& space, std::size_t count) const {
    if (!moves_) return {};
    return {memory, blocks_in_round<Space>(count), divide_up(std::min(count, unit_), width_),
            Backend<Space>::teams_at_once(space), sort_slices<Space>};
  }

  /// Moves on to the next round. False if there is none.
  template <class Space>
  bool advance(BlockRound<T>& round) const {
    round.first += round.blocks;
    round.blocks =
        std::min(round.cut.blocks() - round.first, blocks_in_round<Space>(round.cut.count));
    return round.blocks != 0;
  }

  template <class Space>
  void quantize(const Launcher<Space>& launcher, QuantizeBlocks<T> job,
                const RepeatMemory& repeats) const {
    const auto group = [&](const T* values) {
      launcher.run(HashBlocks<T>{job.round, values, precision_.hash_bits, repeats.keys});
      launcher.run(GroupBlocks<T>{job.round, repeats, precision_.hash_bits, values == nullptr});
      job.heats = repeats.heats;
    };
    if (moves_ && precision_.hottest != 0) group(job.values);
    launcher.run(job);
    if (!moves_) return;
    group(nullptr);
    job.picks = repeats.picks;
    job.index = repeats.index;
    launcher.run(job);
  }

  RowPrecision precision_;
  Random random_;
  bool moves_;
  std::size_t width_ = 64;  // For a buffer with no shape.
  std::size_t unit_ = 0;
};

}  // namespace qcomm::detail
