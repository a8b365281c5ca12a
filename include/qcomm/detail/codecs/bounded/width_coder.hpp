#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/group_packer.hpp>
#include <qcomm/detail/codecs/bounded/rans.hpp>

// The widths of a tile's groups, entropy-coded. A width w is the symbol w + 1. A run of zero widths
// is its length in bijective base 2, lowest digit first, in the symbols 0 and 1.
// Layout: a varint for the count of symbols, the frequencies, a varint for the size, the states and
// the words. There is one state, or four if `four_states_flag` is added to the count.

namespace qcomm::detail {

inline constexpr int width_symbols = 66;
inline constexpr int four_states_flag = 4096;

/// A longer list gets four states, which four threads of a GPU can share. They cost about 9 bytes.
inline constexpr int most_widths_for_one_state = 1024;

struct WidthTables {
  Array<std::uint32_t, width_symbols> counts;
  Array<rans::Encoding, width_symbols> encoding;
  Array<rans::Decoding, rans::total> decoding;
};

constexpr std::size_t max_width_bytes(std::size_t groups) {
  return groups + groups / 8 + width_symbols + 48;
}

/// Arrays with an element for each group when widths are written, and for each symbol when they are
/// read.
struct WidthLists {
  Array<std::uint32_t, most_groups + 1>
      ends;  ///< Of the symbols or groups that each element gives.
  Array<std::uint16_t, most_groups + 1> after;  ///< One more than the latest that is no zero width.
  Array<std::uint8_t, most_groups + 4> symbols;
};

template <class Team>
class WidthCoder {
 public:
  /// It works in the `bytes` of the group tables.
  QCOMM_INLINE WidthCoder(const Team& team, GroupTables& memory, WidthTables& tables, int groups,
                          int widest)
      : team_{team},
        lists_{reinterpret_cast<WidthLists*>(memory.bytes.at)},
        tables_{&tables},
        widths_{memory.widths.at},
        groups_{groups},
        alphabet_{widest + 2} {
    static_assert(sizeof(WidthLists) <= sizeof memory.bytes);
  }

  /// `max_width_bytes` lie before `room_end`. Returns the size.
  QCOMM_INLINE int write(std::byte* room_end, std::byte* out) const {
    const int count = list_symbols();
    const bool is_long = count > most_widths_for_one_state;
    const auto stored =
        static_cast<std::uint64_t>(count) + (is_long ? std::uint64_t{four_states_flag} : 0);
    std::byte* const frequencies = out + varint_bytes(stored);
    std::uint32_t* const counts = tables_->counts.at;
    std::uint8_t* const symbols = lists_->symbols.at;
    team_.each(alphabet_, [&](int s) QCOMM_LAMBDA { counts[s] = 0; });
    team_.tasks(count, [&](int i) QCOMM_LAMBDA { team_.increment(counts + symbols[i], 1); });
    alone(team_, [&]() QCOMM_LAMBDA {
      write_varint(out, stored);
      prepare(*tables_, alphabet_, reinterpret_cast<std::uint8_t*>(frequencies));
      for (int i = count; i % 4 != 0; ++i) symbols[i] = symbols[count - 1];
    });
    const int size = with_states(is_long, [&](const auto& lockstep) QCOMM_LAMBDA {
      return encode(lockstep, count, room_end);
    });
    std::byte* const words =
        frequencies + alphabet_ + varint_bytes(static_cast<std::uint64_t>(size));
    alone(team_, [&]() QCOMM_LAMBDA {
      write_varint(frequencies + alphabet_, static_cast<std::uint64_t>(size));
    });
    team_.copy(words, room_end - size, size);
    return static_cast<int>(words - out) + size;
  }

  /// False for damage. Eight bytes past the reader's end must be readable.
  [[nodiscard]] QCOMM_INLINE bool read(ByteReader& bytes) const {
    const std::uint64_t stored = bytes.read_varint();
    const std::byte* const frequencies = bytes.take(static_cast<std::size_t>(alphabet_));
    const std::uint64_t size = bytes.read_varint();
    const std::byte* const first = bytes.take(size);
    const auto count = static_cast<int>(stored % four_states_flag);
    if (bytes.failed() || stored >= std::uint64_t{2} * four_states_flag || count == 0 ||
        count > groups_ || size > std::uint64_t{4} * most_groups) {
      return false;
    }
    const int has_table = team_.once([&]() QCOMM_LAMBDA {
      return int{rans::prepare_decoding(frequencies, alphabet_, tables_->decoding.at)};
    });
    if (has_table == 0) return false;
    const int is_sound =
        with_states(stored >= four_states_flag, [&](const auto& lockstep) QCOMM_LAMBDA {
          return int{decode(lockstep, count, first, static_cast<int>(size))};
        });
    return is_sound != 0 && expand_symbols(count);
  }

 private:
  static QCOMM_OUTLINE void prepare(WidthTables& tables, int alphabet, std::uint8_t* frequencies) {
    rans::normalize(tables.counts.at, alphabet, frequencies);
    rans::prepare_encoding(frequencies, alphabet, tables.encoding.at);
  }

