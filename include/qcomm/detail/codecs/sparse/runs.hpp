#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/sparse/entries.hpp>
#include <qcomm/detail/exec/strided.hpp>

// The kernels of `SparseCodec`, in which a team works on a run. Each batch of up to 16 runs has a
// header for each run, then the runs' words, `overrun` zeros, and on 16-byte boundaries the runs'
// coded values, if there are any.

namespace qcomm::detail {

inline constexpr std::size_t sparse_run = 32768;
inline constexpr std::size_t runs_in_batch = 16;
inline constexpr std::size_t sparse_alignment = 16;

struct RunHeader {
  std::uint32_t kept = 0;
  std::uint32_t bytes = 0;  ///< Of its words.
};

/// Where a run's parts lie, counted from the start of the message.
struct RunPlace {
  RunHeader header;
  std::size_t value_bytes = 0;  ///< With their padding.
  std::size_t header_at = 0;
  std::size_t words_at = 0;
  std::size_t values_at = 0;
};

/// Sets the offsets in the `n` places of a batch that begins at `start`, and returns where it ends.
template <class Team>
QCOMM_INLINE std::size_t place_batch(const Team& team, RunPlace* places, int n, std::size_t start) {
  const std::size_t words_at = start + static_cast<std::size_t>(n) * sizeof(RunHeader);
  const std::size_t words =
      team.sum(n, [&](int r) QCOMM_LAMBDA { return std::size_t{places[r].header.bytes}; });
  const std::size_t values_at = round_up(words_at + words + overrun, std::size_t{sparse_alignment});
  return values_at + team.sum(n, [&](int r) QCOMM_LAMBDA {
    RunPlace& own = places[r];
    std::size_t earlier_words = 0;
    std::size_t earlier_values = 0;
    for (int earlier = 0; earlier < r; ++earlier) {
      earlier_words += places[earlier].header.bytes;
      earlier_values += places[earlier].value_bytes;
    }
    own.header_at = start + static_cast<std::size_t>(r) * sizeof(RunHeader);
    own.words_at = words_at + earlier_words;
    own.values_at = values_at + earlier_values;
    return own.value_bytes;
  });
}

/// The runs on which one launch works, and their memory.
struct RunRound {
  std::size_t first = 0;  ///< These two count values.
  std::size_t count = 0;
  std::size_t length;  ///< Of a whole run.
  bool in_words;       ///< Whether items follow the gaps as words.
  RunPlace* places;
  Strided<std::uint32_t> words;
  Strided<std::byte> items;
  Strided<std::uint32_t> groups;  ///< Two arrays, for `ListEntries`.
  Strided<std::byte> rooms;
  Strided<std::uint32_t> tile_sizes;
  ResidualScratch* coders;
  MessageStatus* own_status;

  /// Takes the memory for rounds of up to `most` values.
  template <class Memory>
  RunRound(Memory& memory, std::size_t most, std::size_t run_length, bool has_word_items,
           std::size_t item_bytes, std::size_t teams)
      : length{run_length}, in_words{has_word_items} {
    const std::size_t runs = divide_up(most, length);
    const std::size_t n = lesser(most, length);
    const WordStream longest{nullptr, words_for(n)};
    places = memory.template take<RunPlace>(runs);
    words = {memory, runs, longest.count};
    items = {memory, runs, n * item_bytes};
    groups = {memory, runs, 2 * divide_up<std::size_t>(n, 32)};
    rooms = {memory, runs, packing_rooms(longest.count)};
    tile_sizes = {memory, runs, longest.tiles()};
    coders = memory.template take<ResidualScratch>(lesser(runs, teams));
    own_status = memory.template take<MessageStatus>(1);
  }

  [[nodiscard]] QCOMM_INLINE std::size_t runs() const { return divide_up(count, length); }
  [[nodiscard]] QCOMM_INLINE std::size_t start_of(std::size_t run) const {
    return first + run * length;
  }
  [[nodiscard]] QCOMM_INLINE std::size_t count_of(std::size_t run) const {
    return lesser(count - run * length, length);
  }

  /// How many runs the batch has that begins with this one.
  [[nodiscard]] QCOMM_INLINE int batch_from(std::size_t run) const {
    return static_cast<int>(lesser(runs() - run, std::size_t{runs_in_batch}));
  }

  static QCOMM_INLINE std::size_t items_at(std::size_t kept) {
    return round_up<std::size_t>(kept, group_size);
  }
  [[nodiscard]] QCOMM_INLINE std::size_t words_for(std::size_t kept) const {
    return in_words ? items_at(kept) + kept : kept;
  }

  [[nodiscard]] QCOMM_INLINE WordStream stream(std::size_t run) const {
    return {words[run], words_for(places[run].header.kept), places[run].header.bytes};
  }

  /// Items in words are many and small, so they are entropy-coded.
  [[nodiscard]] QCOMM_INLINE PackWords packer(std::size_t run) const {
    return {stream(run), coders, rooms[run], tile_sizes[run], in_words};
  }
};

/// Copies bytes, and pads them with zeros to the size `padded`.
template <class Team>
QCOMM_INLINE void copy_and_pad(const Team& team, void* to, const std::byte* from, std::size_t bytes,
                               std::size_t padded) {
  auto* const start = static_cast<std::byte*>(to);
  team.copy(start, from, static_cast<int>(bytes));
  std::byte* const zeros = start + bytes;
  team.each(static_cast<int>(padded - bytes), [&](int i) QCOMM_LAMBDA { zeros[i] = std::byte{0}; });
}

/// Lists each run's items, packs its words, and sets its header.
template <class Items>
struct PackRuns {
  static constexpr const char* label = "qcomm::compact";
  static constexpr bool is_scalar = true;

