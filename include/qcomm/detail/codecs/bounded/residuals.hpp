#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/context_coder.hpp>
#include <qcomm/detail/codecs/bounded/group_packer.hpp>
#include <qcomm/detail/codecs/bounded/head_coder.hpp>
#include <qcomm/detail/codecs/bounded/width_coder.hpp>

// Stores up to a tile of small unsigned numbers. The first byte is the widest group's width, plus
// 128 if they are entropy-coded; 0 means that all are zero, and nothing follows.
//   packed:  the widths, in nibbles if all fit, else in bytes; then the groups
//   coded:   the coded widths; the groups without their heads; the heads' tables and strips

namespace qcomm::detail {

/// Readers may touch this many bytes past the end, and writers too.
inline constexpr std::size_t overrun = 8;

/// The most that `write` leaves.
template <class Word>
constexpr std::size_t max_residual_bytes(std::size_t count) {
  return 1 + (count / group_size + 1) * (1 + group_size * sizeof(Word));
}

struct EntropyTables {
  WidthTables widths;
  HeadTables heads;
  ContextTables contexts;
};

/// A team's memory for one tile.
struct ResidualScratch {
  static constexpr int strip_room = max_strip_bytes(strip_groups);

  GroupTables groups;
  EntropyTables entropy;
  Array<std::uint64_t, 2 * most_groups> half_widths;
  Array<Array<std::byte, strip_room>, most_strips> strips;
};

/// Where a team codes residuals: in fast memory as far as that goes, and else in its scratch.
struct ResidualMemory {
  QCOMM_INLINE ResidualMemory(FastMemory& fast, ResidualScratch& own)
      : scratch{&own}, groups{fast.take(&own.groups)}, entropy{fast.take(&own.entropy)} {}

  ResidualScratch* scratch;
  GroupTables* groups;
  EntropyTables* entropy;
};

/// The most that `write` needs while it tries entropy coding.
template <class Word>
constexpr std::size_t residual_room(std::size_t count) {
  const std::size_t groups = count / group_size + 1;
  return max_residual_bytes<Word>(count) + max_width_bytes(groups) + max_strip_bytes(groups) + 512;
}

/// `values` has room for whole groups, and is aligned to 16 bytes.
template <class Team, class Word>
class ResidualCoder {
 public:
  QCOMM_INLINE ResidualCoder(const Team& team, const ResidualMemory& memory, Word* values,
                             int count)
      : team_{team},
        packer_{team, memory.groups, memory.scratch->half_widths.at, values, group_count(count)},
        scratch_{memory.scratch},
        tables_{memory.entropy},
        values_{values},
        widths_{memory.groups->widths.at},
        count_{count},
        groups_{group_count(count)} {}

  /// Returns the size. Entropy coding is kept only where it is smaller.
  QCOMM_INLINE int write(bool try_coding, std::byte* out) const {
    return team_.vectorized([=, coder = *this]()
                                QCOMM_LAMBDA { return coder.write_phases(try_coding, out); });
  }

  /// False for damage, or if bytes are left over.
  [[nodiscard]] QCOMM_INLINE bool read(ByteReader bytes) const {
    return team_.vectorized([=, coder = *this]() QCOMM_LAMBDA { return coder.read_phases(bytes); });
  }

 private:
  static constexpr int coded_flag = 128;

  QCOMM_INLINE int write_phases(bool try_coding, std::byte* out) const {
    team_.each(groups_ * group_size - count_, [&](int i) QCOMM_LAMBDA { values_[count_ + i] = 0; });
    const int widest = packer_.measure();
    alone(team_, [&]() QCOMM_LAMBDA {
      widths_[groups_] = 0;
      out[0] = static_cast<std::byte>(widest);
    });
    if (widest == 0) return 1;
    const int total = team_.sum(groups_, [&](int g) QCOMM_LAMBDA { return int{widths_[g]}; });
    const int packed = 1 + plain_width_bytes(widest) + 2 * total;
    if (try_coding) {
      const int size = write_coded(widest, out);
      if (size < packed) {
        alone(team_, [&]() QCOMM_LAMBDA { out[0] = static_cast<std::byte>(widest | coded_flag); });
        return size;
      }
    }
    write_plain_widths(widest, out + 1);
    static_cast<void>(packer_.pack(0, widest, out + 1 + plain_width_bytes(widest)));
    return packed;
  }

  [[nodiscard]] QCOMM_INLINE bool read_phases(ByteReader bytes) const {
    const int first = bytes.read<std::uint8_t>();
    const bool coded = (first & coded_flag) != 0;
    const int widest = first & (coded_flag - 1);
    if (bytes.failed() || widest > int{8 * sizeof(Word)}) return false;
    if (widest == 0) {
      team_.each(count_, [&](int i) QCOMM_LAMBDA { values_[i] = 0; });
      return bytes.left() == 0;
    }
    if (!(coded ? width_coder(widest).read(bytes) : read_plain_widths(bytes, widest))) return false;
    if (!packer_.unpack(bytes, coded ? int{head_bits} : 0, widest)) return false;
    return coded ? read_heads(bytes) : bytes.left() == 0;
  }

