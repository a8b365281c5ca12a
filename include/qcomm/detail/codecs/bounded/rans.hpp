#pragma once

#include <cstddef>
#include <cstdint>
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

/// Symbols go in last first, and words are written downwards from `top`, with room for one more.
QCOMM_INLINE void encode(const Encoding& symbol, std::uint32_t& state, std::byte*& top) {
  const std::uint32_t sheds = state >= symbol.limit ? 1 : 0;
  write_as(top - 2, static_cast<std::uint16_t>(state));
  top -= std::size_t{2} * sheds;
  state >>= 16 * sheds;
  const auto quotient = static_cast<std::uint32_t>(state * symbol.reciprocal >> 39);
  state += symbol.start + quotient * symbol.complement;
}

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

/// Always reads two bytes at `next`, so the caller must keep it in bounds.
QCOMM_INLINE std::uint8_t decode(const Decoding* table, std::uint32_t& state,
                                 const std::byte*& next) {
  const Decoding& slot = table[state % total];
  state = slot.frequency * (state / total) + slot.offset;
  const std::uint32_t refills = state < lowest_state ? 1 : 0;
  state = state << 16 * refills | (read_as<std::uint16_t>(next) & (0U - refills));
  next += std::size_t{2} * refills;
  return slot.symbol;
}

}  // namespace qcomm::detail::rans
