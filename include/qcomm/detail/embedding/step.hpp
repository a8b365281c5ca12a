#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/embedding/byte_exchange.hpp>
#include <span>

// What the two sides of a table share: the ranks that use its rows, and its owner.

namespace qcomm::detail {

/// The settings of one call.
struct Step {
  RowPrecision precision;
  int hottest = 0;  ///< In either direction. With 0, frequencies do not matter.
  Random random{0};
  std::span<TableStats::Traffic> traffic{};  ///< Of this call, by table.
};

struct RequestHeader {
  std::uint64_t bytes = 0;
  std::uint32_t batch = 0;     ///< The rows of the output.
  std::uint32_t distinct = 0;  ///< The rows that it asks for.
};

/// Without its words.
inline RequestWords request_for(const TableSet& tables, std::size_t t, std::uint32_t distinct,
                                const Step& step) {
  return {.ids = tables.has_ids(t) ? static_cast<int>(distinct) : 0,
          .is_wide = tables.rows(t) > UINT32_MAX,
          .has_counts = step.hottest != 0};
}

inline TransportError damaged_message() { return TransportError{"a message arrived damaged"}; }

template <class T, class Space>
void decode_blocks(Launcher<Space>& launcher, const Parcels<BlockHeader>& parcels,
                   std::span<RowTarget<T>> targets) {
  if (!decode_rows<T>(launcher, parcels.headers, parcels.bytes, targets)) throw damaged_message();
}

/// Blocks on their way out. Their bounds are settled with the other ranks before they are encoded.
template <class T, class Space>
class Shipment {
 public:
  struct Label {
    std::size_t table = 0;
    Extents batch{};  ///< The rows that its block stands for.
  };

  Shipment() = default;
  Shipment(Launcher<Space>& launcher, const Step& step, std::span<RowBlock<T>> blocks,
           std::span<const Label> labels)
      : launcher_{&launcher},
        encoder_{launcher, step.precision, blocks},
        labels_{labels},
        traffic_{step.traffic} {}

  [[nodiscard]] Launcher<Space>& launcher() const { return *launcher_; }
  [[nodiscard]] MeanBound mean_bound() const { return encoder_.mean_bound(); }

  Parcels<BlockHeader> encode(const MeanBound& of_all_ranks, int ranks) {
    encoder_.tighten_to(of_all_ranks, static_cast<std::size_t>(ranks) - 1);
    Parcels<BlockHeader> parcels;
    parcels.headers = encoder_.encode([&](std::size_t total) {
      return parcels.bytes = launcher_->template take<std::byte>(total);
    });
    for (std::size_t b = 0; b < labels_.size(); ++b) count(labels_[b], parcels.headers[b]);
    return parcels;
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
  std::span<const Label> labels_;
  std::span<TableStats::Traffic> traffic_;
};

}  // namespace qcomm::detail