  RunRound round;
  Items items;

  [[nodiscard]] std::size_t parts() const { return round.runs(); }
  static std::size_t fast_bytes(std::size_t limit) { return PackWords::fast_bytes(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t r = item.part;
    RunHeader& header = round.places[r].header;
    const auto count = static_cast<int>(round.count_of(r));
    const ListEntries<Items> list{items.from(round.start_of(r)),
                                  count,
                                  round.groups[r],
                                  round.groups[r] + divide_up(count, 32),
                                  round.words[r],
                                  round.items[r],
                                  &header.kept};
    team.vectorized([=]() QCOMM_LAMBDA { list(team); });
    const std::size_t kept = header.kept;
    if (round.in_words) {
      copy_and_pad(team, list.gaps + kept, list.entries, 0, 4 * (round.items_at(kept) - kept));
      copy_and_pad(team, list.gaps + round.items_at(kept), list.entries, 4 * kept, 4 * kept);
    }
    const PackWords packer = round.packer(r);
    for (std::size_t tile = 0; tile < packer.stream.tiles(); ++tile)
      packer(team, {tile, item.team});
    const std::uint64_t bytes =
        packer.stream.index_bytes() + bytes_of_tiles(team, packer.sizes, packer.stream.tiles());
    alone(team, [&]() QCOMM_LAMBDA { header.bytes = static_cast<std::uint32_t>(bytes); });
  }
};

/// Places a round's runs after those of the round before, and leaves their end as the status's
/// size.
struct PlaceRuns {
  static constexpr const char* label = "qcomm::place";
  static constexpr bool is_scalar = true;

  RunRound round;
  std::size_t value_bytes;  ///< Of each value that is stored as it is.
  const std::byte* stored;  ///< The message to read the headers from, or null if they are set.
  std::size_t size;         ///< Of that message.
  MessageStatus* status;

  static std::size_t parts() { return 1; }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem /*item*/) const {
    std::size_t end = round.first == 0 ? 0 : status->size;
    for (std::size_t first = 0; first < round.runs(); first += runs_in_batch) {
      const int n = round.batch_from(first);
      if (end + static_cast<std::size_t>(n) * sizeof(RunHeader) > size)
        return raise_flag(team, &status->damaged);
      const int faults = team.sum(n, [&](int i) QCOMM_LAMBDA {
        const auto r = static_cast<std::size_t>(i);
        RunPlace& place = round.places[first + r];
        if (stored != nullptr)
          place.header = read_as<RunHeader>(stored + end + r * sizeof(RunHeader));
        place.value_bytes =
            round_up(place.header.kept * value_bytes, std::size_t{sparse_alignment});
        return int{place.header.kept > round.count_of(first + r)};
      });
      end = place_batch(team, round.places + first, n, end);
      if (faults != 0 || end > size) return raise_flag(team, &status->damaged);
    }
    alone(team, [&]() QCOMM_LAMBDA { status->size = end; });
  }
};

/// Writes each run at its place. Values that another codec will encode get only zeros.
struct JoinRuns {
  static constexpr const char* label = "qcomm::join";
  static constexpr bool is_scalar = true;

  RunRound round;
  std::size_t value_bytes;  ///< As in `PlaceRuns`.
  std::byte* message;

  [[nodiscard]] std::size_t parts() const { return round.runs(); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    const std::size_t r = item.part;
    const RunPlace place = round.places[r];
    alone(team, [&]() QCOMM_LAMBDA { write_as(message + place.header_at, place.header); });
    const JoinTiles join{round.packer(r), message + place.words_at};
    for (std::size_t tile = 0; tile < join.packed.stream.tiles(); ++tile)
      join(team, {tile, item.team});
    copy_and_pad(team, message + place.values_at, round.items[r], place.header.kept * value_bytes,
                 place.value_bytes);
    if (r + 1 != round.runs() && (r + 1) % runs_in_batch != 0) return;
    const std::size_t words_end = place.words_at + place.header.bytes;
    copy_and_pad(team, message + words_end, round.items[r], 0,
                 round.places[r - r % runs_in_batch].values_at - words_end);
  }
};

/// Unpacks each run's words, and writes its values.
template <class T, class Entries>
struct SpreadRuns {
  static constexpr const char* label = "qcomm::spread";
  static constexpr bool is_scalar = true;

  RunRound round;
  Entries entries;
  bool is_plain;  ///< Whether values are read from the message. Else they are in words, or decoded.
  const std::byte* message;
  T* values;
  std::uint64_t* damaged;

  [[nodiscard]] std::size_t parts() const { return round.runs(); }
  static std::size_t fast_bytes(std::size_t limit) { return UnpackWords::fast_bytes(limit); }

  template <class Team>
  QCOMM_INLINE void operator()(const Team& team, WorkItem item) const {
    if (is_raised(team, damaged)) return;
    const std::size_t r = item.part;
    const RunPlace place = round.places[r];
    const UnpackWords unpack{round.stream(r), message + place.words_at, round.coders, damaged};
    for (std::size_t tile = 0; tile < unpack.stream.tiles(); ++tile) {
      if (!unpack.try_tile(team, {tile, item.team})) return raise_flag(team, damaged);
    }
    const void* items = is_plain ? message + place.values_at : round.items[r];
    if (round.in_words) items = round.words[r] + round.items_at(place.header.kept);
    const SpreadEntries<T, Entries> spread{entries.in(items),
                                           round.words[r],
                                           static_cast<int>(place.header.kept),
                                           values + round.start_of(r),
                                           static_cast<int>(round.count_of(r)),
                                           damaged};
    team.vectorized([=]() QCOMM_LAMBDA { spread(team); });
  }
};

}  // namespace qcomm::detail
