#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/bounded/add_boxes.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <span>

namespace qcomm::detail {

/// `ErrorBounded`, bound to a call and its grid.
template <class T>
class BoundedCodec {
 public:
  static constexpr bool self_contained = true;

  struct Settings {
    Quantizer<T> quantizer;
    std::optional<double> bound;
    bool entropy_coded = false;
    bool any_exception = false;  ///< In a reduction, on any rank.
  };

  BoundedCodec(const Settings& settings, const Call& call) : settings_{settings}, call_{call} {
    const std::size_t dimensions = call.shape.dimensions();
    if (dimensions >= 2) row_ = call.shape.extent(dimensions - 1);
    if (dimensions == 3) plane_ = row_ * call.shape.extent(1);
  }

  [[nodiscard]] std::optional<double> bound() const { return settings_.bound; }

  /// Exceptions cannot be added on the way without rounding, or a list that grows at every hop.
  [[nodiscard]] bool goes_straight_to_owner() const { return settings_.any_exception; }

  /// Whole planes or rows where they fit, so that prediction can use them. It shrinks as the ranks
  /// grow, since a rank holds messages for each.
  [[nodiscard]] std::size_t unit() const {
    const std::size_t aim = std::clamp<std::size_t>(
        4 * largest_box / static_cast<std::size_t>(call_.ranks), 4096, largest_box);
    if (plane_ != 0 && plane_ <= aim) return plane_ * std::max<std::size_t>(aim / plane_, 4);
    if (row_ != 0 && row_ <= aim) return row_ * std::max<std::size_t>(aim / row_, 4);
    return aim;
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    if (count == 0) return 0;
    const bool verbatim = call_.operation == Operation::copy;
    const std::size_t tiles = Boxes::most_for(count);
    const std::size_t empty = max_box_bytes<T>(0, verbatim);
    return size_entry(tiles) + max_box_bytes<T>(count, verbatim) + (tiles - 1) * empty + overrun;
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    return counter_bytes(count) + most_teams(space, count) * bytes_for_a_team();
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    const BoxOptions options{settings_.entropy_coded, call_.operation == Operation::copy};
    return write(
        space, values.size(), piece.scratch, bytes, [&](const TileQueue<T>& tiles, int /*teams*/) {
          return EncodeBoxes<T>{tiles, settings_.quantizer, options, values.data(), bytes.data()};
        });
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    if (values.empty() && bytes.empty()) return;
    if (bytes.size() < size_entry(boxes(values.size()).count()) + overrun) throw damage();
    const bool mean = call_.operation == Operation::mean;
    const double gain = mean ? static_cast<double>(call_.ranks) / piece.contributors : 1;
    const std::size_t end =
        run(space, values.size(), piece.scratch, [&](const TileQueue<T>& tiles, int /*teams*/) {
          return DecodeBoxes<T>{tiles, bytes.data(), bytes.size(), values.data(), gain};
        });
    if (end + overrun != bytes.size()) throw damage();
  }

  template <class Space>
  [[nodiscard]] std::size_t merge(const Space& space, const Merge<T>& step) const {
    if (step.sources.empty() && !step.seal) {
      return encode(space, {.scratch = step.scratch}, step.values, step.out);
    }
    if (settings_.any_exception && !step.seal) {
      throw InvalidArgument("ErrorBounded: these values must go straight to their owner");
    }
    return write(space, step.values.size(), step.scratch, step.out,
                 [&](const TileQueue<T>& tiles, int teams) {
                   return AddBoxes<T>{
                       .tiles = tiles,
                       .quantizer = settings_.quantizer,
                       .options = {settings_.entropy_coded, step.seal},
                       .values = step.values.data(),
                       .messages = step.messages,
                       .stride = step.stride,
                       .out = step.out.data(),
                       .readers = reinterpret_cast<ExceptionReader<T>*>(tiles.scratch + teams),
                       .sources = static_cast<int>(step.sources.size()),
                       .divisor = call_.operation == Operation::mean ? call_.ranks : 1,
                       .seal = step.seal,
                       .expects_exceptions = settings_.any_exception};
                 });
  }

 private:
  static constexpr std::size_t totals_bytes = 64;

  /// The scratch begins with a queue's totals and sizes.
  static std::size_t counter_bytes(std::size_t count) {
    return totals_bytes + round_up<std::size_t>(4 * Boxes::most_for(count), 64);
  }

  static DamagedStream damage() { return DamagedStream{"ErrorBounded: the bytes are damaged"}; }

  [[nodiscard]] std::size_t bytes_for_a_team() const {
    return sizeof(BoxScratch<T>) +
           static_cast<std::size_t>(call_.ranks) * sizeof(ExceptionReader<T>);
  }

  /// A piece has as many of the shape's dimensions as divide it.
  [[nodiscard]] Boxes boxes(std::size_t count) const {
    if (plane_ != 0 && count % plane_ == 0) return {count / plane_, plane_ / row_, row_};
    if (row_ != 0 && count % row_ == 0) return {1, count / row_, row_};
    return {1, 1, count};
  }

  template <class Space>
  [[nodiscard]] std::size_t most_teams(const Space& space, std::size_t count) const {
    return std::clamp<std::size_t>(boxes(count).count(), 1,
                                   Backend<Space>::large_teams_at_once(space));
  }

  /// Launches `make_kernel(tiles, teams)`, and returns where the last tile ends.
  template <class Space, class MakeKernel>
  std::size_t run(const Space& space, std::size_t count, std::span<std::byte> scratch,
                  const MakeKernel& make_kernel) const {
    using Queue = TileQueue<T>;
    const std::size_t counters = counter_bytes(count);
    if (scratch.size() < counters + bytes_for_a_team() ||
        reinterpret_cast<std::uintptr_t>(scratch.data()) % alignof(BoxScratch<T>) != 0) {
      throw InvalidArgument("ErrorBounded: the scratch must be of scratch_bytes, aligned to 64");
    }
    const auto teams = static_cast<int>(
        std::min((scratch.size() - counters) / bytes_for_a_team(), most_teams(space, count)));
    const Boxes all = boxes(count);
    const auto result = collect_totals<Queue::total_count>(
        space, scratch.first(counters), [&](std::uint64_t* totals) {
          const Queue tiles{all, static_cast<TileIndex>(all.count()),
                            reinterpret_cast<BoxScratch<T>*>(scratch.data() + counters), totals,
                            reinterpret_cast<std::uint32_t*>(scratch.data() + totals_bytes)};
          launch_teams(space, make_kernel(tiles, teams), teams);
        });
    if (result[Queue::damaged] != 0) throw damage();
    return result[Queue::end];
  }

  template <class Space, class MakeKernel>
  std::size_t write(const Space& space, std::size_t count, std::span<std::byte> scratch,
                    std::span<std::byte> out, const MakeKernel& make_kernel) const {
    if (count == 0) return 0;
    if (out.size() < max_bytes(count)) {
      throw InvalidArgument(
          text(count, " values may take ", max_bytes(count), " bytes, not ", out.size()));
    }
    return overrun + run(space, count, scratch, make_kernel);
  }

  Settings settings_;
  Call call_;
  std::size_t row_ = 0;  // 0 where the shape has no such dimension.
  std::size_t plane_ = 0;
};

}  // namespace qcomm::detail
