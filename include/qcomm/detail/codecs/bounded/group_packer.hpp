#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/boxes.hpp>
#include <qcomm/detail/codecs/bounded/group_vectors.hpp>
#include <qcomm/detail/codecs/bounded/groups.hpp>
#include <qcomm/detail/exec/varint.hpp>

// Packs all groups of a tile, each at its own width. On a GPU a thread takes a whole group. On a
// CPU the lowest layer, which is the only one of most groups, is done for the whole tile at once,
// in loops that vectorize. Tiles whose groups are wider take explicit vectors where there are any.

namespace qcomm::detail {

inline constexpr int most_groups = largest_box / group_size;

/// What a team keeps for the groups of one tile.
struct GroupTables {
  alignas(64) Array<std::uint8_t, largest_box> bytes;  ///< Free between calls.
  Array<std::uint32_t, most_groups> ends;
  Array<std::uint8_t, most_groups + 1> widths;
};

template <class Team, class Word>
struct GroupPacker {
  Team team;
  GroupTables* tables;
  std::uint64_t* half_widths;  ///< Two for each group; only a CPU uses them.
  Word* values;
  int groups;

  [[nodiscard]] QCOMM_INLINE Word* group(int g) const {
    return values + std::ptrdiff_t{g} * group_size;
  }

  /// The bits that are packed of each value, if its top `head` bits are stored elsewhere.
  [[nodiscard]] QCOMM_INLINE int tail_width(int g, int head) const {
    return greater(tables->widths[g] - head, 0);
  }

  /// Sets the widths, and returns the largest.
  [[nodiscard]] QCOMM_INLINE int measure() const {
    std::uint8_t* const widths = tables->widths.at;
    team.tasks(groups, [&](int g) QCOMM_LAMBDA {
      if constexpr (Team::is_device) {
        widths[g] = static_cast<std::uint8_t>(group_width(load_aligned<group_size>(group(g)).at));
      } else {
        widths[g] = static_cast<std::uint8_t>(group_width(group(g)));
      }
    });
    return team.max(groups, [&](int g) QCOMM_LAMBDA { return int{widths[g]}; });
  }

  /// Returns the size. No width is above `widest`.
  [[nodiscard]] QCOMM_INLINE int pack(int head, int widest, std::byte* out) const {
    const int size = place(head);
    if constexpr (Team::is_device) {
      pack_by_group(head, widest, out);
    } else if (!pack_wide(head, size, out)) {
      pack_by_layer(head, out);
    }
    return size;
  }

  /// False if the bytes end too soon.
  [[nodiscard]] QCOMM_INLINE bool unpack(ByteReader& bytes, int head, int widest) const {
    const int size = place(head);
    const std::byte* const from = bytes.take(static_cast<std::size_t>(size));
    if (bytes.failed()) return false;
    if constexpr (Team::is_device) {
      team.tasks(groups, [&](int g) QCOMM_LAMBDA {
        const int width = tail_width(g, head);
        Array<Word, group_size> own{};
        unpack_layers(team, from + start_of(g, width), 0, width, own.at);
        store_aligned(group(g), own);
      });
    } else if (!unpack_wide(from, head, size)) {
      unpack_by_layer(from, head, widest);
    }
    return true;
  }

 private:
  /// Finds where each group ends, and returns the last end.
  [[nodiscard]] QCOMM_INLINE int place(int head) const {
    std::uint32_t* const ends = tables->ends.at;
    team.each(groups, [&](int g) QCOMM_LAMBDA {
      ends[g] = static_cast<std::uint32_t>(2 * tail_width(g, head));
    });
    team.accumulate(ends, groups, 1);
    return static_cast<int>(ends[groups - 1]);
  }

  [[nodiscard]] QCOMM_INLINE int start_of(int g, int width) const {
    return static_cast<int>(tables->ends[g]) - 2 * width;
  }

  /// Single bytes are slow to write to a GPU's memory, so they are collected in `tables` first.
  QCOMM_INLINE void pack_by_group(int head, int widest, std::byte* out) const {
    auto* const collected = reinterpret_cast<std::byte*>(tables->bytes.at);
    const int at_once = int{sizeof tables->bytes} / (2 * widest);
    for (int first = 0; first < groups; first += at_once) {
      const int count = lesser(groups - first, at_once);
      const int start = start_of(first, tail_width(first, head));
      team.tasks(count, [&](int k) QCOMM_LAMBDA {
        const int g = first + k;
        const int width = tail_width(g, head);
        pack_layers(team, load_aligned<group_size>(group(g)).at, 0, width,
                    collected + (start_of(g, width) - start));
      });
      team.copy(out + start, collected, static_cast<int>(tables->ends[first + count - 1]) - start);
    }
  }

