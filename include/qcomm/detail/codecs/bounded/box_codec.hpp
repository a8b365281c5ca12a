#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/bounded/message.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>
#include <type_traits>

namespace qcomm::detail {

/// The base of the codecs that cut their values into boxes: `ErrorBounded` and `Lossless`. It sizes
/// the messages and the scratch memory, and launches the kernels.
template <class T>
class BoxCodec {
 public:
  static constexpr bool self_contained = true;
  static constexpr bool reports_status = true;

  /// `name` is the compressor's, for errors.
  BoxCodec(const char* name, const Call& call, bool wants_cubes = false)
      : name_{name}, call_{call} {
    const Shape shape = folded(call.shape);
    if (shape.dimensions() >= 2) row_ = shape.extent(shape.dimensions() - 1);
    if (shape.dimensions() == 3) plane_ = row_ * shape.extent(1);
    if (has_request()) request_ = *call.field;
    has_cubes_ = request_.has_cubes.value_or(wants_cubes || request_.block.dimensions() != 0);
  }

  /// Whether its tiles are `Cubes`, and not `Boxes`.
  [[nodiscard]] bool has_cubes() const { return has_cubes_; }
  [[nodiscard]] bool has_request() const {
    return call_.field != nullptr && call_.field->is_stream;
  }

  /// Whole planes or rows where they fit, so that prediction can use them. It shrinks as the ranks
  /// grow, since a rank holds messages for each.
  [[nodiscard]] std::size_t unit() const {
    if (has_cubes_) return slab()[0] * slab()[1] * slab()[2];
    const std::size_t whole = whole_length();
    return whole == 0 ? aim() : whole * std::max<std::size_t>(aim() / whole, 4);
  }

  [[nodiscard]] std::size_t granule() const {
    if (has_cubes_) return unit();
    const std::size_t whole = std::max<std::size_t>(whole_length(), 1);
    std::size_t count = divide_up(std::size_t{least_unit}, whole);
    while (unit() / whole % count != 0) --count;
    return count * whole;
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    count = in_message(count);
    return counter_bytes(count) + most_teams(space, count) * bytes_for_a_team<Space>();
  }

 protected:
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] const FieldRequest& request() const { return request_; }

  /// No message of up to `count` values has more tiles.
  [[nodiscard]] std::size_t most_tiles(std::size_t count) const {
    if (!has_cubes_ || count == 0) return Boxes::most_for(count);
    const std::size_t own = has_request() ? tiling<Cubes>(count).count()
                                          : tiling<Cubes>(round_up(count, unit())).count() +
                                                divide_up(unit(), largest_box);
    return std::max(own, Boxes::most_for(count));
  }

  /// Encodes with `make_kernel(tiles, teams)`, which writes at most `most` bytes.
  template <class Tiling, class Space, class MakeKernel>
  [[nodiscard]] std::size_t write(const Space& space, std::size_t count, const Piece& piece,
                                  std::span<std::byte> out, std::size_t most,
                                  const MakeKernel& make_kernel) const {
    if (count == 0) return 0;
    if (out.size() < most) {
      throw InvalidArgument(text(count, " values may take ", most, " bytes, not ", out.size()));
    }
    return run<Tiling>(space, count, piece, most, make_kernel);
  }

  /// Decodes with such a kernel.
  template <class Tiling, class Space, class MakeKernel>
  void read(const Space& space, std::size_t count, const Piece& piece,
            std::span<const std::byte> bytes, const MakeKernel& make_kernel) const {
    if (count == 0 && bytes.empty()) return;
    count = in_message(count);
    if (bytes.size() < size_entry(tiling<Tiling>(count).count()) + overrun ||
        run<Tiling>(space, count, piece, bytes.size(), make_kernel) != bytes.size())
      throw damage();
  }

 private:
  static constexpr std::size_t least_unit = 256;

  /// How many values a message has, of which `count` are to be decoded.
  [[nodiscard]] std::size_t in_message(std::size_t count) const {
    return request_.window != nullptr ? request_.whole_count : count;
  }

  [[nodiscard]] std::size_t aim() const {
    const std::size_t share = 4 * largest_box / static_cast<std::size_t>(call_.ranks);
    const std::size_t step = call_.ranks > few_shards ? least_unit : 1;  // See `granule`.
    return std::clamp<std::size_t>(share / step * step, least_unit, largest_box);
  }

  /// The length of a plane or else a row, if that is within the aim. Otherwise 0.
  [[nodiscard]] std::size_t whole_length() const {
    return plane_ != 0 && plane_ <= aim() ? plane_ : row_ <= aim() ? row_ : 0;
  }

  /// The scratch begins with a status, the count of tiles that are taken, and their sizes.
  [[nodiscard]] std::size_t counter_bytes(std::size_t count) const {
    return round_up<std::size_t>(sizeof(MessageStatus) + 4 * (1 + most_tiles(count)), 64);
  }