  template <class F>
  [[nodiscard]] QCOMM_INLINE int with_states(bool has_four, const F& f) const {
    if (!has_four) return team_.once([&]() QCOMM_LAMBDA { return f(OnOneThread<1>{}); });
    return team_.in_fours(
        1, [&](int /*item*/, const auto& lockstep) QCOMM_LAMBDA { return f(lockstep); });
  }

  template <class Lockstep>
  QCOMM_INLINE int encode(const Lockstep& lockstep, int count, std::byte* end) const {
    constexpr int step = Lockstep::coders;
    const rans::Encoding* const table = tables_->encoding.at;
    const std::uint8_t* const symbols = lists_->symbols.at;
    rans::Writer<Lockstep> writer{lockstep, end};
    for (int i = round_up(count, int{step}) - step; i >= 0; i -= step)
      writer.put([&](int coder) QCOMM_LAMBDA { return table + symbols[i + coder]; });
    return writer.finish();
  }

  template <class Lockstep>
  QCOMM_INLINE bool decode(const Lockstep& lockstep, int count, const std::byte* first,
                           int size) const {
    const rans::Decoding* const table = tables_->decoding.at;
    std::uint8_t* const symbols = lists_->symbols.at;
    rans::Reader<Lockstep> reader{lockstep, first, size};
    for (int i = 0; i < count; i += Lockstep::coders) {
      if (!reader.get(table, [&](int coder, std::uint8_t symbol)
                                 QCOMM_LAMBDA { symbols[i + coder] = symbol; }))
        return false;
    }
    return reader.is_at_end();
  }

  /// Returns their count. A run's digits belong to the group after it, or to one past the last.
  [[nodiscard]] QCOMM_INLINE int list_symbols() const {
    const std::uint8_t* const widths = widths_;
    std::uint32_t* const ends = lists_->ends.at;
    std::uint16_t* const after = lists_->after.at;
    std::uint8_t* const symbols = lists_->symbols.at;
    const int n = groups_;
    if (team_.sum(n, [&](int g) QCOMM_LAMBDA { return int{widths[g] == 0}; }) == 0) {
      team_.each(
          n, [&](int g) QCOMM_LAMBDA { symbols[g] = static_cast<std::uint8_t>(widths[g] + 1); });
      return n;
    }
    team_.each(n, [&](int g) QCOMM_LAMBDA {
      after[g] = static_cast<std::uint16_t>(widths[g] != 0 ? g + 1 : 0);
    });
    team_.running_max(after, n);
    const auto run_before = [&](int g) QCOMM_LAMBDA { return g == 0 ? 0 : g - after[g - 1]; };
    const auto is_silent = [&](int g) QCOMM_LAMBDA { return g != n && widths[g] == 0; };
    team_.tasks(n + 1, [&](int g) QCOMM_LAMBDA {
      const int digits = bit_width(static_cast<std::uint64_t>(run_before(g)) + 1) - 1;
      ends[g] = static_cast<std::uint32_t>(is_silent(g) ? 0 : digits + int{g != n});
    });
    team_.accumulate(ends, n + 1, 1);
    team_.tasks(n + 1, [&](int g) QCOMM_LAMBDA {
      if (is_silent(g)) return;
      std::uint8_t* next = symbols + (g == 0 ? 0 : ends[g - 1]);
      for (int run = run_before(g); run > 0; run = (run - 1) / 2)
        *next++ = static_cast<std::uint8_t>((run - 1) % 2);
      if (g != n) *next = static_cast<std::uint8_t>(widths[g] + 1);
    });
    return static_cast<int>(ends[n]);
  }

  /// False unless they give a width for each group.
  [[nodiscard]] QCOMM_INLINE bool expand_symbols(int count) const {
    std::uint8_t* const widths = widths_;
    std::uint32_t* const ends = lists_->ends.at;
    std::uint16_t* const after = lists_->after.at;
    const std::uint8_t* const symbols = lists_->symbols.at;
    team_.each(count, [&](int i) QCOMM_LAMBDA {
      after[i] = static_cast<std::uint16_t>(symbols[i] >= 2 ? i + 1 : 0);
    });
    team_.running_max(after, count);
    team_.each(count, [&](int i) QCOMM_LAMBDA {
      const int digit = lesser(greater(i - after[i], 0), 12);  // From there on a run is too long.
      ends[i] = symbols[i] >= 2 ? 1 : (symbols[i] + 1U) << digit;
    });
    team_.accumulate(ends, count, 1);
    if (ends[count - 1] != static_cast<std::uint32_t>(groups_)) return false;
    team_.each(groups_, [&](int g) QCOMM_LAMBDA { widths[g] = 0; });
    team_.tasks(count, [&](int i) QCOMM_LAMBDA {
      if (symbols[i] >= 2) widths[ends[i] - 1] = static_cast<std::uint8_t>(symbols[i] - 1);
    });
    return true;
  }

  Team team_;
  WidthLists* lists_;
  WidthTables* tables_;
  std::uint8_t* widths_;
  int groups_;
  int alphabet_;
};

}  // namespace qcomm::detail