  /// Whether the groups, which take `size` bytes, have more than one layer on average.
  [[nodiscard]] QCOMM_INLINE bool are_wide(int size) const { return size > group_size * groups; }

  /// These two return false, and do nothing, unless explicit vectors pay.
  [[nodiscard]] QCOMM_INLINE bool pack_wide([[maybe_unused]] int head, [[maybe_unused]] int size,
                                            [[maybe_unused]] std::byte* out) const {
#ifdef QCOMM_VECTORS
    if (are_wide(size) && vectors::are_active()) {
      for (int g = vectors::pack_groups(values, tables->widths.at, head, out, size); g < groups;
           ++g)
        pack_layers(team, group(g), 0, tail_width(g, head), out + start_of(g, tail_width(g, head)));
      return true;
    }
#endif
    return false;
  }

  [[nodiscard]] QCOMM_INLINE bool unpack_wide([[maybe_unused]] const std::byte* from,
                                              [[maybe_unused]] int head,
                                              [[maybe_unused]] int size) const {
#ifdef QCOMM_VECTORS
    if (are_wide(size) && vectors::are_active()) {
      for (int g = vectors::unpack_groups(from, size, tables->widths.at, head, values); g < groups;
           ++g) {
        for (int i = 0; i < group_size; ++i) group(g)[i] = 0;
        unpack_layers(team, from + start_of(g, tail_width(g, head)), 0, tail_width(g, head),
                      group(g));
      }
      return true;
    }
#endif
    return false;
  }

  /// Eight bytes of the lowest layer.
  [[nodiscard]] QCOMM_INLINE std::byte* half(int index) const {
    return reinterpret_cast<std::byte*>(tables->bytes.at) + std::ptrdiff_t{8} * index;
  }

  /// Replaces each half of the lowest layer with `change` of it and its width.
  template <class Change>
  QCOMM_INLINE void each_half(int head, const Change& change) const {
    team.each(groups, [&](int g) QCOMM_LAMBDA {
      std::uint64_t* const pair = half_widths + std::ptrdiff_t{2} * g;
      pair[0] = pair[1] = static_cast<std::uint32_t>(lesser(tail_width(g, head), 8));
    });
    team.each(2 * groups, [&](int i) QCOMM_LAMBDA {
      write_as(half(i), change(read_as<std::uint64_t>(half(i)), half_widths[i]));
    });
  }

  QCOMM_INLINE void pack_by_layer(int head, std::byte* out) const {
    std::uint8_t* const lowest = tables->bytes.at;
    team.each(groups * group_size,
              [&](int i) QCOMM_LAMBDA { lowest[i] = static_cast<std::uint8_t>(values[i]); });
    each_half(head,
              [](std::uint64_t x, std::uint64_t bits) QCOMM_LAMBDA { return squeeze(x, bits); });
    team.tasks(groups, [&](int g) QCOMM_LAMBDA {
      const int width = tail_width(g, head);
      const int bits = lesser(width, 8);
      std::byte* const to = out + start_of(g, width);
      team.put(to, read_as<std::uint64_t>(half(2 * g)), bits);
      team.put(to + bits, read_as<std::uint64_t>(half(2 * g + 1)), bits);
      pack_layers(team, group(g), 8, width, to);
    });
  }

  QCOMM_INLINE void unpack_by_layer(const std::byte* from, int head, int widest) const {
    team.tasks(groups, [&](int g) QCOMM_LAMBDA {
      const int width = tail_width(g, head);
      const int bits = lesser(width, 8);
      const std::byte* const start = from + start_of(g, width);
      write_as(half(2 * g), team.get(start, bits));
      write_as(half(2 * g + 1), team.get(start + bits, bits));
    });
    each_half(head,
              [](std::uint64_t x, std::uint64_t bits) QCOMM_LAMBDA { return spread(x, bits); });
    const std::uint8_t* const lowest = tables->bytes.at;
    team.each(groups * group_size, [&](int i) QCOMM_LAMBDA { values[i] = lowest[i]; });
    team.tasks(widest - head > 8 ? groups : 0, [&](int g) QCOMM_LAMBDA {
      const int width = tail_width(g, head);
      unpack_layers(team, from + start_of(g, width), 8, width, group(g));
    });
  }
};

}  // namespace qcomm::detail
