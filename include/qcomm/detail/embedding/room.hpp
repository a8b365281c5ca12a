#pragma once

#include <cstddef>
#include <qcomm/detail/codecs/rows/row_coder.hpp>
#include <qcomm/detail/embedding/table_set.hpp>

namespace qcomm::detail {

/// An upper bound on what a call takes from its launcher after the ranks have agreed. It is
/// allocated before that, while a failure can still be told to the others at no further cost.
template <class T, class Space>
class Room {
 public:
  /// It starts with the lists, jobs and headers, of which each table and message has a few.
  Room(Launcher<Space>& launcher, const TableSet& tables)
      : launcher_{&launcher},
        tables_{&tables},
        lists_{4096 * (2 + tables.size() +
                       static_cast<std::size_t>(tables.ranks() - 1) * tables.own().size())} {}

  void add_sent(const RowBlock<T>& block) {
    const WordStream stream = longest_stream(block.rows.extents);
    bytes_ += (block.may_repeat ? 2 : 1) * unpacked_bytes(stream) + 2 * packed_bytes(stream);
    longest_block_ = greater(longest_block_, packed_bytes(stream));
    sent_tiles_ += stream.tiles();
    ++sent_blocks_;
    searches_ = searches_ || block.may_repeat;
    if (block.may_repeat) searched_rows_ += block.rows.extents.rows;
  }

  void add_received(Extents extents) {
    const WordStream stream = longest_stream(extents);
    bytes_ += unpacked_bytes(stream) + packed_bytes(stream);
    longest_block_ = greater(longest_block_, packed_bytes(stream));
    received_tiles_ += stream.tiles();
  }

  /// The most bytes that go to or come from one peer, as headers or as blocks.
  [[nodiscard]] std::size_t longest_part() const {
    std::size_t blocks = 0;
    for (int rank = 0; rank < tables_->ranks(); ++rank)
      blocks = greater(blocks, tables_->owned(rank).size());
    return blocks * greater(longest_block_, sizeof(BlockHeader));
  }

  void reserve() const {
    const std::size_t teams = launcher_->teams();
    const std::size_t lists = lists_ + sizeof(std::uint32_t) * sent_tiles_;
    const std::size_t coders = lesser(sent_tiles_, teams) + lesser(received_tiles_, teams);
    std::size_t bytes = bytes_ + lists + coders * sizeof(ResidualScratch);
    if (searches_) {  // Rows are grouped twice: to count repeats, and to drop them.
      const std::size_t histograms = lesser(sent_blocks_, teams) * sort_slices<Space> *
                                     SortRun::most_digits * sizeof(std::uint32_t);
      bytes += 2 * (grouping_bytes(launcher_->space(), searched_rows_) + histograms) +
               18 * searched_rows_;
    }
    launcher_->leave_room(bytes, lists);
  }

 private:
  /// With an index.
  static WordStream longest_stream(Extents extents) {
    return {nullptr, BlockWords<T>::count(extents, extents.rows) + extents.rows};
  }

  static std::size_t unpacked_bytes(const WordStream& stream) {
    return sizeof(std::uint32_t) * round_up<std::size_t>(stream.count, group_size);
  }

  static std::size_t packed_bytes(const WordStream& stream) {
    return stream.index_bytes() + packing_rooms(stream.count);
  }

  Launcher<Space>* launcher_;
  const TableSet* tables_;
  std::size_t lists_;
  std::size_t bytes_ = 0;
  std::size_t longest_block_ = 0;
  std::size_t sent_blocks_ = 0;
  std::size_t sent_tiles_ = 0;
  std::size_t received_tiles_ = 0;
  std::size_t searched_rows_ = 0;
  bool searches_ = false;
};

}  // namespace qcomm::detail
