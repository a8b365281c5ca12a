#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/codecs/bounded/boxes.hpp>
#include <qcomm/detail/codecs/bounded/exceptions.hpp>
#include <qcomm/detail/codecs/bounded/lorenzo.hpp>
#include <qcomm/detail/exec/stretches.hpp>

// Finds a tile's runs of exceptions from masks with a bit for each position, so that every 32
// positions can be worked on by another thread.
//
// Three or more equal exceptions in a row are a run of their own, which is uniform. So are one or
// two equal ones that would start a run and have no exception after them. All other neighbouring
// exceptions form runs of distinct values.

namespace qcomm::detail {

inline constexpr int mask_words = largest_box / 32;

using Mask = Array<std::uint32_t, mask_words>;

/// Positions of a tile, among which the last before any position is found without a search.
struct PositionSet {
  Mask mask;
  Array<std::uint16_t, mask_words> ends;  ///< `end_before` of the position after each word.

  /// `word(w)` gives each word of the mask.
  template <class Team, class F>
  QCOMM_INLINE void assign(const Team& team, int words, const F& word) {
    team.tasks(words, [&](int w) QCOMM_LAMBDA {
      const std::uint32_t bits = mask[w] = word(w);
      ends[w] = static_cast<std::uint16_t>(bits == 0 ? 0 : 32 * w + bit_width(bits));
    });
    team.running_max(ends.at, words);
  }

  /// One more than the last member below `i`, or 0 if there is none.
  [[nodiscard]] QCOMM_INLINE int end_before(int i) const {
    const std::uint32_t below = i % 32 == 0 ? 0 : mask[i / 32] & ((1U << i % 32) - 1);
    if (below != 0) return i / 32 * 32 + bit_width(below);
    return i < 32 ? 0 : ends[i / 32 - 1];
  }
};

/// A team's memory for the exceptions of one tile.
struct ExceptionMasks {
  PositionSet exceptional;
  PositionSet regular;
  PositionSet uniform;  ///< Where uniform runs start.
  Mask repeats;         ///< Exceptions with the bits of an exception just before them.
  /// By word from the last: how many words there are from the next one in which a run ends or
  /// starts.
  Array<std::uint16_t, mask_words> stops;
  Array<std::uint32_t, mask_words>
      ends;  ///< Of the bytes that each word's positions add to the list.
};

template <class T>
class ExceptionWriter {
 public:
  QCOMM_INLINE ExceptionWriter(ExceptionMasks& masks, const T* values, const Box& box)
      : masks_{&masks}, values_{values}, box_{box}, words_{divide_up(box.size(), 32)} {}

  /// Writes the values whose level is `off_grid`, and returns the size. Their levels become the
  /// last regular one, so that they disturb no choice of predictor.
  template <class Team>
  QCOMM_CPU_OUTLINE int write(Team team, Level<T>* levels, std::byte* out) const {
    const int size = team.vectorized([=, self = *this]() QCOMM_LAMBDA {
      std::uint32_t* const marked = self.masks_->exceptional.mask.at;
      team.mark(self.box_.size(), marked,
                [&](int i) QCOMM_LAMBDA { return levels[i] == off_grid<T>; });
      if constexpr (!Team::is_device) {
        if (self.are_all_equal(team, levels)) return self.write_equal(team, levels, out);
      }
      return -1;
    });
    return size >= 0 ? size : write_marked(team, levels, out);
  }

  /// After `write`, gives each exception the level that is predicted for it, which then costs
  /// nothing. A prediction may use those of earlier exceptions, so the box is taken in slices so
  /// short that other rows and planes lie before them. Along a row, no residual means that the
  /// error of the other axes' prediction stays what it was at the last level that is already known.
  template <class Team>
  QCOMM_CPU_OUTLINE void hide(Team team, Lorenzo lorenzo, Level<T> base, Level<T>* levels) const {
    const ExceptionMasks& m = *masks_;
    const bool along_rows = (lorenzo.axes & 1) != 0;
    // An axis that is not used reaches back to before the box.
    const int row = (lorenzo.axes & 2) != 0 ? lorenzo.row : lorenzo.size;
    const int plane = (lorenzo.axes & 4) != 0 ? lorenzo.plane : lorenzo.size;
    const auto from_other_rows = [=](int i) QCOMM_LAMBDA {
      const auto level = [=](int at) QCOMM_LAMBDA { return at < 0 ? base : levels[at]; };
      return level(i - row) + level(i - plane) - level(i - row - plane);
    };
    const int slice = lesser(row, plane);
    const auto error_at = [=](int known) QCOMM_LAMBDA {
      return !along_rows || known < 0 ? Level<T>{0} : levels[known] - from_other_rows(known);
    };
    if constexpr (Team::is_device) {
      for (int first = 0; first < lorenzo.size; first += slice) {
        const int end = lesser(first + slice, lorenzo.size);
        if (m.exceptional.end_before(end) <= first) continue;
        team.each_marked(m.exceptional.mask.at, first, end, [&](int i) QCOMM_LAMBDA {
          levels[i] = from_other_rows(i) + error_at(greater(m.regular.end_before(i), first) - 1);
        });
      }
    } else {
      const auto predict = [=](int from, int to, int known) QCOMM_LAMBDA {
        const Level<T> error = error_at(known);
        const auto assign = [&](const auto& f) QCOMM_LAMBDA {
          assign_stretch<Team>(levels, from, to, lorenzo.size, f);
        };
        // In the first two cases no test is needed of what lies within the box.
        if (from >= row + plane) {
          assign([&](int i) QCOMM_LAMBDA {
            return levels[i - row] + levels[i - plane] - levels[i - row - plane] + error;
          });
        } else if (from >= slice && to <= greater(row, plane)) {
          assign([&](int i) QCOMM_LAMBDA { return levels[i - slice] + error; });
        } else {
          for (int i = from; i < to; ++i) levels[i] = from_other_rows(i) + error;
        }
      };
      team.vectorized([=, &m]() QCOMM_LAMBDA {
        int end = 0;
        each_marked_stretch(team, m.exceptional.mask.at, 0, lorenzo.size,
                            [&](int from, int to) QCOMM_LAMBDA {
                              for (; from < to; from = end) {
                                while (end <= from) end += slice;
                                predict(from, lesser(to, end), from - 1);
                              }
                            });
      });
    }
  }

