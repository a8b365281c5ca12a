#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/codecs/tiles/formats/cast.hpp>
#include <qcomm/detail/codecs/tiles/tile_codec.hpp>
#include <qcomm/detail/engine/round.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <span>
#include <utility>

namespace qcomm::detail {

/// Plain values on their way between a codec's decode and its encode, which may well lose bits.
template <class T>
struct Decoded : Identity<T> {
  static constexpr bool lossless = false;
};

template <class C, class T, class Space>
class CodecPayload final : public Payload {
 public:
  /// An owner's input must already be in its place in the output.
  CodecPayload(C codec, const Round<T>& round, Workspace<Space>& work, Stats& stats)
      : Payload{{round.input.size(), sizeof(T),
                 round.filter == nullptr ? codec.unit()
                                         : std::max<std::size_t>(codec.unit(), round.filter->block),
                 FixedRateCodec<C>}},
        codec_{std::move(codec)},
        round_{round},
        work_{&work},
        stats_{&stats} {
    if (codec_.unit() == 0) throw InvalidArgument("a codec's unit() is 0; use 1 or more");
  }

  /// Gets the memory that merges of up to `length` values need, before anything is in flight.
  void prepare(std::size_t length) {
    const std::size_t bytes = scratch_bytes_of(codec_, work_->space, length);
    scratch_ = {work_->codec.reserve(bytes), bytes};
    sources_ = work_->sources_of(*round_.plan);
    std::size_t arrays = tracks_errors() ? 1 : 0;
    if constexpr (!MergingCodec<C, T, Space>) {
      for (const Route& route : round_.plan->routes) arrays = std::max(arrays, route.inputs + 1);
    }
    decoded_stride_ = round_up<std::size_t>(length * sizeof(T), 128);
    work_->decoded.reserve(arrays * decoded_stride_);
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override {
    return codec_.max_bytes(count);
  }

  std::size_t merge(Range range, const Route& route, const Inbox& inbox,
                    std::span<std::byte> out) override {
    const Stopwatch stopwatch{stats_->codec_seconds};
    // Only a seal writes to the values.
    T* const values = round_.plan->owns(route) ? round_.output.data() + range.output
                                               : const_cast<T*>(round_.input.data()) + range.input;
    const Merge<T> step{.values = {values, range.count},
                        .offset = range.offset,
                        .sources = {sources_ + route.first_source, route.inputs},
                        .messages = inbox.messages,
                        .stride = inbox.stride,
                        .out = out,
                        .contributors = route.contributors,
                        .seal = round_.plan->owns(route),
                        .scratch = scratch_};
    if (round_.filter != nullptr) round_.filter->before(step.values);
    if (tracks_errors()) count_what_enters(range, step.values, route, inbox);
    const std::size_t size = combine(step, route, inbox);
    if (tracks_errors()) count_what_leaves(range, step, out.first(size));
    if (round_.filter != nullptr && step.seal) round_.filter->after(step.values);
    return size;
  }

  void store(Range range, int owner, std::span<const std::byte> sealed) override {
    const Stopwatch stopwatch{stats_->codec_seconds};
    const int contributors = round_.call.operation == Operation::copy ? 1 : round_.call.ranks;
    const std::span<T> values = round_.output.subspan(range.output, range.count);
    codec_.decode(work_->space, Piece{range.offset, owner, contributors, scratch_}, sealed, values);
    if (round_.filter != nullptr) round_.filter->after(values);
  }

 private:
  [[nodiscard]] bool tracks_errors() const { return !LosslessCodec<C> && round_.errors != nullptr; }

  [[nodiscard]] std::span<T> decoded(std::size_t index, std::size_t count) const {
    return {reinterpret_cast<T*>(work_->decoded.data() + index * decoded_stride_), count};
  }

  /// Returns how many ranks it holds.
  int decode_source(std::size_t offset, const Route& route, const Inbox& inbox, std::size_t s,
                    std::span<T> values) {
    const Source& source = round_.plan->sources[route.first_source + s];
    const std::span<const std::byte> message{inbox.messages + s * inbox.stride,
                                             static_cast<std::size_t>(inbox.sizes[s])};
    codec_.decode(work_->space, Piece{offset, source.rank, source.contributors, scratch_}, message,
                  values);
    return source.contributors;
  }

  // A step's error is what enters it less what leaves it. That holds for any way to merge.

  void add_error(Range range, std::span<const T> values, int contributors, T sign) {
    const int weight = round_.call.operation == Operation::mean ? contributors : 1;
    add_scaled(work_->space, round_.errors + range.input, values,
               sign * round_.error_weight * static_cast<T>(weight));
  }

  void count_what_enters(Range range, std::span<const T> own, const Route& route,
                         const Inbox& inbox) {
    add_error(range, own, 1, 1);
    const std::span<T> values = decoded(0, range.count);
    for (std::size_t s = 0; s < route.inputs; ++s) {
      add_error(range, values, decode_source(range.offset, route, inbox, s, values), 1);
    }
  }

  void count_what_leaves(Range range, const Merge<T>& step, std::span<const std::byte> message) {
    const std::span<T> values = step.seal ? step.values : decoded(0, range.count);
    if (!step.seal) {
      codec_.decode(work_->space,
                    Piece{range.offset, round_.call.rank, step.contributors, scratch_}, message,
                    values);
    }
    add_error(range, values, step.contributors, -1);
  }

  std::size_t combine(const Merge<T>& step, const Route& route, const Inbox& inbox) {
    if (round_.call.operation == Operation::copy) return encode(step, step.values);
    if constexpr (MergingCodec<C, T, Space>) {
      return checked(codec_.merge(work_->space, step), step.out);
    } else {
      return decode_add_encode(step, route, inbox);
    }
  }

  static std::size_t checked(std::size_t written, std::span<std::byte> out) {
    if (FixedRateCodec<C> ? written != out.size() : written > out.size()) {
      throw Error(text("a codec wrote ", written, " bytes where its max_bytes is ", out.size()));
    }
    return written;
  }

  /// The fused kernel adds the decoded messages, so sums and means follow the same rules.
  std::size_t decode_add_encode(const Merge<T>& step, const Route& route, const Inbox& inbox) {
    if (route.inputs == 0) return encode(step, step.values);
    const std::size_t count = step.values.size();
    for (std::size_t s = 0; s < route.inputs; ++s) {
      decode_source(step.offset, route, inbox, s, decoded(s + 1, count));
    }
    Merge<T> plain = step;
    plain.offset = 0;
    plain.messages = work_->decoded.data() + decoded_stride_;
    plain.stride = decoded_stride_;
    plain.out = std::as_writable_bytes(decoded(0, count));
    plain.seal = false;
    TileCodec<CastFormat<T, Decoded<T>>>{{}, round_.call}.merge(work_->space, plain);
    return encode(step, decoded(0, count));
  }

  std::size_t encode(const Merge<T>& step, std::span<const T> result) {
    const Space& space = work_->space;
    const Piece piece{step.offset, round_.call.rank, step.contributors, scratch_};
    const std::size_t size = checked(codec_.encode(space, piece, result, step.out), step.out);
    if (step.seal) {
      codec_.decode(space, piece, std::span<const std::byte>{step.out.first(size)}, step.values);
    }
    return size;
  }

  C codec_;
  Round<T> round_;
  Workspace<Space>* work_;
  Stats* stats_;
  const Source* sources_ = nullptr;
  std::span<std::byte> scratch_;
  std::size_t decoded_stride_ = 0;
};

}  // namespace qcomm::detail