  [[nodiscard]] QCOMM_INLINE std::uint8_t* heads_of(int g) const {
    return packer_.tables->bytes.at + std::ptrdiff_t{g} * group_size;
  }
  [[nodiscard]] QCOMM_INLINE int strips() const { return divide_up(groups_, int{strip_groups}); }
  [[nodiscard]] QCOMM_INLINE Strip strip(int index) const {
    return {widths_, heads_of(0), groups_, index};
  }
  [[nodiscard]] QCOMM_INLINE int plain_width_bytes(int widest) const {
    return widest < 16 ? divide_up(groups_, 2) : groups_;
  }

  QCOMM_INLINE void write_plain_widths(int widest, std::byte* out) const {
    if (widest >= 16) return team_.copy(out, reinterpret_cast<std::byte*>(widths_), groups_);
    team_.each(plain_width_bytes(widest), [&](int i) QCOMM_LAMBDA {
      const std::uint8_t* const pair = widths_ + std::ptrdiff_t{2} * i;
      out[i] = static_cast<std::byte>(pair[0] | pair[1] << 4);
    });
  }

  [[nodiscard]] QCOMM_INLINE bool read_plain_widths(ByteReader& bytes, int widest) const {
    const int size = plain_width_bytes(widest);
    const std::byte* const from = bytes.take(static_cast<std::size_t>(size));
    if (bytes.failed()) return false;
    if (widest >= 16) {
      team_.copy(reinterpret_cast<std::byte*>(widths_), from, size);
    } else {
      team_.each(size, [&](int i) QCOMM_LAMBDA {
        std::uint8_t* const pair = widths_ + std::ptrdiff_t{2} * i;
        pair[0] = static_cast<std::uint8_t>(from[i]) & 15;
        pair[1] = static_cast<std::uint8_t>(from[i]) >> 4;
      });
    }
    return team_.sum(groups_, [&](int g) QCOMM_LAMBDA { return int{widths_[g] > widest}; }) == 0;
  }

  [[nodiscard]] QCOMM_INLINE WidthCoder<Team> width_coder(int widest) const {
    return {team_, *packer_.tables, tables_->widths, groups_, widest};
  }

  [[nodiscard]] QCOMM_INLINE int write_coded(int widest, std::byte* out) const {
    HeadTables& tables = tables_->heads;
    const auto strip_end = [&](int s) QCOMM_LAMBDA {
      return scratch_->strips[s].at + ResidualScratch::strip_room;
    };
    std::byte* next = out + 1;
    next += width_coder(widest).write(strip_end(0), next);
    next += packer_.pack(head_bits, widest, next);
    team_.tasks(groups_, [&](int g) QCOMM_LAMBDA {
      const int shift = packer_.tail_width(g, head_bits);
      Array<std::uint8_t, group_size> heads;
      for (int i = 0; i < group_size; ++i)
        heads[i] = static_cast<std::uint8_t>(packer_.group(g)[i] >> shift);
      memcpy(heads_of(g), &heads, sizeof heads);
    });
    count_heads(team_, widths_, heads_of(0), groups_, tables);
    next += write_head_tables(team_, tables_in_use(team_, widths_, groups_), tables, next);
    std::byte* const sizes = next;
    team_.in_fours(strips(), [&](int s, const auto& lockstep) QCOMM_LAMBDA {
      const int size = encode_strip(lockstep, strip(s), tables, strip_end(s));
      if (lockstep.first() == 0)
        write_as(sizes + std::ptrdiff_t{2} * s, static_cast<std::uint16_t>(size));
      return 0;
    });
    next += 2 * strips();
    for (int s = 0; s < strips(); ++s) {
      const int size = read_as<std::uint16_t>(sizes + std::ptrdiff_t{2} * s);
      team_.copy(next, strip_end(s) - size, size);
      next += size;
    }
    return static_cast<int>(next - out);
  }

  [[nodiscard]] QCOMM_INLINE bool read_heads(ByteReader bytes) const {
    HeadTables& tables = tables_->heads;
    if (!read_head_tables(team_, tables_in_use(team_, widths_, groups_), tables, bytes))
      return false;
    const std::byte* const sizes = bytes.take(2 * static_cast<std::size_t>(strips()));
    if (bytes.failed()) return false;
    const auto start_of = [&](int strip) QCOMM_LAMBDA {
      int start = 0;
      for (int s = 0; s < strip; ++s)
        start += read_as<std::uint16_t>(sizes + std::ptrdiff_t{2} * s);
      return start;
    };
    if (static_cast<std::size_t>(start_of(strips())) != bytes.left()) return false;
    const int damaged = team_.in_fours(strips(), [&](int s, const auto& lockstep) QCOMM_LAMBDA {
      const int start = start_of(s);
      return int{
          !decode_strip(lockstep, strip(s), tables, bytes.next() + start, start_of(s + 1) - start)};
    });
    if (damaged != 0) return false;
    team_.tasks(groups_, [&](int g) QCOMM_LAMBDA {
      const int shift = packer_.tail_width(g, head_bits);
      Array<std::uint8_t, group_size> heads;
      memcpy(&heads, heads_of(g), sizeof heads);
      Word* const own = packer_.group(g);
      for (int i = 0; i < group_size; ++i) own[i] |= Word{heads[i]} << shift;
    });
    return true;
  }

  Team team_;
  GroupPacker<Team, Word> packer_;
  ResidualScratch* scratch_;
  EntropyTables* tables_;
  Word* values_;
  std::uint8_t* widths_;
  int count_;
  int groups_;
};

}  // namespace qcomm::detail
