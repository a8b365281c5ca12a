#pragma once

#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/backend.hpp>
#include <qcomm/detail/exec/tiles/add_codes.hpp>
#include <qcomm/detail/exec/tiles/add_values.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <span>

namespace qcomm::detail {

/// Throws unless a message of a fixed-rate codec begins with a tile, and has room for its values.
template <class C>
void check_message(const C& codec, std::size_t offset, std::size_t count, std::size_t bytes) {
  if (offset % tile_size != 0) {
    throw InvalidArgument(text("offset ", offset, " is not a multiple of ", tile_size));
  }
  if (const std::size_t needed = codec.max_bytes(count); bytes < needed) {
    throw InvalidArgument(text(count, " values take ", needed, " bytes, not ", bytes));
  }
}

/// An encoding as a merge. It is no seal, so the values are only read.
template <class T>
Merge<T> merge_of_nothing(const Piece& piece, std::span<const T> values,
                          std::span<std::byte> bytes) {
  Merge<T> alone;
  alone.values = {const_cast<T*>(values.data()), values.size()};
  alone.offset = piece.offset;
  alone.out = bytes;
  alone.scratch = piece.scratch;
  return alone;
}

template <class T>
MergeJob<T> job_of(const Merge<T>& step, int rank, Operation operation) {
  return {.values = step.values.data(),
          .count = step.values.size(),
          .first_tile = step.offset / tile_size,
          .sources = step.sources.data(),
          .source_count = static_cast<int>(step.sources.size()),
          .messages = step.messages,
          .stride = step.stride,
          .out = step.out.data(),
          .rank = rank,
          .contributors = step.contributors,
          .seal = step.seal,
          .mean = operation == Operation::mean};
}

/// Makes a fixed-rate, merging `Codec` of a tile format and the kernel that adds in it.
template <class Format, template <class> class AddKernel = AddValuesKernel>
class TileCodec {
  using T = typename Format::Value;

 public:
  static constexpr bool fixed_rate = true;
  static constexpr bool concatenates = true;
  static constexpr bool deterministic = !requires { requires !Format::deterministic; };
  static constexpr bool lossless = LosslessCodec<Format>;

  TileCodec(const Format& format, const Call& call) : format_{format}, call_{call} {}

  [[nodiscard]] std::size_t unit() const { return tile_size; }

  [[nodiscard]] bool elementwise() const {
    return requires { requires Format::elementwise; };
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const {
    const auto tail = static_cast<int>(count % tile_size);
    return tile_offset(format_, count / tile_size) +
           (tail == 0 ? 0 : static_cast<std::size_t>(format_.bytes(tail)));
  }

  [[nodiscard]] bool adds_as_words() const
    requires requires(const Format& format) { format.adds_as_words(); }
  {
    return format_.adds_as_words();
  }

  template <class Space>
  std::size_t encode(const Space& space, Piece piece, std::span<const T> values,
                     std::span<std::byte> bytes) const {
    return run(space, merge_of_nothing(piece, values, bytes), piece.sender);
  }

  template <class Space>
  void decode(const Space& space, Piece piece, std::span<const std::byte> bytes,
              std::span<T> values) const {
    check_message(*this, piece.offset, values.size(), bytes.size());
    const DecodeKernel<Format> kernel{
        format_for(piece.contributors), bytes.data(), values.data(), values.size(),
        piece.offset / tile_size,       piece.sender};
    launch_tiles(space, kernel, tile_count(values.size()));
  }

  template <class Space>
  std::size_t merge(const Space& space, const Merge<T>& step) const {
    return run(space, step, call_.rank);
  }

 private:
  /// Codes that are added undecoded mean something only with the number of ranks in them.
  [[nodiscard]] Format format_for([[maybe_unused]] int contributors) const {
    if constexpr (requires { format_.summed_over(contributors); }) {
      return format_.summed_over(contributors);
    } else {
      return format_;
    }
  }

  template <class Space>
  std::size_t run(const Space& space, const Merge<T>& step, int rank) const {
    check_message(*this, step.offset, step.values.size(), step.out.size());
    const MergeJob<T> job = job_of(step, rank, call_.operation);
    launch_tiles(space, AddKernel<Format>{format_for(step.contributors), job},
                 tile_count(job.count));
    return max_bytes(job.count);
  }

  Format format_;
  Call call_;
};

}  // namespace qcomm::detail
