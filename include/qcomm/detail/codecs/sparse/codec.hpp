#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/sparse/entries.hpp>
#include <qcomm/detail/exec/copy_job.hpp>
#include <span>
#include <utility>

// Only what is not zero. Each batch of up to 16 runs of values has a header for each run, then the
// runs' words, `overrun` zeros, and on 16-byte boundaries the runs' coded values, if there are any.
// The codec works in rounds, which launch each kernel once: a batch on a CPU, where it stays in
// cache, and eight on a GPU.

namespace qcomm::detail {

inline constexpr std::size_t sparse_run = 32768;

/// `Values` says what an entry is:
///   items(values, piece)           for `ListEntries`
///   in_words                       whether items follow the gaps as words, or else are coded by
///   codec                          a fixed-rate codec, which is `plain` if it only copies
///   entries(items, piece)          for `SpreadEntries`
template <class T, class Values>
class SparseCodec {
  using Items = decltype(std::declval<const Values&>().items(nullptr, Piece{}));
  using Item = typename Items::Item;

 public:
  static constexpr bool lossless = LosslessCodec<Values>;

  explicit SparseCodec(const Values& values) : values_{values} {}

  [[nodiscard]] std::size_t unit() const { return sparse_run; }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    const auto of_run = [&](std::size_t n) {
      const std::size_t words = Values::in_words ? 6 * n + n / 8 : 2 * n + n / 16;
      return n == 0 ? 0 : words + value_bytes(n) + 256;
    };
    return count / sparse_run * of_run(sparse_run) + of_run(count % sparse_run);
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    const std::size_t runs = std::min(divide_up(count, sparse_run), runs_in_round<Space>);
    const std::size_t n = std::min(count, sparse_run);
    const std::size_t words = words_for(n);
    const std::size_t tiles = runs * divide_up(words, words_in_tile);
    return values_scratch(space) + sizeof(HostMemory<Space>) + tiles * 1024 +
           runs * (4 * words + packing_room(words) + n * sizeof(Item) + n / 4 + 2048) +
           std::min(tiles, Backend<Space>::teams_at_once(space)) * sizeof(ResidualScratch);
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    if (bytes.size() < max_bytes(values.size())) {
      throw InvalidArgument(text(values.size(), " values may take ", max_bytes(values.size()),
                                 " bytes, not ", bytes.size()));
    }
    std::size_t size = 0;
    each_round(space, piece, values.size(), [&](auto& launcher, std::span<Run> runs) {
      size += encode_round(launcher, runs, values.data(), bytes.data() + size);
    });
    return size;
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    ByteReader reader{bytes.data(), bytes.size()};
    each_round(space, piece, values.size(), [&](auto& launcher, std::span<Run> runs) {
      if (!decode_round(launcher, runs, reader, values.data())) throw damage();
    });
    if (reader.left() != 0) throw damage();
  }

 private:
  static constexpr std::size_t runs_in_batch = 16;
  static constexpr std::size_t alignment = 16;

  template <class Space>
  static constexpr std::size_t runs_in_round = (Backend<Space>::is_device ? 8 : 1) * runs_in_batch;

  /// For the lists of a round's jobs.
  template <class Space>
  using HostMemory = std::array<std::byte, 4096 + 640 * runs_in_round<Space>>;

  struct Header {
    std::uint32_t kept = 0;
    std::uint32_t bytes = 0;
  };

  struct Run {
    std::size_t first = 0;
    std::size_t count = 0;
    Piece piece{};
    Item* items = nullptr;
    std::size_t words_at = 0;  ///< These two count from the start of the round's bytes.
    std::size_t values_at = 0;
  };

  static DamagedStream damage() { return DamagedStream{"the sparse values are damaged"}; }

  static std::size_t items_at(std::size_t kept) { return round_up<std::size_t>(kept, group_size); }
  static std::size_t words_for(std::size_t kept) {
    return Values::in_words ? items_at(kept) + kept : kept;
  }

  [[nodiscard]] std::size_t value_bytes([[maybe_unused]] std::size_t kept) const {
    if constexpr (Values::in_words) {
      return 0;
    } else {
      return kept == 0 ? 0 : round_up(values_.codec.max_bytes(kept), alignment);
    }
  }

  template <class Space>
  [[nodiscard]] std::size_t values_scratch([[maybe_unused]] const Space& space) const {
    if constexpr (Values::in_words) {
      return 0;
    } else {
      return scratch_bytes_of(values_.codec, space, sparse_run);
    }
  }

