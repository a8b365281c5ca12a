#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/detail/exec/sorted_shorts.hpp>
#include <qcomm/detail/exec/team.hpp>
#include <qcomm/detail/exec/tile.hpp>
#include <qcomm/detail/exec/varint.hpp>

// An adaptive range coder for 16 symbols. The writer and the reader have the same members, which
// take what is to be written and return what was coded. So one function describes a format both
// ways.

namespace qcomm::detail {

/// The probabilities of the symbols, which follow those that it has seen.
struct alignas(16) SymbolModel {
  static constexpr int symbols = 16;
  static constexpr int precision = 15;
  static constexpr int slots = (1 << precision) - 1;

  static constexpr int lead = 7;  ///< Aligns the ends that change, which are all but the first.

  /// From `lead` on, `end(s)` for each symbol, and a 0. Symbol s owns the slots from `end(s + 1)`
  /// up to `end(s)`, which are at least one.
  Array<std::int16_t, lead + symbols + 1> ends;
  int rate;     ///< It moves 2^-rate of the way towards each symbol that it sees.
  int at_rate;  ///< For how many more symbols.

  /// Begins with chances that fall by `ratio` / 256 from each symbol to the next.
  QCOMM_INLINE void reset(int ratio) {
    for (int s = 0, chance = slots - symbols; s < symbols; ++s, chance = chance * ratio >> 8)
      ends[lead + s] = static_cast<std::int16_t>(chance + symbols - s);
    ends[lead + symbols] = 0;
    rate = 3;
    at_rate = 2;
  }

  [[nodiscard]] QCOMM_INLINE std::uint64_t end(std::ptrdiff_t s) const {
    return static_cast<std::uint16_t>(ends.at[lead + s]);
  }

  [[nodiscard]] QCOMM_INLINE int owner(std::int16_t slot) const {
    return count_above(ends.at + lead + 1, slot);
  }

  QCOMM_INLINE void learn(int symbol) {
    const auto shift = rate & 15;
    const auto own = static_cast<std::int16_t>(symbol);
    std::int16_t* const changing = ends.at + lead + 1;
    QCOMM_ROLLED
    for (std::int16_t s = 0; s < symbols; ++s) {
      const auto gap = static_cast<std::int16_t>((s < own ? slots : symbols) - 1 - s - changing[s]);
      changing[s] =
          static_cast<std::int16_t>(changing[s] + static_cast<std::int16_t>(gap >> shift));
    }
    if (__builtin_expect(--at_rate != 0, 1)) return;
    ++rate;
    at_rate = rate == 7 ? INT32_MAX : 6 << 2 * (rate - 4);
  }
};

/// A symbol, and up to `most_bits` bits that are all equally likely.
struct CodedSymbol {
  static constexpr int most_bits = 8;

  int symbol;
  std::uint32_t bits;
};

inline constexpr std::uint64_t least_range = std::uint64_t{1} << 32;

/// Two coders share a tile's bytes, so that a CPU can work on two symbols at once. One goes forward
/// from the start, and the other backward from the end.
template <bool backward>
QCOMM_INLINE int byte_place(int index, int size) {
  return backward ? size - 1 - index : index;
}

QCOMM_INLINE std::uint32_t reverse_bytes(std::uint32_t bytes) {
  return bytes << 24 | (bytes & 0xff00) << 8 | (bytes >> 8 & 0xff00) | bytes >> 24;
}

template <bool backward>
class RangeWriter {
 public:
  /// It stays within `room` bytes, and stops writing once it needs more.
  QCOMM_INLINE RangeWriter(std::byte* out, int room) : out_{out}, room_{room} {}

  /// With the low `count` of its bits.
  QCOMM_INLINE CodedSymbol symbol(SymbolModel& model, int count, CodedSymbol given) {
    given.bits &= (1U << count) - 1;
    const std::uint64_t start = model.end(std::ptrdiff_t{given.symbol} + 1);
    narrow(range_ >> (SymbolModel::precision + count),
           start + (given.bits << SymbolModel::precision), model.end(given.symbol) - start);
    model.learn(given.symbol);
    return given;
  }

  /// The low `count` bits of a number, up to 16, all equally likely.
  QCOMM_INLINE std::uint32_t bits(int count, std::uint32_t number) {
    number &= (1U << count) - 1;
    narrow(range_ >> count, number, 1);
    return number;
  }

  [[nodiscard]] QCOMM_INLINE int size() const { return size_; }

  /// Writes so many bytes that those after them do not matter.
  QCOMM_INLINE void finish() {
    int bytes = 0;
    const auto rest = [&]() QCOMM_LAMBDA { return ~std::uint64_t{0} >> 8 * bytes; };
    if (range_ == rest()) return;
    for (bytes = 1; (-low_ & rest()) + rest() >= range_;) ++bytes;
    add(-low_ & rest());
    shift_out(bytes);
  }

 private:
  QCOMM_INLINE void narrow(std::uint64_t slot, std::uint64_t start, std::uint64_t length) {
    add(slot * start);
    range_ = slot * length;
    if (range_ >= least_range) return;
    shift_out(4);
    range_ <<= 32;
  }

