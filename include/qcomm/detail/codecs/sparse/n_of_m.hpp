#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/strided.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>
#include <string>

// A message of `NOfM` has the places of the kept values within their groups, and then another
// codec's message of those values. Each group's are in falling order of magnitude.

namespace qcomm::detail {

struct NOfMGroups {
  static constexpr int in_part = 2048;  ///< So many groups fill whole words with their places.

  std::size_t count;  ///< Of values.
  int n;
  int m;
  int place_bits;

  [[nodiscard]] QCOMM_INLINE std::size_t size() const {
    return divide_up(count, static_cast<std::size_t>(m));
  }
  [[nodiscard]] QCOMM_INLINE std::size_t kept() const {
    return size() * static_cast<std::size_t>(n);
  }
  [[nodiscard]] QCOMM_INLINE std::size_t place_bytes() const {
    return 16 * divide_up(kept() * static_cast<std::size_t>(place_bits), std::size_t{128});
  }
  [[nodiscard]] std::size_t parts() const { return divide_up(size(), std::size_t{in_part}); }

  /// The groups of one part.
  [[nodiscard]] QCOMM_INLINE NOfMGroups part(std::size_t index) const {
    const auto length = static_cast<std::size_t>(in_part) * static_cast<std::size_t>(m);
    return {lesser(count - index * length, length), n, m, place_bits};
  }

  /// How many of the items of which each group has so many lie before a part.
  static QCOMM_INLINE std::size_t before(std::size_t part, int each) {
    return part * in_part * static_cast<std::size_t>(each);
  }
};

template <class T>
struct KeepOfGroups {
  static constexpr const char* label = "qcomm::n_of_m";
  static constexpr bool is_scalar = true;

  NOfMGroups groups;
  const T* values;
  T* kept;
  std::uint8_t* places;
  std::byte* message;

  [[nodiscard]] std::size_t parts() const { return groups.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const NOfMGroups own = groups.part(item.part);
    const T* const from = values + NOfMGroups::before(item.part, own.m);
    T* const to = kept + NOfMGroups::before(item.part, own.n);
    std::uint8_t* const found = places + NOfMGroups::before(item.part, own.n);
    team.tasks(static_cast<int>(own.size()), [&](int g) QCOMM_LAMBDA {
      const int first = g * own.m;
      const int start = g * own.n;
      keep(from + first, lesser(static_cast<int>(own.count) - first, own.m), to + start,
           found + start);
    });
    const int bits = own.place_bits;
    const auto all = static_cast<int>(own.kept());
    using Word __attribute__((may_alias)) = std::uint32_t;
    Word* const words =
        reinterpret_cast<Word*>(message) + NOfMGroups::before(item.part, own.n * bits) / 32;
    team.tasks(static_cast<int>(own.place_bytes() / 4), [&](int w) QCOMM_LAMBDA {
      std::uint64_t word = 0;  // It begins 8 bits early, for a place that straddles two words.
      for (int k = 32 * w / bits; k < all && k * bits < 32 * (w + 1); ++k)
        word |= std::uint64_t{found[k]} << (k * bits - 32 * w + 8);
      words[w] = static_cast<std::uint32_t>(word >> 8);
    });
  }

 private:
  /// Of equal magnitudes the first wins. A short group is filled up with zeros.
  QCOMM_INLINE void keep(const T* group, int length, T* to, std::uint8_t* found) const {
    using Bits = typename Float<T>::Bits;
    Bits above = Float<T>::infinity | Float<T>::fraction_mask;
    for (int k = 0, last = -1; k < groups.n; ++k) {
      Bits best = -1;
      int place = k;
      for (int i = 0; i < length; ++i) {
        const Bits own = Float<T>::magnitude(group[i]);
        const bool is_better = (own - Bits{i > last} < above) & (own > best);
        best = is_better ? own : best;
        place = is_better ? i : place;
      }
      to[k] = best < 0 ? T{0} : group[place];
      found[k] = static_cast<std::uint8_t>(place);
      above = best;
      last = place;
    }
  }
};

template <class T>
struct SpreadOfGroups {
  static constexpr const char* label = "qcomm::spread";
  static constexpr bool is_scalar = true;

  NOfMGroups groups;
  const std::byte* message;
  const T* kept;
  T* values;

