#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/embedding/byte_exchange.hpp>
#include <qcomm/detail/embedding/room.hpp>
#include <span>

// What the two sides of a table share: the ranks that use its rows, and its owner.

namespace qcomm::detail {

/// The settings of one call.
struct Step {
  RowPrecision precision;
  int hottest = 0;  ///< The highest heat (see row_format.hpp). With 0, frequencies are unused.
  Random random{0};
  std::span<TableStats::Traffic> traffic{};  ///< Of this call, by table.
};

struct RequestHeader {
  std::uint64_t bytes = 0;
  std::uint32_t batch = 0;     ///< The rows of the output.
  std::uint32_t distinct = 0;  ///< The rows that it asks for.
};

/// Returns the layout of a request for table `t`. The caller sets its `words` pointer.
inline RequestWords request_for(const TableSet& tables, std::size_t t, std::uint32_t distinct,
                                const Step& step) {
  return {.ids = tables.has_ids(t) ? static_cast<int>(distinct) : 0,
          .is_wide = tables.rows(t) > UINT32_MAX,
          .has_counts = step.hottest != 0};
}

inline TransportError damaged_message() { return TransportError{"a message arrived damaged"}; }

template <class T, class Space>
void decode_blocks(Launcher<Space>& launcher, const Messages<BlockHeader>& messages,
                   std::span<RowTarget<T>> targets) {
  messages.require_bytes();
  if (!decode_rows<T>(launcher, messages.headers, messages.bytes, targets)) throw damaged_message();
}

/// Blocks on their way out. Their bounds are settled with the other ranks before they are encoded.
template <class T, class Space>
class OutgoingRows {
 public:
  struct Label {
    std::size_t table = 0;
    Extents batch{};  ///< The rows that its block stands for.
  };

  OutgoingRows() = default;
  OutgoingRows(Launcher<Space>& launcher, const Step& step, std::span<RowBlock<T>> blocks,
               std::span<const Label> labels)
      : launcher_{&launcher},
        encoder_{launcher, step.precision, blocks},
        blocks_{blocks},
        labels_{labels},
        traffic_{step.traffic} {}

  [[nodiscard]] MeanBound mean_bound() const { return encoder_.mean_bound(); }

  /// What the rest of the call needs, if it is to receive `incoming`.
  [[nodiscard]] Room<T, Space> room(const TableSet& tables,
                                    std::span<const RowTarget<T>> incoming) const {
    Room<T, Space> room{*launcher_, tables};
    for (const RowBlock<T>& block : blocks_) room.add_sent(block);
    for (const RowTarget<T>& target : incoming) room.add_received(target.extents);
    return room;
  }

  Messages<BlockHeader> encode(const MeanBound& of_all_ranks, int ranks) {
    encoder_.tighten_to(of_all_ranks, static_cast<std::size_t>(ranks) - 1);
    Messages<BlockHeader> messages;
    messages.headers = encoder_.encode([&](std::size_t total) {
      return messages.bytes = launcher_->template take<std::byte>(total);
    });
    for (std::size_t b = 0; b < labels_.size(); ++b) count(labels_[b], messages.headers[b]);
    return messages;
  }

 private:
  void count(const Label& label, const BlockHeader& header) const {
    TableStats::Traffic& traffic = traffic_[label.table];
    traffic.rows += label.batch.rows;
    traffic.rows_sent += header.distinct;
    traffic.raw_bytes += label.batch.size() * sizeof(T);
    traffic.wire_bytes += sizeof header + header.bytes;
    if (header.distinct != 0) traffic.bound = std::max(traffic.bound, header.bound);
  }

  Launcher<Space>* launcher_ = nullptr;
  RowEncoder<T, Space> encoder_;
  std::span<const RowBlock<T>> blocks_;
  std::span<const Label> labels_;
  std::span<TableStats::Traffic> traffic_;
};

}  // namespace qcomm::detail
