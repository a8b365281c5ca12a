#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/kernels/sparse/entries.hpp>
#include <span>
#include <utility>

// Only what is not zero. Each batch of up to 16 runs of values has a header for each run, then the
// runs' words, `overrun` zeros, and on 16-byte boundaries the runs' coded values, if there are any.

namespace qcomm::detail {

inline constexpr std::size_t sparse_run = 32768;

/// `Values` says what an entry is:
///   items(values, piece)           for `ListEntries`
///   in_words                       whether items follow the gaps as words, or else are coded by
///   max_bytes, encode, decode      a fixed-rate codec
///   entries(items, piece)          for `SpreadEntries`
template <class T, class Values>
class SparseCodec {
  using HostMemory = std::array<std::byte, 12288>;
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
    const std::size_t runs = std::min(divide_up(count, sparse_run), runs_in_batch);
    const std::size_t n = std::min(count, sparse_run);
    const std::size_t words = words_for(n);
    const std::size_t tiles = runs * divide_up(words, words_in_tile);
    return values_scratch(space) + sizeof(HostMemory) + tiles * 1024 +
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
    each_batch(space, piece, values.size(), [&](auto& bench, std::span<Run> runs) {
      size += encode_batch(bench, runs, values.data(), bytes.data() + size);
    });
    return size;
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    ByteReader reader{bytes.data(), bytes.size()};
    each_batch(space, piece, values.size(), [&](auto& bench, std::span<Run> runs) {
      if (!decode_batch(bench, runs, reader, values.data())) throw damage();
    });
    if (reader.left() != 0) throw damage();
  }

 private:
  static constexpr std::size_t runs_in_batch = 16;
  static constexpr std::size_t alignment = 16;

  struct Header {
    std::uint32_t kept = 0;
    std::uint32_t bytes = 0;
  };

  struct Run {
    std::size_t first = 0;
    std::size_t count = 0;
    Piece piece{};
    Item* items = nullptr;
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
  void each_batch(const Space& space, const Piece& piece, std::size_t count,
                  const Work& work) const {
    HostMemory on_host;
    for (std::size_t first = 0; first < count;) {
      Workbench<Space> bench{space, piece.scratch, on_host};
      const std::span<std::byte> scratch{bench.template take<std::byte>(values_scratch(space)),
                                         values_scratch(space)};
      const auto runs =
          bench.template list<Run>(std::min(divide_up(count - first, sparse_run), runs_in_batch));
      for (Run& run : runs) {
        run = {first,
               std::min(count - first, sparse_run),
               {piece.offset + first, piece.sender, piece.contributors, scratch}};
        first += run.count;
      }
      work(bench, runs);
      Backend<Space>::fence(space);
    }
  }

