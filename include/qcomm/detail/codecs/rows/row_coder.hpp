#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/equal_rows.hpp>
#include <qcomm/detail/codecs/rows/row_quantizer.hpp>
#include <span>

namespace qcomm::detail {

template <class T>
struct RowBlock {
  Rows<T> rows{};
  const std::uint8_t* heats = nullptr;
  /// For rows without `picks`: send equal ones once, and without `heats`, count them as hot.
  bool may_repeat = false;
  Random random{0};
};

/// The geometric mean of the bounds of many values, near enough. It is kept in integers, so that
/// ranks can add theirs in any order.
struct MeanBound {
  static constexpr int dropped_bits = 48;

  std::uint64_t logarithms = 0;
  std::uint64_t values = 0;

  void add(double bound, std::uint64_t count) {
    if (bound != 0) *this += {(bit_copy<std::uint64_t>(bound) >> dropped_bits) * count, count};
  }

  void operator+=(const MeanBound& other) {
    logarithms += other.logarithms;
    values += other.values;
  }

  /// Rounded up, so that it leaves the bound of a lone table alone.
  [[nodiscard]] double value() const {
    return bit_copy<double>((divide_up(logarithms, values) + 1) << dropped_bits);
  }
};

/// Encodes many blocks, with one launch for each phase.
template <class T, class Space>
class RowEncoder {
 public:
  RowEncoder() = default;

  /// `blocks` are used up.
  RowEncoder(Launcher<Space>& launcher, const RowPrecision& precision,
             std::span<RowBlock<T>> blocks)
      : launcher_{&launcher},
        precision_{precision},
        blocks_{blocks},
        streams_{launcher.template list<WordStream>(blocks.size())} {
    choose_bounds();
  }

  [[nodiscard]] MeanBound mean_bound() const {
    MeanBound mean;
    if (!precision_.is_relative) return mean;
    const std::span<const BlockHeader> headers = launcher_->fetch(headers_);
    for (std::size_t b = 0; b < headers.size(); ++b) mean.add(headers[b].bound, extents(b).size());
    return mean;
  }

  /// After `mean_bound`. A small table of large values would make most of the error for few of the
  /// bytes, so its bound falls towards the mean of all. That may cost it four bits a value, and the
  /// call a quarter of a bit. A table has about `copies` blocks in all.
  void tighten_to(const MeanBound& mean, std::size_t copies) {
    if (mean.values == 0) return;
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      const std::uint64_t bits =
          mean.values / greater<std::size_t>(4 * copies * extents(b).size(), 1);
      double& bound = headers_.host[b].bound;
      bound = std::clamp(mean.value(), bound / (1 << lesser<std::uint64_t>(bits, 4)), bound);
    }
    headers_ = launcher_->share(headers_.host);
  }

