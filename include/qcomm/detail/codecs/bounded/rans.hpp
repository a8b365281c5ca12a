#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/lockstep.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <qcomm/detail/exec/varint.hpp>

// Range asymmetric numeral systems (Duda, arXiv 1311.2540), with frequencies that sum to 256, so
// that each is stored in a byte. A state lies in [2^15, 2^31) and moves 16 bits at a time.

namespace qcomm::detail::rans {

inline constexpr int total = 256;
inline constexpr std::uint32_t lowest_state = 1U << 15;

/// Writes the frequencies for `counts`, which are not all zero, with at least two symbols.
QCOMM_INLINE void normalize(const std::uint32_t* counts, int symbols, std::uint8_t* frequencies) {
  std::uint32_t sum = 0;
  for (int s = 0; s < symbols; ++s) sum += counts[s];
  int assigned = 0;
  for (int s = 0; s < symbols; ++s) {
    const std::uint32_t share = lesser((counts[s] * total + sum / 2) / sum, 255U);
    frequencies[s] = static_cast<std::uint8_t>(counts[s] == 0 ? 0 : greater(share, 1U));
    assigned += frequencies[s];
  }
  // Rounding leaves a few over or under; the most frequent symbols feel them least.
  while (assigned != total) {
    const int change = assigned < total ? 1 : -1;
    int largest = -1;
    for (int s = 0; s < symbols; ++s) {
      const bool full = change > 0 && frequencies[s] == 255;
      if (!full && (largest < 0 || frequencies[s] > frequencies[largest])) largest = s;
    }
    frequencies[largest] = static_cast<std::uint8_t>(frequencies[largest] + change);
    assigned += change;
  }
}

struct Encoding {
  std::uint64_t reciprocal;  ///< 2^39 / frequency, rounded up: exact for every state it meets.
  std::uint32_t limit;       ///< States from here up must shed bits first.
  std::uint16_t start;
  std::uint16_t complement;
};

QCOMM_INLINE void prepare_encoding(const std::uint8_t* frequencies, int symbols, Encoding* table) {
  int start = 0;
  for (int s = 0; s < symbols; ++s) {
    const std::uint32_t frequency = frequencies[s];
    if (frequency == 0) continue;
    table[s] = {divide_up<std::uint64_t>(std::uint64_t{1} << 39, frequency), frequency << 23,
                static_cast<std::uint16_t>(start), static_cast<std::uint16_t>(total - frequency)};
    start += frequencies[s];
  }
}

/// The states of a `Lockstep`'s coders, and the words that they share. Symbols go in last first.
/// Words are written downwards from `end`, with room for one more.
template <class Lockstep>
class Writer {
 public:
  QCOMM_INLINE Writer(const Lockstep& lockstep, std::byte* end) : lockstep_{lockstep}, end_{end} {
    fill(states_, std::uint32_t{lowest_state});
  }

  /// Coder j takes the `Encoding` to which `symbol(j)` points.
  template <class Symbol>
  QCOMM_INLINE void put(const Symbol& symbol) {
    lockstep_.falling([&](int k) QCOMM_LAMBDA {
      const Encoding& encoding = *symbol(lockstep_.first() + k);
      std::uint32_t& state = states_[k];
      const bool sheds = state >= encoding.limit;
      const int word = lockstep_.template take<false>(sheds, words_);
      // One thread can write in any case, which saves a branch: a later word takes the place.
      if (Lockstep::width == Lockstep::coders || sheds)
        write_as(end_ - 2 - std::ptrdiff_t{2} * word, static_cast<std::uint16_t>(state));
      state >>= 16 * int{sheds};
      const auto quotient = static_cast<std::uint32_t>(state * encoding.reciprocal >> 39);
      state += encoding.start + quotient * encoding.complement;
    });
  }

  /// Writes the states before the words, and returns the size of both.
  [[nodiscard]] QCOMM_INLINE int finish() const {
    const int size = 4 * Lockstep::coders + 2 * words_;
    write_as(end_ - size + 4 * lockstep_.first(), states_);
    return size;
  }

 private:
  Lockstep lockstep_;
  std::byte* end_;
  int words_ = 0;
  Array<std::uint32_t, Lockstep::width> states_;
};

/// For each of the 256 slots.
struct Decoding {
  std::uint8_t symbol;
  std::uint8_t frequency;
  std::uint8_t offset;
  std::uint8_t unused;
};

/// False if the frequencies do not sum to 256.
QCOMM_INLINE bool prepare_decoding(const std::byte* frequencies, int symbols, Decoding* table) {
  int slot = 0;
  for (int s = 0; s < symbols; ++s) {
    const auto frequency = static_cast<std::uint8_t>(frequencies[s]);
    if (slot + frequency > total) return false;
    for (int k = 0; k < frequency; ++k) {
      table[slot++] = {static_cast<std::uint8_t>(s), frequency, static_cast<std::uint8_t>(k), 0};
    }
  }
  return slot == total;
}

/// Reads what a `Writer` wrote. Eight bytes past the end must be readable.
template <class Lockstep>
class Reader {
 public:
  static constexpr int state_bytes = 4 * Lockstep::coders;

  QCOMM_INLINE Reader(const Lockstep& lockstep, const std::byte* first, int size)
      : lockstep_{lockstep},
        words_{first + lesser(size, int{state_bytes})},
        bytes_{size - state_bytes} {
    if (bytes_ >= 0) states_ = read_as<States>(first + 4 * lockstep.first());
  }

  /// Calls `use(j, symbol)` with the next symbol of each coder j. False if the words have run out.
  template <class Use>
  [[nodiscard]] QCOMM_INLINE bool get(const Decoding* table, const Use& use) {
    if (2 * taken_ > bytes_) return false;
    lockstep_.rising([&](int k) QCOMM_LAMBDA {
      std::uint32_t& state = states_[k];
      const Decoding& slot = table[state % total];
      state = slot.frequency * (state / total) + slot.offset;
      const bool refills = state < lowest_state;
      const int word = lockstep_.template take<true>(refills, taken_);
      const std::uint32_t next = read_as<std::uint16_t>(words_ + std::ptrdiff_t{2} * word);
      state = state << 16 * int{refills} | (next & (0U - std::uint32_t{refills}));
      use(lockstep_.first() + k, slot.symbol);
    });
    return true;
  }

  [[nodiscard]] QCOMM_INLINE bool is_at_end() const { return 2 * taken_ == bytes_; }

 private:
  using States = Array<std::uint32_t, Lockstep::width>;

  Lockstep lockstep_;
  const std::byte* words_;
  int bytes_;  // Of the words; negative if even the states are missing.
  int taken_ = 0;
  States states_{};
};

}  // namespace qcomm::detail::rans
