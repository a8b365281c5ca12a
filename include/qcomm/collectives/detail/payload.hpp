#pragma once

#include <cstddef>
#include <qcomm/collectives/detail/workspace.hpp>
#include <qcomm/core/compressor.hpp>
#include <qcomm/kernels/formats/cast.hpp>
#include <qcomm/kernels/tile_codec.hpp>
#include <qcomm/reducers/detail/chunks.hpp>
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
  CodecPayload(C codec, std::span<const T> input, std::span<T> output, const Call& call,
               const Plan& plan, Workspace<Space>& work, Stats& stats)
      : Payload{{input.size(), sizeof(T), codec.unit(), FixedRateCodec<C>}},
        codec_{std::move(codec)},
        input_{input},
        output_{output},
        call_{call},
        plan_{&plan},
        work_{&work},
        stats_{&stats} {
    if (traits().unit == 0) throw InvalidArgument("a codec's unit() is 0; use 1 or more");
  }

  /// Gets the memory that merges of up to `length` values need, before anything is in flight.
  void prepare(std::size_t length) {
    const std::size_t bytes = scratch_bytes_of(codec_, work_->space, length);
    scratch_ = {work_->codec.reserve(bytes), bytes};
    sources_ = work_->sources_of(*plan_);
    if constexpr (!MergingCodec<C, T, Space>) {
      std::size_t most = 0;
      for (const Route& route : plan_->routes) most = std::max(most, route.inputs());
      decoded_stride_ = round_up<std::size_t>(length * sizeof(T), 128);
      work_->decoded.reserve((most + 1) * decoded_stride_);
    }
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override {
    return codec_.max_bytes(count);
  }

  std::size_t merge(Range range, const Route& route, const Inbox& inbox,
                    std::span<std::byte> out) override {
    const Stopwatch stopwatch{stats_->codec_seconds};
    // Only a seal writes to the values.
    T* const values = plan_->owns(route) ? output_.data() + range.output
                                         : const_cast<T*>(input_.data()) + range.input;
    const Merge<T> step{.values = {values, range.count},
                        .offset = range.offset,
                        .sources = {sources_ + route.first_source, route.inputs()},
                        .messages = inbox.messages,
                        .stride = inbox.stride,
                        .out = out,
                        .contributors = route.contributors,
                        .seal = plan_->owns(route),
                        .scratch = scratch_};
    if (call_.operation == Operation::copy) return encode(step, step.values);
    if constexpr (MergingCodec<C, T, Space>) {
      return checked(codec_.merge(work_->space, step), out);
    } else {
      return decode_add_encode(step, route, inbox);
    }
  }

  void store(Range range, int owner, std::span<const std::byte> sealed) override {
    const Stopwatch stopwatch{stats_->codec_seconds};
    const int contributors = call_.operation == Operation::copy ? 1 : call_.ranks;
    codec_.decode(work_->space, Piece{range.offset, owner, contributors, scratch_}, sealed,
                  output_.subspan(range.output, range.count));
  }

 private:
  static std::size_t checked(std::size_t written, std::span<std::byte> out) {
    if (FixedRateCodec<C> ? written != out.size() : written > out.size()) {
      throw Error(text("a codec wrote ", written, " bytes where its max_bytes is ", out.size()));
    }
    return written;
  }

  /// The fused kernel adds the decoded messages, so sums and means follow the same rules.
  std::size_t decode_add_encode(const Merge<T>& step, const Route& route, const Inbox& inbox) {
    const Space& space = work_->space;
    const auto decoded = [&](std::size_t index) {
      return std::span{reinterpret_cast<T*>(work_->decoded.data() + index * decoded_stride_),
                       step.values.size()};
    };
    std::span<const T> result = step.values;
    if (route.source_count != 0) {
      for (std::size_t s = 0; s < route.source_count; ++s) {
        const std::span<const std::byte> message{inbox.messages + s * inbox.stride,
                                                 static_cast<std::size_t>(inbox.sizes[s])};
        const Source& source = plan_->sources[route.first_source + s];
        codec_.decode(space, Piece{step.offset, source.rank, source.contributors, scratch_},
                      message, decoded(s + 1));
      }
      Merge<T> plain = step;
      plain.offset = 0;
      plain.messages = work_->decoded.data() + decoded_stride_;
      plain.stride = decoded_stride_;
      plain.out = std::as_writable_bytes(decoded(0));
      plain.seal = false;
      TileCodec<CastFormat<T, Decoded<T>>>{{}, call_}.merge(space, plain);
      result = decoded(0);
    }
    return encode(step, result);
  }

  std::size_t encode(const Merge<T>& step, std::span<const T> result) {
    const Space& space = work_->space;
    const Piece piece{step.offset, call_.rank, step.contributors, scratch_};
    const std::size_t size = checked(codec_.encode(space, piece, result, step.out), step.out);
    if (step.seal) {
      codec_.decode(space, piece, std::span<const std::byte>{step.out.first(size)}, step.values);
    }
    return size;
  }

  C codec_;
  std::span<const T> input_;
  std::span<T> output_;
  Call call_;
  const Plan* plan_;
  Workspace<Space>* work_;
  Stats* stats_;
  const Source* sources_ = nullptr;
  std::span<std::byte> scratch_;
  std::size_t decoded_stride_ = 0;
};

}  // namespace qcomm::detail
