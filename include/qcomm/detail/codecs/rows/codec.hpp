#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <span>

namespace qcomm::detail {

/// `FrequencyAware` on a plain buffer, whose rows have no ids. A message is a header and the bytes
/// of each block in turn, then `overrun` zeros.
template <class T>
class RowCodec {
  using HostMemory = std::array<std::byte, 8192>;

 public:
  static constexpr bool self_contained = true;

  RowCodec(const RowPrecision& precision, Random random, const Call& call)
      : precision_{precision}, random_{random}, moves_{call.operation == Operation::copy} {
    // Repeats are found within a unit, so it is large; but a rank holds messages for every peer.
    const std::size_t aim =
        std::max(moves_ ? largest_unit / static_cast<std::size_t>(call.ranks) : 0, least_unit);
    const std::size_t dimensions = call.shape.dimensions();
    const std::size_t last = dimensions < 2 ? 0 : call.shape.extent(dimensions - 1);
    if (last != 0 && last <= largest_unit) width_ = last;
    unit_ = std::max<std::size_t>(aim / width_, 1) * width_;
  }

  [[nodiscard]] std::size_t unit() const { return unit_; }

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
    const std::size_t values = std::min(count, unit_);
    const std::size_t rows = divide_up(values, width_);
    const std::size_t words = BlockWords<T>::planes * values + 2 * rows;
    const std::size_t tiles = divide_up(words, words_in_tile);
    return 8 * words + packing_room(words) + tiles * 1024 + sizeof(HostMemory) +
           std::min(tiles, Backend<Space>::teams_at_once(space)) * sizeof(ResidualScratch) +
           (moves_ ? 2 * grouping_bytes(space, rows) + 18 * rows : 0);
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    if (values.empty()) return 0;
    if (bytes.size() < max_bytes(values.size())) {
      throw InvalidArgument(text(values.size(), " values may take ", max_bytes(values.size()),
                                 " bytes, not ", bytes.size()));
    }
    std::byte* next = bytes.data();
    each_block(space, piece, values.size(),
               [&](auto& launcher, std::size_t first, Extents extents) {
                 RowBlock<T> block{.rows = {values.data() + first, nullptr, extents},
                                   .may_repeat = moves_,
                                   .random = random_.fork(piece.sender).fork(piece.offset + first)};
                 const auto headers = RowEncoder{launcher, precision_, std::span{&block, 1}}.encode(
                     [&](std::size_t /*total*/) { return next + sizeof(BlockHeader); });
                 Backend<Space>::copy(space, next, headers.data(), sizeof(BlockHeader));
                 next += sizeof(BlockHeader) + headers[0].bytes;
               });
    Backend<Space>::clear(space, next, overrun);
    return static_cast<std::size_t>(next - bytes.data()) + overrun;
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    if (values.empty() && bytes.empty()) return;
    const auto read_blocks = [&](bool decodes) {
      ByteReader reader{bytes.data(), bytes.size() - std::min(bytes.size(), overrun)};
      each_block(space, piece, values.size(),
                 [&](auto& launcher, std::size_t first, Extents extents) {
                   BlockHeader header;
                   if (const std::byte* const stored = reader.take(sizeof header)) {
                     Backend<Space>::copy(space, &header, stored, sizeof header);
                     Backend<Space>::fence(space);
                   }
                   const std::byte* const body = reader.take(header.bytes);
                   const RowTarget<T> target{values.data() + first, extents};
                   if (reader.failed() ||
                       (decodes && !decode_rows<T>(launcher, {&header, 1}, body, {&target, 1}))) {
                     throw damage();
                   }
                 });
      if (reader.left() != 0) throw damage();
    };
    read_blocks(false);  // Sizes that do not add up are found before anything is written.
    read_blocks(true);
  }

 private:
  static constexpr std::size_t largest_unit = std::size_t{1} << 20;
  static constexpr std::size_t least_unit = std::size_t{1} << 14;

  static DamagedStream damage() { return DamagedStream{"FrequencyAware: the bytes are damaged"}; }

  /// Each unit's whole rows, and then what is left as one short row.
  template <class Space, class Work>
  void each_block(const Space& space, const Piece& piece, std::size_t count,
                  const Work& work) const {
    HostMemory on_host;
    for (std::size_t first = 0; first < count;) {
      const std::size_t left = std::min(count - first, unit_);
      const std::size_t width = std::min(left, width_);
      const Extents extents{left / width, static_cast<int>(width)};
      Launcher<Space> launcher{space, piece.scratch, on_host};
      work(launcher, first, extents);
      Backend<Space>::fence(space);
      first += extents.size();
    }
  }

  RowPrecision precision_;
  Random random_;
  bool moves_;
  std::size_t width_ = 64;  // For a buffer with no shape.
  std::size_t unit_ = 0;
};

}  // namespace qcomm::detail