  template <class Space, class Work>
  void each_round(const Space& space, const Piece& piece, std::size_t count,
                  const Work& work) const {
    HostMemory<Space> on_host;
    for (std::size_t first = 0; first < count;) {
      Launcher<Space> launcher{space, piece.scratch, on_host};
      const std::span<std::byte> scratch{launcher.template take<std::byte>(values_scratch(space)),
                                         values_scratch(space)};
      const auto runs = launcher.template list<Run>(
          std::min(divide_up(count - first, sparse_run), runs_in_round<Space>));
      for (Run& run : runs) {
        run = {first,
               std::min(count - first, sparse_run),
               {piece.offset + first, piece.sender, piece.contributors, scratch}};
        first += run.count;
      }
      work(launcher, runs);
      Backend<Space>::fence(space);
    }
  }

  /// Places the batch that begins with run `first` at byte `start`, and returns where it ends.
  [[nodiscard]] std::size_t place_batch(std::span<Run> runs, std::span<const Header> headers,
                                        std::size_t first, std::size_t start) const {
    const std::size_t end = std::min(first + runs_in_batch, runs.size());
    std::size_t next = start + (end - first) * sizeof(Header);
    for (std::size_t r = first; r < end; ++r)
      runs[r].words_at = std::exchange(next, next + headers[r].bytes);
    next = round_up(next + overrun, alignment);
    for (std::size_t r = first; r < end; ++r) {
      runs[r].values_at = std::exchange(next, next + value_bytes(headers[r].kept));
    }
    return next;
  }

  /// Fills the runs' items, and the streams with their words. Returns how many each has kept.
  template <class Space>
  std::span<const std::uint32_t> list_entries(Launcher<Space>& launcher, std::span<Run> runs,
                                              std::span<WordStream> streams,
                                              const T* values) const {
    const auto counts = launcher.template shared<std::uint32_t>(runs.size());
    launcher.run(runs.size(), [&](std::size_t r) {
      Run& run = runs[r];
      const std::size_t groups = divide_up<std::size_t>(run.count, ListEntries<Items>::group);
      streams[r] = take_words(launcher, words_for(run.count));
      run.items = launcher.template take<Item>(run.count);
      return ListEntries<Items>{values_.items(values + run.first, run.piece),
                                static_cast<int>(run.count),
                                launcher.template take<std::uint32_t>(groups),
                                launcher.template take<std::uint32_t>(groups),
                                streams[r].words,
                                reinterpret_cast<std::byte*>(run.items),
                                counts.device + r};
    });
    const std::span<const std::uint32_t> kept = launcher.fetch(counts);
    for (std::size_t r = 0; r < runs.size(); ++r) streams[r].count = words_for(kept[r]);
    if constexpr (Values::in_words) {
      launcher.run(2 * runs.size(), [&](std::size_t job) {
        const std::size_t r = job / 2;
        const std::size_t n = kept[r];
        if (job % 2 == 0)
          return CopyAndPad{streams[r].words + n, nullptr, 0, 4 * (items_at(n) - n)};
        return CopyAndPad{streams[r].words + items_at(n), runs[r].items, 4 * n, 4 * n};
      });
    }
    return kept;
  }

  template <class Space>
  std::size_t encode_round(Launcher<Space>& launcher, std::span<Run> runs, const T* values,
                           std::byte* out) const {
    const auto streams = launcher.template list<WordStream>(runs.size());
    const std::span<const std::uint32_t> kept = list_entries(launcher, runs, streams, values);
    const std::span<const PackWords> packed = pack_tiles(launcher, streams, Values::in_words);
    const auto headers = launcher.template list<Header>(runs.size());
    for (std::size_t r = 0; r < runs.size(); ++r) {
      headers[r] = {kept[r], static_cast<std::uint32_t>(streams[r].bytes)};
    }
    std::size_t size = 0;
    for (std::size_t first = 0; first < runs.size(); first += runs_in_batch) {
      size = place_batch(runs, headers, first, size);
    }
    Backend<Space>::clear(launcher.space(), out, size);
    const Header* const shared = launcher.share(headers).device;
    launcher.run(divide_up(runs.size(), runs_in_batch), [&](std::size_t batch) {
      const std::size_t first = batch * runs_in_batch;
      const std::size_t bytes = std::min(runs.size() - first, runs_in_batch) * sizeof(Header);
      return CopyAndPad{out + runs[first].words_at - bytes, shared + first, bytes, bytes};
    });
    launcher.run(runs.size(),
                 [&](std::size_t r) { return JoinTiles{packed[r], out + runs[r].words_at}; });
    if constexpr (!Values::in_words) encode_values(launcher, runs, kept, out);
    return size;
  }

