#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/sparse/runs.hpp>
#include <qcomm/detail/exec/totals.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// Sends only nonzero values. It works in rounds of whole batches, which launch each kernel once.
/// `Values` says what an entry is:
///   items(values, piece)           for `ListEntries`, once `from(first)` has chosen a run
///   in_words                       whether items follow the gaps as words, or else are coded by
///   codec                          a fixed-rate codec, which is `plain` if it only copies
///   entries(piece)                 for `SpreadEntries`, once `in(items)` has given them a run's
template <class T, class Values>
class SparseCodec {
  using Items = decltype(std::declval<const Values&>().items(nullptr, Piece{}));
  using Entries = decltype(std::declval<const Values&>().entries(Piece{}));

  static constexpr bool is_plain = requires { requires Values::plain; };

  /// Only the host can call another codec, so it must then know how many values each run has.
  static constexpr bool calls_codec = !Values::in_words && !is_plain;

 public:
  static constexpr bool lossless = LosslessCodec<Values>;
  static constexpr bool reports_status = !calls_codec;

  SparseCodec(const Values& values, int ranks) : values_{values} {
    if constexpr (!Values::in_words) granule_ = std::max(granule_, values_.codec.unit());
    run_ = std::max(unit_among(ranks, sparse_run), granule_);
  }