  template <class Space>
  std::size_t encode_batch(Workbench<Space>& bench, std::span<Run> runs, const T* values,
                           std::byte* out) const {
    const auto counts = bench.template shared<std::uint32_t>(runs.size());
    const auto streams = bench.template list<WordStream>(runs.size());
    bench.run(runs.size(), [&](std::size_t r) {
      Run& run = runs[r];
      const std::size_t groups = divide_up<std::size_t>(run.count, ListEntries<Items>::group);
      streams[r] = take_words(bench, words_for(run.count));
      run.items = bench.template take<Item>(run.count);
      return ListEntries<Items>{values_.items(values + run.first, run.piece),
                                static_cast<int>(run.count),
                                bench.template take<std::uint32_t>(groups),
                                bench.template take<std::uint32_t>(groups),
                                streams[r].words,
                                reinterpret_cast<std::byte*>(run.items),
                                counts.device + r};
    });
    const std::span<const std::uint32_t> kept = bench.fetch(counts);
    for (std::size_t r = 0; r < runs.size(); ++r) {
      streams[r].count = words_for(kept[r]);
      if constexpr (Values::in_words) {
        Backend<Space>::clear(bench.space(), streams[r].words + kept[r],
                              4 * (items_at(kept[r]) - kept[r]));
        bench.copy(streams[r].words + items_at(kept[r]), runs[r].items, kept[r]);
      }
    }
    const auto headers = bench.template list<Header>(runs.size());
    std::size_t size = headers.size_bytes();
    pack_words(bench, streams, Values::in_words,
               [&](std::size_t total) { return out + std::exchange(size, size + total); });
    for (std::size_t r = 0; r < runs.size(); ++r) {
      headers[r] = {kept[r], static_cast<std::uint32_t>(streams[r].bytes)};
    }
    Backend<Space>::copy(bench.space(), out, headers.data(), headers.size_bytes());
    std::size_t end = round_up(size + overrun, alignment);
    for (const std::uint32_t n : kept) end += value_bytes(n);
    Backend<Space>::clear(bench.space(), out + size, end - size);
    if constexpr (!Values::in_words) {
      std::byte* next = out + round_up(size + overrun, alignment);
      for (std::size_t r = 0; r < runs.size(); next += value_bytes(kept[r++])) {
        if (kept[r] == 0) continue;
        static_cast<void>(
            values_.codec.encode(bench.space(), runs[r].piece,
                                 std::span{reinterpret_cast<const T*>(runs[r].items), kept[r]},
                                 std::span{next, values_.codec.max_bytes(kept[r])}));
      }
    }
    return end;
  }

  template <class Space>
  bool decode_batch(Workbench<Space>& bench, std::span<Run> runs, ByteReader& reader,
                    T* values) const {
    const auto headers = bench.template list<Header>(runs.size());
    const std::byte* const first = reader.take(headers.size_bytes());
    if (reader.failed()) return false;
    Backend<Space>::copy(bench.space(), headers.data(), first, headers.size_bytes());
    Backend<Space>::fence(bench.space());
    const auto streams = bench.template list<WordStream>(runs.size());
    std::size_t size = headers.size_bytes();
    std::size_t coded_bytes = 0;
    for (std::size_t r = 0; r < runs.size(); ++r) {
      if (headers[r].kept > runs[r].count) return false;
      streams[r] = take_words(bench, words_for(headers[r].kept));
      size += streams[r].bytes = headers[r].bytes;
      coded_bytes += value_bytes(headers[r].kept);
    }
    const std::byte* const words =
        reader.take(round_up(size + overrun, alignment) - headers.size_bytes());
    const std::byte* coded = reader.take(coded_bytes);
    if (reader.failed() || !unpack_words(bench, streams, words)) return false;

    const auto damaged = bench.template shared<std::uint64_t>(1);
    bench.run(runs.size(), [&](std::size_t r) {
      const std::size_t kept = headers[r].kept;
      const auto entries = entries_of(bench, runs[r], kept, streams[r], coded);
      coded += value_bytes(kept);
      return SpreadEntries<T, std::remove_const_t<decltype(entries)>>{
          entries,
          streams[r].words,
          static_cast<int>(kept),
          values + runs[r].first,
          static_cast<int>(runs[r].count),
          damaged.device};
    });
    return bench.fetch(damaged)[0] == 0;
  }

  template <class Space>
  auto entries_of([[maybe_unused]] Workbench<Space>& bench, const Run& run, std::size_t kept,
                  [[maybe_unused]] const WordStream& stream,
                  [[maybe_unused]] const std::byte* coded) const {
    if constexpr (Values::in_words) {
      return values_.entries(stream.words + items_at(kept), run.piece);
    } else {
      const std::span<T> decoded{bench.template take<T>(kept), kept};
      if (kept != 0) {
        values_.codec.decode(bench.space(), run.piece,
                             std::span{coded, values_.codec.max_bytes(kept)}, decoded);
      }
      return values_.entries(decoded.data(), run.piece);
    }
  }

  Values values_;
};

}  // namespace qcomm::detail