  template <class Space>
  void encode_values(Launcher<Space>& launcher, std::span<const Run> runs,
                     std::span<const std::uint32_t> kept, std::byte* out) const {
    if constexpr (Values::plain) {
      launcher.run(runs.size(), [&](std::size_t r) {
        const std::size_t bytes = kept[r] * sizeof(T);
        return CopyAndPad{out + runs[r].values_at, runs[r].items, bytes, bytes};
      });
    } else {
      for (std::size_t r = 0; r < runs.size(); ++r) {
        if (kept[r] == 0) continue;
        static_cast<void>(values_.codec.encode(
            launcher.space(), runs[r].piece,
            std::span{reinterpret_cast<const T*>(runs[r].items), kept[r]},
            std::span{out + runs[r].values_at, values_.codec.max_bytes(kept[r])}));
      }
    }
  }

  /// Takes the round's bytes from the reader, and places its runs. False for damage.
  template <class Space>
  bool read_headers(const Space& space, std::span<Run> runs, std::span<Header> headers,
                    ByteReader& reader) const {
    std::size_t size = 0;
    for (std::size_t first = 0; first < runs.size(); first += runs_in_batch) {
      const auto batch = headers.subspan(first, std::min(runs.size() - first, runs_in_batch));
      if (reader.left() < batch.size_bytes()) return false;
      Backend<Space>::copy(space, batch.data(), reader.next(), batch.size_bytes());
      Backend<Space>::fence(space);
      for (std::size_t r = first; r < first + batch.size(); ++r) {
        if (headers[r].kept > runs[r].count) return false;
      }
      const std::size_t end = place_batch(runs, headers, first, size);
      if (reader.take(end - size) == nullptr) return false;
      size = end;
    }
    return true;
  }

  template <class Space>
  bool decode_round(Launcher<Space>& launcher, std::span<Run> runs, ByteReader& reader,
                    T* values) const {
    const std::byte* const in = reader.next();
    const auto headers = launcher.template list<Header>(runs.size());
    if (!read_headers(launcher.space(), runs, headers, reader)) return false;
    const auto streams = launcher.template list<WordStream>(runs.size());
    for (std::size_t r = 0; r < runs.size(); ++r) {
      streams[r] = take_words(launcher, words_for(headers[r].kept));
      streams[r].bytes = headers[r].bytes;
    }
    if (!unpack_words_at(launcher, streams, [&](std::size_t r) { return in + runs[r].words_at; }))
      return false;

    const auto damaged = launcher.template shared<std::uint64_t>(1);
    launcher.run(runs.size(), [&](std::size_t r) {
      const std::size_t kept = headers[r].kept;
      const auto entries = entries_of(launcher, runs[r], kept, streams[r], in + runs[r].values_at);
      return SpreadEntries<T, std::remove_const_t<decltype(entries)>>{
          entries,
          streams[r].words,
          static_cast<int>(kept),
          values + runs[r].first,
          static_cast<int>(runs[r].count),
          damaged.device};
    });
    return launcher.fetch(damaged)[0] == 0;
  }

  template <class Space>
  auto entries_of([[maybe_unused]] Launcher<Space>& launcher, const Run& run,
                  [[maybe_unused]] std::size_t kept, [[maybe_unused]] const WordStream& stream,
                  [[maybe_unused]] const std::byte* coded) const {
    if constexpr (Values::in_words) {
      return values_.entries(stream.words + items_at(kept), run.piece);
    } else if constexpr (Values::plain) {
      return values_.entries(reinterpret_cast<const T*>(coded), run.piece);
    } else {
      const std::span<T> decoded{launcher.template take<T>(kept), kept};
      if (kept != 0) {
        values_.codec.decode(launcher.space(), run.piece,
                             std::span{coded, values_.codec.max_bytes(kept)}, decoded);
      }
      return values_.entries(decoded.data(), run.piece);
    }
  }

  Values values_;
};

}  // namespace qcomm::detail