  [[nodiscard]] std::size_t unit() const { return run_; }
  [[nodiscard]] std::size_t granule() const { return granule_; }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    const auto of_run = [&](std::size_t n) {
      const std::size_t words = Values::in_words ? 6 * n + n / 8 : 2 * n + n / 16;
      return n == 0 ? 0 : words + value_bytes(n) + 256;
    };
    return count / run_ * of_run(run_) + of_run(count % run_);
  }

  template <class Space>
  [[nodiscard]] std::size_t scratch_bytes(const Space& space, std::size_t count) const {
    ByteCounter counter;
    counter.take<std::byte>(values_scratch(space));
    static_cast<void>(take_round(counter, space, count));
    return counter.bytes;
  }

  template <class Space>
  [[nodiscard]] std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const {
    const std::size_t most = max_bytes(values.size());
    if (bytes.size() < most) {
      throw InvalidArgument(
          text(values.size(), " values may take ", most, " bytes, not ", bytes.size()));
    }
    return each_round(space, piece, values.size(), most, [&](auto& work) {
      work.launcher.run(PackRuns<Items>{work.round, values_.items(values.data(), piece)});
      place(work, nullptr, most);
      work.launcher.run(JoinRuns{work.round, plain_bytes, bytes.data()});
      if constexpr (calls_codec) {
        each_coded_run(
            work, [&](const Piece& run, std::span<const T> kept, std::size_t at, std::size_t size) {
              static_cast<void>(values_.codec.encode(space, run, kept, bytes.subspan(at, size)));
            });
      }
    });
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    if (bytes.empty() != values.empty()) throw damage();
    const std::size_t end = each_round(space, piece, values.size(), bytes.size(), [&](auto& work) {
      place(work, bytes.data(), bytes.size());
      if constexpr (calls_codec) {
        each_coded_run(work,
                       [&](const Piece& run, std::span<T> kept, std::size_t at, std::size_t size) {
                         values_.codec.decode(space, run, bytes.subspan(at, size), kept);
                       });
      }
      work.launcher.run(SpreadRuns<T, Entries>{work.round, values_.entries(piece), is_plain,
                                               bytes.data(), values.data(), &work.status->damaged});
    });
    if (end != bytes.size()) throw damage();
  }

 private:
  static constexpr std::size_t plain_bytes = is_plain ? sizeof(T) : 0;
  static constexpr std::size_t most_runs = calls_codec ? 256 : 4096;  // In a round.

  /// What the steps of a round share.
  template <class Space>
  struct Work {
    Launcher<Space>& launcher;
    RunRound round;
    MessageStatus* status;
    Piece piece;                 ///< With the scratch of the values' codec.
    std::span<RunPlace> places;  ///< These two are the host's, if it calls that codec.
    std::size_t end = 0;
  };

  static DamagedStream damage() { return DamagedStream{"the sparse values are damaged"}; }

  [[nodiscard]] std::size_t value_bytes([[maybe_unused]] std::size_t kept) const {
    if constexpr (Values::in_words) {
      return 0;
    } else {
      return kept == 0 ? 0 : round_up(values_.codec.max_bytes(kept), sparse_alignment);
    }
  }

  template <class Space>
  [[nodiscard]] std::size_t values_scratch([[maybe_unused]] const Space& space) const {
    if constexpr (calls_codec) {
      return scratch_bytes_of(values_.codec, space, run_);
    } else {
      return 0;
    }
  }

  template <class Space>
  [[nodiscard]] std::size_t round_length() const {
    return run_ * std::clamp(Backend<Space>::values_in_round / run_, runs_in_batch, most_runs);
  }

  template <class Memory, class Space>
  RunRound take_round(Memory& memory, const Space& space, std::size_t count) const {
    return {memory,
            std::min(count, round_length<Space>()),
            run_,
            Values::in_words,
            sizeof(typename Items::Item),
            Backend<Space>::teams_at_once(space)};
  }

  /// Returns the message's size, or the `assumed` one if the piece has a status.
  template <class Space, class Step>
  std::size_t each_round(const Space& space, const Piece& piece, std::size_t count,
                         std::size_t assumed, const Step& step) const {
    if (count == 0) return 0;
    std::array<RunPlace, calls_codec ? most_runs : 0> places;
    Launcher<Space> launcher{space, piece.scratch};
    const std::span<std::byte> scratch{launcher.template take<std::byte>(values_scratch(space)),
                                       values_scratch(space)};
    Work<Space> work{launcher,
                     take_round(launcher, space, count),
                     nullptr,
                     {piece.offset, piece.sender, piece.contributors, scratch},
                     places};
    const MessageStatus result = report_status(
        space, piece.status, work.round.own_status, assumed, [&](MessageStatus* status) {
          work.status = status;
          for (RunRound& round = work.round; round.first < count; round.first += round.count) {
            round.count = std::min(count - round.first, round_length<Space>());
            step(work);
          }
        });
    launcher.finish_if_it_allocated();
    if (result.damaged != 0) throw damage();
    return calls_codec ? work.end : result.size;
  }

  /// The arguments are as in `PlaceRuns`.
  template <class Space>
  void place(Work<Space>& work, const std::byte* stored, std::size_t size) const {
    const RunRound& round = work.round;
    if constexpr (!calls_codec) {
      work.launcher.run(PlaceRuns{round, plain_bytes, stored, size, work.status});
    } else {
      const std::span<RunPlace> places = work.places.first(round.runs());
      work.launcher.copy(places.data(), round.places, stored == nullptr ? places.size() : 0);
      Backend<Space>::fence(work.launcher.space());
      for (std::size_t first = 0; first < places.size(); first += runs_in_batch) {
        const auto batch = places.subspan(first, static_cast<std::size_t>(round.batch_from(first)));
        if (stored != nullptr)
          read_headers(work.launcher.space(), batch, {stored + work.end, size - work.end});
        for (std::size_t r = first; r < first + batch.size(); ++r) {
          if (places[r].header.kept > round.count_of(r)) throw damage();
          places[r].value_bytes = value_bytes(places[r].header.kept);
        }
        work.end = place_batch(HostTeam{}, batch.data(), round.batch_from(first), work.end);
        if (work.end > size) throw damage();
      }
      work.launcher.copy(round.places, places.data(), places.size());
    }
  }

  template <class Space>
  static void read_headers(const Space& space, std::span<RunPlace> batch,
                           std::span<const std::byte> bytes) {
    std::array<RunHeader, runs_in_batch> headers;
    if (bytes.size() < batch.size() * sizeof(RunHeader)) throw damage();
    Backend<Space>::copy(space, headers.data(), bytes.data(), batch.size() * sizeof(RunHeader));
    Backend<Space>::fence(space);
    for (std::size_t r = 0; r < batch.size(); ++r) batch[r].header = headers[r];
  }

  /// Calls `code(piece, values, offset, size)` for the message of each run's values.
  template <class Space, class Code>
  void each_coded_run(const Work<Space>& work, const Code& code) const {
    for (std::size_t r = 0; r < work.round.runs(); ++r) {
      const std::size_t kept = work.places[r].header.kept;
      if (kept == 0) continue;
      Piece piece = work.piece;
      piece.offset += work.round.start_of(r);
      code(piece, std::span{reinterpret_cast<T*>(work.round.items[r]), kept},
           work.places[r].values_at, values_.codec.max_bytes(kept));
    }
  }

  Values values_;
  std::size_t granule_ = 256;
  std::size_t run_ = 0;
};

}  // namespace qcomm::detail
