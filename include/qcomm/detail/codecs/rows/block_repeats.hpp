#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/rows/block_round.hpp>
#include <qcomm/detail/codecs/rows/equal_rows.hpp>

// The kernels with which `RowCodec` finds equal rows in each block, where values are only moved. It
// looks twice: among the values, to count how often a row is used, and among the quantized rows, to
// send each once.

namespace qcomm::detail {

/// For each block, arrays with an element for each row.
struct RepeatMemory {
  Strided<std::uint64_t> keys;
  Strided<std::uint64_t> spare_keys;
  Strided<std::uint64_t> picks;  ///< Before that, the groups' keys.
  Strided<std::uint32_t> spare;
  Strided<std::uint32_t> starts;
  Strided<std::uint32_t> order;
  Strided<std::uint32_t> group_of;
  Strided<std::uint32_t> index;
  Strided<std::uint8_t> heats;
  Groups* groups = nullptr;
  std::uint32_t* histograms = nullptr;
  int slices = 0;

  RepeatMemory() = default;

  template <class Memory>
  RepeatMemory(Memory& memory, std::size_t blocks, std::size_t rows, std::size_t teams,
               int sort_slices)
      : keys{memory, blocks, rows},
        spare_keys{memory, blocks, rows},
        picks{memory, blocks, rows},
        spare{memory, blocks, rows},
        starts{memory, blocks, rows + 1},
        order{memory, blocks, rows},
        group_of{memory, blocks, rows},
        index{memory, blocks, rows},
        heats{memory, blocks, rows},
        groups{memory.template take<Groups>(blocks)},
        histograms{memory.template take<std::uint32_t>(
            lesser(blocks, teams) * static_cast<std::size_t>(sort_slices) * SortRun::most_digits)},
        slices{sort_slices} {}
};

template <class T>
struct HashBlocks {
  static constexpr const char* label = "qcomm::hash";

  BlockRound<T> round;
  const T* values;  ///< Null for the quantized rows.
  int bits;
  Strided<std::uint64_t> keys;

  [[nodiscard]] std::size_t parts() const { return round.blocks * round.row_parts; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    constexpr std::size_t planes = BlockWords<T>::planes;
    const std::size_t b = item.part / round.row_parts;
    const Extents all = round.extents(b);
    const HashedRows rows = values == nullptr ? HashedRows{round.words[b], all, planes}
                                              : HashedRows{values + round.start(b),
                                                           {all.rows, all.width * int{planes}}};
    for (std::size_t part = item.part % round.row_parts; part < rows.extents.parts();
         part += round.row_parts)
      HashRows{rows, {0, 0, 0, bits}, keys[b]}(team, {part, item.team});
  }
};

/// Groups each block's rows by their hashes. Then it sets their heats, or for quantized rows lists
/// the distinct ones and puts their number in the header if that pays.
template <class T>
struct GroupBlocks {
  static constexpr const char* label = "qcomm::repeats";
  static constexpr bool is_scalar = true;

  BlockRound<T> round;
  RepeatMemory memory;
  int bits;
  bool are_quantized;

  [[nodiscard]] std::size_t parts() const { return round.blocks; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const RepeatMemory& m = memory;
    const std::size_t b = item.part;
    const Extents all = round.extents(b);
    const Groups groups{0, m.picks[b], m.starts[b], m.order[b], m.group_of[b]};
    SortRun{{0, static_cast<std::uint32_t>(all.rows), 0, bits},
            m.keys[b],
            m.spare_keys[b],
            m.spare[b],
            groups,
            m.histograms,
            m.slices,
            m.groups + b}(team, item);
    BlockHeader& header = round.headers[b];
    if (!are_quantized)
      return HeatOfRepeats{groups, static_cast<int>(all.rows), header.hottest, m.heats[b]}(team,
                                                                                           item);
    const ListDistinct<T> list{
        {round.words[b], all}, groups, m.index[b], m.spare[b], m.picks[b], m.heats[b],
        &m.groups[b].count};
    team.vectorized([=]() QCOMM_LAMBDA { list(team, {}); });
    alone(team, [&]() QCOMM_LAMBDA {
      if (index_pays(all, *list.count)) header.distinct = *list.count;
    });
  }
};

}  // namespace qcomm::detail