  [[nodiscard]] DamagedStream damage() const {
    return DamagedStream{text(name_, ": the bytes are damaged")};
  }

  template <class Space>
  [[nodiscard]] std::size_t bytes_for_a_team() const {
    const int readers = call_.ranks * sections_on(Backend<Space>::is_device);
    return sizeof(BoxScratch<T>) + static_cast<std::size_t>(readers) * sizeof(ExceptionReader<T>);
  }

  /// A piece has as many of the shape's dimensions as divide it.
  [[nodiscard]] Cubes::Extents extents_of(std::size_t count) const {
    if (plane_ != 0 && count % plane_ == 0) return {count / plane_, plane_ / row_, row_};
    if (row_ != 0 && count % row_ == 0) return {1, count / row_, row_};
    return {1, 1, count};
  }

  /// What interpolation restores depends on the tiles. So a collective's buffer is cut into these
  /// blocks, whatever its messages are.
  [[nodiscard]] Cubes::Extents slab() const {
    const std::size_t room = 32 * aim();
    const auto depth = [&](std::size_t whole, std::size_t enough) {
      return std::min(std::max(enough, largest_box / whole), room / whole);
    };
    if (plane_ != 0 && 8 * plane_ <= room) return {depth(plane_, 32), plane_ / row_, row_};
    if (row_ != 0 && 8 * row_ <= room) return {1, depth(row_, 128), row_};
    return {1, 1, std::min(room, largest_box)};
  }

  template <class Tiling>
  [[nodiscard]] Tiling tiling(std::size_t count) const {
    const Cubes::Extents whole = extents_of(std::max<std::size_t>(count, 1));
    if constexpr (std::is_same_v<Tiling, Boxes>) {
      return {whole[0], whole[1], whole[2]};
    } else if (has_request()) {
      Cubes::Extents block = whole;
      const auto given = padded(request_.block, SIZE_MAX);
      for (std::size_t d = 0; d < 3; ++d) block[d] = std::min(block[d], given[2 + d]);
      return {whole, block};
    } else {
      Cubes::Extents extents = slab();
      const std::size_t axis = extents[0] > 1 ? 0 : extents[1] > 1 ? 1 : 2;
      const std::size_t slice = unit() / extents[axis];
      extents[axis] = count / slice;
      return {extents, slab(), count % slice};
    }
  }

  template <class Space>
  [[nodiscard]] std::size_t most_teams(const Space& space, std::size_t count) const {
    const std::size_t tiles =
        has_cubes_ ? tiling<Cubes>(count).count() : tiling<Boxes>(count).count();
    return std::clamp<std::size_t>(tiles, 1, Backend<Space>::large_teams_at_once(space));
  }

  /// Launches `make_kernel(tiles, teams)`, and returns the message's size. If the piece has a
  /// status for that, it returns the `assumed` size without waiting.
  template <class Tiling, class Space, class MakeKernel>
  std::size_t run(const Space& space, std::size_t count, const Piece& piece, std::size_t assumed,
                  const MakeKernel& make_kernel) const {
    const std::span<std::byte> scratch = piece.scratch;
    const std::size_t counters = counter_bytes(count);
    if (scratch.size() < counters + bytes_for_a_team<Space>() ||
        reinterpret_cast<std::uintptr_t>(scratch.data()) % alignof(BoxScratch<T>) != 0) {
      throw InvalidArgument(text(name_, ": the scratch must be of scratch_bytes, aligned to 64"));
    }
    const auto teams = static_cast<int>(std::min(
        (scratch.size() - counters) / bytes_for_a_team<Space>(), most_teams(space, count)));
    const auto all = tiling<Tiling>(count);
    auto* const own = reinterpret_cast<MessageStatus*>(scratch.data());
    auto* const taken = reinterpret_cast<std::uint32_t*>(own + 1);
    const MessageStatus result =
        report_status(space, piece.status, own, assumed, [&](MessageStatus* status) {
          Backend<Space>::clear(space, taken, counters - sizeof *own);
          const TileQueue<T, Tiling> tiles{
              all,
              static_cast<TileIndex>(all.count()),
              reinterpret_cast<BoxScratch<T>*>(scratch.data() + counters),
              status,
              taken,
              taken + 1,
              request_.window};
          launch_teams(space, make_kernel(tiles, teams), teams);
        });
    if (result.damaged != 0) throw damage();
    return result.size;
  }

  const char* name_;
  Call call_;
  FieldRequest request_;
  bool has_cubes_ = false;
  std::size_t row_ = 0;  // 0 where the shape has no such dimension.
  std::size_t plane_ = 0;
};

}  // namespace qcomm::detail