  [[nodiscard]] std::size_t parts() const { return groups.parts(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const NOfMGroups own = groups.part(item.part);
    const int bits = own.place_bits;
    const std::byte* const places = message + NOfMGroups::before(item.part, own.n * bits) / 8;
    const T* const from = kept + NOfMGroups::before(item.part, own.n);
    T* const to = values + NOfMGroups::before(item.part, own.m);
    team.each(static_cast<int>(own.count), [&](int i) QCOMM_LAMBDA { to[i] = 0; });
    team.tasks(static_cast<int>(own.size()), [&](int g) QCOMM_LAMBDA {
      const int first = g * own.m;
      const int length = lesser(static_cast<int>(own.count) - first, own.m);
      // If even the least that was kept is not finite, a dropped value may not have been either.
      if (!Float<T>::is_finite(from[(g + 1) * own.n - 1])) {
        for (int i = 0; i < length; ++i) to[first + i] = Float<T>::nan();
      }
      for (int k = g * own.n; k < (g + 1) * own.n; ++k) {
        const int at = k * bits;
        const int two =
            static_cast<int>(places[at / 8]) | static_cast<int>(places[(at + bits - 1) / 8]) << 8;
        const int place = two >> at % 8 & ((1 << bits) - 1);
        if (place < length) to[first + place] = from[k];
      }
    });
  }
};

/// `Inner` is a codec of fixed rate.
template <class T, class Inner>
class NOfMCodec {
 public:
  static constexpr bool fixed_rate = true;

  NOfMCodec(int n, int m, const Inner& inner) : n_{n}, m_{m}, inner_{inner} {}

  [[nodiscard]] std::size_t unit() const { return inner_.unit() * static_cast<std::size_t>(m_); }

  [[nodiscard]] std::size_t block_length() const {
    if constexpr (requires { inner_.elementwise(); }) {
      if (inner_.elementwise()) return static_cast<std::size_t>(m_);
    }
    return unit();
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    return groups_of(count).place_bytes() + inner_.max_bytes(groups_of(count).kept());
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    ByteCounter counter;
    static_cast<void>(take(counter, space, {}, count));
    return counter.bytes;
  }

  template <class Space>
  std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                     std::span<std::byte> bytes) const {
    check_message(*this, 0, values.size(), bytes.size());
    Launcher<Space> launcher{space, piece.scratch};
    const Work work = take(launcher, space, piece, values.size());
    launcher.run(
        KeepOfGroups<T>{work.groups, values.data(), work.kept.data(), work.places, bytes.data()});
    static_cast<void>(
        inner_.encode(space, work.piece, std::span<const T>{work.kept}, of_values(work, bytes)));
    launcher.finish_if_it_allocated();
    return max_bytes(values.size());
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    check_message(*this, 0, values.size(), bytes.size());
    Launcher<Space> launcher{space, piece.scratch};
    const Work work = take(launcher, space, piece, values.size());
    inner_.decode(space, work.piece, of_values(work, bytes), work.kept);
    launcher.run(SpreadOfGroups<T>{work.groups, bytes.data(), work.kept.data(), values.data()});
    launcher.finish_if_it_allocated();
  }

 private:
  struct Work {
    NOfMGroups groups;
    std::span<T> kept;
    std::uint8_t* places;
    Piece piece;  ///< Of the kept values.
  };

  [[nodiscard]] NOfMGroups groups_of(std::size_t count) const {
    return {count, n_, m_, static_cast<int>(std::bit_width(static_cast<unsigned>(m_ - 1)))};
  }

  template <class Memory, class Space>
  Work take(Memory& memory, const Space& space, Piece piece, std::size_t count) const {
    const NOfMGroups groups = groups_of(count);
    const std::size_t scratch = scratch_bytes_of(inner_, space, groups.kept());
    piece.offset = groups_of(round_up(piece.offset, unit())).kept();
    piece.scratch = {memory.template take<std::byte>(scratch), scratch};
    return {groups,
            {memory.template take<T>(groups.kept()), groups.kept()},
            memory.template take<std::uint8_t>(groups.kept()),
            piece};
  }

  template <class Byte>
  [[nodiscard]] std::span<Byte> of_values(const Work& work, std::span<Byte> bytes) const {
    return bytes.subspan(work.groups.place_bytes(), inner_.max_bytes(work.kept.size()));
  }

  int n_;
  int m_;
  Inner inner_;
};

/// `NOfM` with its values in `quantizer`.
template <class Q>
struct NOfMValues {
  int n;
  int m;
  Q quantizer;

  [[nodiscard]] std::string describe() const { return quantizer.describe(); }

  template <class T>
  [[nodiscard]] auto codec(Call call) const {
    call.shape = {};
    const auto inner = quantizer.template codec<T>(call);
    return NOfMCodec<T, std::remove_const_t<decltype(inner)>>{n, m, inner};
  }
};

}  // namespace qcomm::detail