  QCOMM_INLINE void add(std::uint64_t amount) {
    low_ += amount;
    carry_ += int{low_ < amount};
  }

  /// The interval never grows, so there is at most one carry between two calls.
  QCOMM_INLINE void shift_out(int bytes) {
    if (size_ + bytes <= room_) {
      for (int k = size_; k-- != 0;) {
        std::byte& last = out_[byte_place<backward>(k, room_)];
        carry_ += static_cast<int>(last);
        last = static_cast<std::byte>(carry_);
        carry_ >>= 8;
        if (carry_ == 0) break;
      }
      for (int k = 0; k < bytes; ++k)
        out_[byte_place<backward>(size_ + k, room_)] = static_cast<std::byte>(low_ >> (56 - 8 * k));
    }
    carry_ = 0;
    size_ += bytes;
    low_ <<= 32;
  }

  std::byte* out_;
  int room_;
  int size_ = 0;
  int carry_ = 0;
  std::uint64_t low_ = 0;
  std::uint64_t range_ = ~std::uint64_t{0};
};

struct RangeWriters {
  static constexpr bool writes = true;

  QCOMM_INLINE RangeWriters(std::byte* bytes, int most)
      : out{bytes}, room{most}, even{out, room}, odd{out, room} {}

  [[nodiscard]] QCOMM_INLINE bool is_full() const { return even.size() + odd.size() > room; }

  /// Closes the gap between the two, and returns the size, which is above `room` if it did not fit.
  QCOMM_INLINE int finish() {
    even.finish();
    odd.finish();
    for (int k = 0; !is_full() && k < odd.size(); ++k)
      out[even.size() + k] = out[room - odd.size() + k];
    return even.size() + odd.size();
  }

  std::byte* out;
  int room;
  RangeWriter<false> even;
  RangeWriter<true> odd;
};

/// Any bytes decode to something.
template <bool backward>
class RangeReader {
 public:
  QCOMM_INLINE RangeReader(const std::byte* bytes, int size) : bytes_{bytes}, size_{size} {
    shift_in();
    shift_in();
  }

  QCOMM_INLINE CodedSymbol symbol(SymbolModel& model, int count, CodedSymbol /*unknown*/) {
    const std::uint64_t slot = range_ >> (SymbolModel::precision + count);
    const std::uint64_t place = code_ / slot;
    const int symbol = model.owner(static_cast<std::int16_t>(place & SymbolModel::slots));
    const std::uint64_t start = model.end(std::ptrdiff_t{symbol} + 1);
    narrow(slot, start + (place & ~std::uint64_t{SymbolModel::slots}), model.end(symbol) - start);
    model.learn(symbol);
    return {symbol, static_cast<std::uint32_t>(place >> SymbolModel::precision)};
  }

  QCOMM_INLINE std::uint32_t bits(int count, std::uint32_t /*unknown*/) {
    const std::uint64_t slot = range_ >> count;
    const std::uint64_t number = lesser<std::uint64_t>(code_ / slot, (1U << count) - 1);
    narrow(slot, number, 1);
    return static_cast<std::uint32_t>(number);
  }

  [[nodiscard]] QCOMM_INLINE int taken() const { return taken_; }

 private:
  QCOMM_INLINE void narrow(std::uint64_t slot, std::uint64_t start, std::uint64_t length) {
    code_ -= slot * start;
    range_ = slot * length;
    if (range_ >= least_range) return;
    shift_in();
    range_ <<= 32;
  }

  QCOMM_INLINE void shift_in() {
    const auto byte = [&](int k) QCOMM_LAMBDA {
      const std::byte* const first = bytes_ + byte_place<backward>(taken_, size_);
      return static_cast<std::uint32_t>(first[backward ? -k : k]) << (24 - 8 * k);
    };
    std::uint32_t next = 0;
    if (__builtin_expect(taken_ + 4 <= size_, 1)) {
      next = backward ? read_as<std::uint32_t>(bytes_ + size_ - taken_ - 4)
                      : reverse_bytes(read_as<std::uint32_t>(bytes_ + taken_));
    } else {
      for (int k = 0; k < 3; ++k) next |= taken_ + k < size_ ? byte(k) : 0;
    }
    code_ = code_ << 32 | next;
    taken_ += 4;
  }

  const std::byte* bytes_;
  int size_;
  int taken_ = 0;
  std::uint64_t code_ = 0;
  std::uint64_t range_ = ~std::uint64_t{0};
};

struct RangeReaders {
  static constexpr bool writes = false;

  QCOMM_INLINE explicit RangeReaders(ByteReader bytes)
      : size{static_cast<int>(lesser<std::size_t>(bytes.left(), INT32_MAX))},
        even{bytes.next(), size},
        odd{bytes.next(), size} {}

  static QCOMM_INLINE constexpr bool is_full() { return false; }
  [[nodiscard]] QCOMM_INLINE bool has_bytes_left() const {
    return even.taken() + odd.taken() < size;
  }

  int size;
  RangeReader<false> even;
  RangeReader<true> odd;
};

}  // namespace qcomm::detail