 private:
  /// Bits for the positions of one word.
  struct Runs {
    std::uint32_t starts;
    std::uint32_t uniform;   ///< The starts of uniform runs.
    std::uint32_t distinct;  ///< All positions in the other runs.
  };

  template <class Team>
  QCOMM_INLINE bool are_all_equal(const Team& team, const Level<T>* levels) const {
    const std::uint32_t* const marked = masks_->exceptional.mask.at;
    int w = 0;
    while (w != words_ && marked[w] == 0) ++w;
    if (w == words_) return true;
    const Level<T> first = bits(32 * w + lowest_one(marked[w]));
    return team.sum_over(box_, values_, [&](int i, T x) QCOMM_LAMBDA {
      return int{levels[i] == off_grid<T>} & int{bit_copy<Level<T>>(x) != first};
    }) == 0;
  }

  /// What `write_marked` does, in one pass on a CPU, for the usual case of a fill value alone.
  template <class Team>
  QCOMM_INLINE int write_equal(const Team& team, Level<T>* levels, std::byte* out) const {
    std::byte* next = out;
    int end = 0;
    each_marked_stretch(
        team, masks_->exceptional.mask.at, 0, box_.size(), [&](int from, int to) QCOMM_LAMBDA {
          const bool is_new = end == 0 && bits(from) != 0;
          next = write_varint(next, static_cast<std::uint64_t>(from - end));
          const int word =
              4 * (to - from) + static_cast<int>(is_new ? RunKind::repeated : RunKind::as_before);
          next = write_varint(next, static_cast<std::uint64_t>(word));
          if (is_new) write_as(next, bits(from));
          next += is_new ? sizeof(T) : 0;
          assign_stretch<Team>(levels, from, to, box_.size(),
                               [held = from == 0 ? 0 : levels[from - 1]](int /*i*/)
                                   QCOMM_LAMBDA { return held; });
          end = to;
        });
    return static_cast<int>(next - out);
  }

  template <class Team>
  QCOMM_INLINE int write_marked(const Team& team, Level<T>* levels, std::byte* out) const {
    ExceptionMasks& m = *masks_;
    const std::uint32_t* const marked = m.exceptional.mask.at;
    m.exceptional.assign(team, words_, [&](int w) QCOMM_LAMBDA { return marked[w]; });
    m.regular.assign(team, words_, [&](int w) QCOMM_LAMBDA { return ~marked[w]; });
    team.tasks(words_,
               [&](int w) QCOMM_LAMBDA { m.repeats[w] = marked[w] == 0 ? 0 : find_repeats(w); });
    m.uniform.assign(team, words_,
                     [&](int w) QCOMM_LAMBDA { return marked[w] == 0 ? 0 : runs_in(w).uniform; });

    team.tasks(words_, [&](int back) QCOMM_LAMBDA {
      const int w = words_ - 1 - back;
      m.stops[back] =
          static_cast<std::uint16_t>(marked[w] != ~0U || runs_in(w).starts != 0 ? back + 1 : 0);
    });
    team.running_max(m.stops.at, words_);

    team.tasks(words_, [&](int w) QCOMM_LAMBDA { m.ends[w] = list(w, nullptr); });
    team.accumulate(m.ends.at, words_, 1);
    team.tasks(words_, [&](int w) QCOMM_LAMBDA {
      list(w, out + (w == 0 ? 0 : m.ends[w - 1]));
      hold_levels(w, levels);
    });
    return static_cast<int>(m.ends[words_ - 1]);
  }

  /// Gives a word's exceptions the last regular level before them.
  QCOMM_INLINE void hold_levels(int w, Level<T>* levels) const {
    const std::uint32_t marked = masks_->exceptional.mask[w];
    const std::uint32_t after_regular = marked & ~(marked << 1);
    Level<T> held = 0;
    for (std::uint32_t left = marked; left != 0; left &= left - 1) {
      const int j = lowest_one(left);
      if ((after_regular >> j & 1) != 0) {
        const int end = masks_->regular.end_before(32 * w + j);
        held = end == 0 ? 0 : levels[end - 1];
      }
      levels[32 * w + j] = held;
    }
  }