  /// Lays the blocks' bytes side by side at `room_for(total)`, and returns their headers.
  template <class RoomFor>
  std::span<BlockHeader> encode(const RoomFor& room_for) {
    const bool may_repeat = std::ranges::any_of(blocks_, &RowBlock<T>::may_repeat);
    if (may_repeat && precision_.hottest != 0) count_repeats();
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      streams_[b] = take_words(*launcher_, BlockWords<T>::count(extents(b), extents(b).rows));
    }
    launcher_->run(blocks_.size(), [&](std::size_t b) { return quantizer(b); });
    if (may_repeat) drop_repeats();
    const std::span<BlockHeader> headers = launcher_->fetch(headers_);
    pack_words(*launcher_, streams_, precision_.entropy_coded, room_for);
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      headers[b].distinct = static_cast<std::uint32_t>(extents(b).rows);
      headers[b].bytes = streams_[b].bytes;
    }
    return headers;
  }

 private:
  [[nodiscard]] Extents extents(std::size_t b) const { return blocks_[b].rows.extents; }

  template <class X>
  X* take(std::size_t count) {
    return launcher_->template take<X>(count);
  }

  void choose_bounds() {
    const auto headers = launcher_->template list<BlockHeader>(blocks_.size());
    std::ranges::fill(headers, precision_.header());
    headers_ = launcher_->share(headers);
    if (!precision_.is_relative) return;
    launcher_->run(blocks_.size(), [&](std::size_t b) {
      return ScaleBound<T>{blocks_[b].rows, take<typename Float<T>::Bits>(ScaleBound<T>::samples),
                           headers_.device + b};
    });
  }

  [[nodiscard]] QuantizeRows<T> quantizer(std::size_t b) const {
    return {blocks_[b].rows, blocks_[b].heats, headers_.device + b, streams_[b].words,
            blocks_[b].random};
  }

  void count_repeats() {
    const auto counted = [&](std::size_t b) {
      return blocks_[b].may_repeat && blocks_[b].heats == nullptr ? extents(b).rows : 0;
    };
    const auto groups =
        group_by_hash(*launcher_, blocks_.size(), precision_.hash_bits, [&](std::size_t b) {
          return HashedRows{blocks_[b].rows.matrix,
                            {counted(b), extents(b).width * int{BlockWords<T>::planes}}};
        });
    launcher_->run(blocks_.size(), [&](std::size_t b) {
      if (counted(b) == 0) return HeatOfRepeats{};
      auto* const heats = take<std::uint8_t>(extents(b).rows);
      blocks_[b].heats = heats;
      return HeatOfRepeats{groups[b], static_cast<int>(extents(b).rows), precision_.hottest, heats};
    });
  }

  void drop_repeats() {
    const auto searched = [&](std::size_t b) {
      return blocks_[b].may_repeat ? extents(b) : Extents{};
    };
    const auto groups =
        group_by_hash(*launcher_, blocks_.size(), precision_.hash_bits, [&](std::size_t b) {
          return HashedRows{streams_[b].words, searched(b), BlockWords<T>::planes};
        });
    const auto counts = launcher_->template shared<std::uint32_t>(blocks_.size());
    const auto found = launcher_->template list<ListDistinct<T>>(blocks_.size());
    launcher_->run(blocks_.size(), [&](std::size_t b) {
      const std::size_t n = searched(b).rows;
      return found[b] = {{streams_[b].words, searched(b)},
                         groups[b],
                         take<std::uint32_t>(n),
                         take<std::uint32_t>(n),
                         take<std::uint64_t>(n),
                         take<std::uint8_t>(n),
                         counts.device + b};
    });
    const std::span<const std::uint32_t> distinct = launcher_->fetch(counts);
    launcher_->run(blocks_.size(), [&](std::size_t b) {
      const Extents all = searched(b);
      if (!index_pays(all, distinct[b])) return QuantizeRows<T>{};
      blocks_[b].rows.picks = found[b].picks;
      blocks_[b].rows.extents.rows = distinct[b];
      blocks_[b].heats = found[b].heats;
      streams_[b] = take_words(*launcher_, BlockWords<T>::count(extents(b), all.rows));
      launcher_->copy(BlockWords<T>{streams_[b].words, extents(b)}.index(), found[b].index,
                      all.rows);
      return quantizer(b);
    });
  }

  Launcher<Space>* launcher_ = nullptr;
  RowPrecision precision_;
  std::span<RowBlock<T>> blocks_;
  std::span<WordStream> streams_;
  Shared<BlockHeader> headers_;
};

/// Decodes blocks whose bytes lie side by side, with `overrun` readable bytes after them. False for
/// damage.
template <class T, class Space>
[[nodiscard]] bool decode_rows(Launcher<Space>& launcher, std::span<const BlockHeader> headers,
                               const std::byte* bytes, std::span<const RowTarget<T>> targets) {
  const auto streams = launcher.template list<WordStream>(headers.size());
  for (std::size_t b = 0; b < headers.size(); ++b) {
    const BlockHeader& header = headers[b];
    const Extents all = targets[b].extents;
    if (!header.suits(all)) return false;
    streams[b] = take_words(launcher, BlockWords<T>::count({header.distinct, all.width}, all.rows));
    streams[b].bytes = header.bytes;
  }
  if (!unpack_words(launcher, streams, bytes)) return false;
  const auto damaged = launcher.template shared<std::uint64_t>(1);
  launcher.run(headers.size(), [&](std::size_t b) {
    return RestoreRows<T>{headers[b], streams[b].words, targets[b], damaged.device};
  });
  return launcher.fetch(damaged)[0] == 0;
}

}  // namespace qcomm::detail