  [[nodiscard]] QCOMM_INLINE Level<T> bits(int i) const {
    return bit_copy<Level<T>>(values_[box_.at(i)]);
  }

  /// A word with 16 positions of each neighbour around it.
  [[nodiscard]] QCOMM_INLINE std::uint64_t window(const Mask& mask, int w) const {
    const std::uint64_t before = w == 0 ? 0 : mask[w - 1];
    const std::uint64_t after = w + 1 == words_ ? 0 : mask[w + 1];
    return before >> 16 | std::uint64_t{mask[w]} << 16 | after << 48;
  }

  static QCOMM_INLINE std::uint32_t middle(std::uint64_t window) {
    return static_cast<std::uint32_t>(window >> 16);
  }

  [[nodiscard]] QCOMM_INLINE std::uint32_t find_repeats(int w) const {
    const std::uint64_t exceptional = window(masks_->exceptional.mask, w);
    const int first = 32 * w;
    // Most of a word lies in one row, where positions need no division.
    const T* const row = values_ + box_.at(first);
    const int in_row = box_.left_in_row(first);
    std::uint32_t repeats = 0;
    for (auto left = middle(exceptional & exceptional << 1); left != 0; left &= left - 1) {
      const int j = lowest_one(left);
      const bool same = j != 0 && j < in_row
                            ? bit_copy<Level<T>>(row[j]) == bit_copy<Level<T>>(row[j - 1])
                            : bits(first + j) == bits(first + j - 1);
      repeats |= std::uint32_t{same} << j;
    }
    return repeats;
  }

  [[nodiscard]] QCOMM_INLINE Runs runs_in(int w) const {
    // `mask << 1` says of each position what holds for the one before it, and `>> 1` for the next.
    const std::uint64_t any = window(masks_->exceptional.mask, w);
    const std::uint64_t repeats = window(masks_->repeats, w);
    // The last of three equal exceptions, and then all three.
    const std::uint64_t third = repeats & repeats << 1;
    const std::uint64_t in_three = third | third >> 1 | third >> 2;
    // A run starts after a regular value, and where the value changes at either end of three.
    const std::uint64_t starts = any & (~(any << 1) | (~repeats & (in_three | in_three << 1)));
    // Three or more, or one alone, or two equal ones alone.
    const std::uint64_t uniform = starts & (in_three | ~(any >> 1) | (repeats >> 1 & ~(any >> 2)));
    const std::uint64_t in_uniform = in_three | uniform | (uniform << 1 & repeats);
    return {middle(starts), middle(uniform), middle(any & ~in_uniform)};
  }

  [[nodiscard]] QCOMM_INLINE int end_of_run(int first) const {
    const auto stops_in = [&](int w)
                              QCOMM_LAMBDA { return runs_in(w).starts | masks_->regular.mask[w]; };
    const int own = first / 32;
    if (const std::uint32_t later = stops_in(own) & ~1U << first % 32; later != 0)
      return 32 * own + lowest_one(later);
    const int next = words_ - (own + 1 == words_ ? 0 : masks_->stops[words_ - 2 - own]);
    return next == words_ ? box_.size() : 32 * next + lowest_one(stops_in(next));
  }

  [[nodiscard]] QCOMM_INLINE RunKind kind_of_uniform_run(int first) const {
    const int end = masks_->uniform.end_before(first);
    return bits(first) == (end == 0 ? 0 : bits(end - 1)) ? RunKind::as_before : RunKind::repeated;
  }

  /// The bytes of the runs that start in a word, and of the distinct values that lie in it. They
  /// are only counted if `out` is null.
  QCOMM_INLINE std::uint32_t list(int w, std::byte* out) const {
    if (masks_->exceptional.mask[w] == 0) return 0;
    std::size_t size = 0;
    const auto add_number = [&](int number) QCOMM_LAMBDA {
      if (out != nullptr) write_varint(out + size, static_cast<std::uint64_t>(number));
      size += varint_bytes(static_cast<std::uint64_t>(number));
    };
    const Runs runs = runs_in(w);
    for (auto left = runs.starts | runs.distinct; left != 0; left &= left - 1) {
      const int j = lowest_one(left);
      const int i = 32 * w + j;
      const RunKind kind =
          (runs.uniform >> j & 1) != 0 ? kind_of_uniform_run(i) : RunKind::distinct;
      if ((runs.starts >> j & 1) != 0) {
        add_number(i - masks_->exceptional.end_before(i));
        add_number(4 * (end_of_run(i) - i) + static_cast<int>(kind));
      }
      if (kind == RunKind::as_before) continue;
      if (out != nullptr) write_as(out + size, bits(i));
      size += sizeof(T);
    }
    return static_cast<std::uint32_t>(size);
  }

  ExceptionMasks* masks_;
  const T* values_;
  Box box_;
  int words_;
};

}  // namespace qcomm::detail
