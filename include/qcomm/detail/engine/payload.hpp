#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <qcomm/detail/engine/compressor_view.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <span>

namespace qcomm::detail {

/// A linear map that is applied to each chunk just before it is encoded, and undone just after it
/// is decoded. `block` and the codec's unit divide one another.
template <class T>
struct Filter {
  std::size_t block;
  FunctionRef<void(std::span<T>)> before;
  FunctionRef<void(std::span<T>)> after;
};

/// One run of a plan with one codec. A call has one, unless its compressor is staged.
template <class T>
struct Round {
  Call call{};
  const Plan* plan = nullptr;
  std::span<const T> input{};
  std::span<T> output{};
  std::span<const Part> parts{};  ///< As in `Job`.
  Part own{};                     ///< As in `Job`.
  T* errors = nullptr;  ///< If not null, it is laid out like the input, and gets what is lost.
  T error_weight = 1;   ///< Each error is multiplied by this as it is added to `errors`.
  const Filter<T>* filter = nullptr;
  bool is_level = false;  ///< Its plan is one of `Levels`, which go straight to the owners.
};

/// Does the pipeline's encoding, adding and decoding with a codec, in a round's buffers.
template <class T, class Space>
class CodecPayload : public Payload {
 public:
  CodecPayload(const CodecView<T>& codec, const Round<T>& round, Workspace<Space>& work)
      : Payload{{round.input.size(), sizeof(T),
                 std::max(codec.unit, round.filter == nullptr ? 0 : round.filter->block),
                 codec.fixed_rate,
                 std::lcm(codec.granule, round.filter == nullptr ? 1 : round.filter->block),
                 Backend<Space>::is_device && codec.reports_status,
                 !Backend<Space>::is_device && codec.goes_straight_to_owner}},
        codec_{&codec},
        round_{&round},
        work_{&work} {
    if (codec.unit == 0) throw InvalidArgument("a codec's unit() is 0; use 1 or more");
    if (codec.granule == 0 || codec.unit % codec.granule != 0)
      throw InvalidArgument("a codec's granule() must divide its unit()");
  }

  /// Gets the memory that merges of up to `length` values need, before anything is in flight.
  void prepare(std::size_t length) {
    const std::size_t bytes = codec_->scratch_bytes(length);
    scratch_ = {work_->codec.reserve(bytes), bytes};
    sources_ = work_->sources_of(*round_->plan);
    std::size_t arrays = tracks_errors() ? 1 : 0;
    for (const Route& route : round_->plan->routes) {
      if (!codec_->merges) arrays = std::max(arrays, route.inputs + 1);
    }
    decoded_stride_ = round_up<std::size_t>(length * sizeof(T), 128);
    work_->decoded.reserve(arrays * decoded_stride_);
    if (!this->traits().defers_sizes) return;
    work_->fetched.reserve(status_bytes());
    statuses_ = reinterpret_cast<MessageStatus*>(work_->statuses.reserve(status_bytes()));
    Backend<Space>::clear(space(), statuses_, status_bytes());
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override {
    return codec_->max_bytes(count);
  }

  std::size_t merge(Range range, const Route& route, const Inbox& inbox,
                    std::span<std::byte> out) override {
    const Stopwatch stopwatch{work_->link->stats().codec_seconds};
    const bool seal = round_->plan->owns(route);
    const T* const input = round_->input.data() + range.input;
    // Only the owner writes to the values, so only the owner's have to be in the output.
    T* const values = seal ? round_->output.data() + range.output : const_cast<T*>(input);
    if (round_->parts.empty() && values != input) {
      Backend<Space>::copy(work_->space, values, input, range.count * sizeof(T));
    }
    return combine(range, route, inbox,
                   {.values = {values, range.count},
                    .offset = range.offset,
                    .sources = {sources_ + route.first_source, route.inputs},
                    .messages = inbox.messages,
                    .stride = inbox.stride,
                    .out = out,
                    .contributors = route.contributors,
                    .seal = seal,
                    .scratch = scratch_,
                    .status = status_of(route)});
  }

  void store(Range range, int owner, std::span<const std::byte> sealed) override {
    const Stopwatch stopwatch{work_->link->stats().codec_seconds};
    const int contributors = round_->call.operation == Operation::copy ? 1 : round_->call.ranks;
    const std::span<T> values = round_->output.subspan(range.output, range.count);
    codec_->decode({range.offset, owner, contributors, scratch_, status_of_received()}, sealed,
                   values);
    if (round_->filter != nullptr) round_->filter->after(values);
  }

  std::span<const MessageStatus> fetch_statuses() override {
    Backend<Space>::copy(space(), work_->fetched.data(), statuses_, status_bytes());
    work_->link->await_kernels();
    const std::span all{reinterpret_cast<const MessageStatus*>(work_->fetched.data()),
                        status_bytes() / sizeof(MessageStatus)};
    for (const MessageStatus& status : all) {
      if (status.damaged != 0) throw DamagedStream("a message from another rank is damaged");
    }
    return all;
  }

 protected:
  /// Adds the inbox to the step's values, encodes the result, and returns its size.
  virtual std::size_t combine(Range /*range*/, const Route& route, const Inbox& inbox,
                              const Merge<T>& step) {
    const bool adds = round_->call.operation != Operation::copy;
    if (adds && codec_->merges) return codec_->merge(step);
    const std::span<const T> sum =
        adds && route.inputs != 0 ? add_decoded(route, inbox, step) : step.values;
    const std::size_t size = codec_->encode(own_piece(step), sum, step.out);
    if (step.seal) codec_->decode(own_piece(step), step.out.first(size), step.values);
    return size;
  }

  [[nodiscard]] bool tracks_errors() const {
    return !codec_->lossless && round_->errors != nullptr;
  }

  [[nodiscard]] Piece own_piece(const Merge<T>& step) const {
    return {step.offset, round_->call.rank, step.contributors, scratch_, step.status};
  }

  /// One of the arrays that `prepare` has reserved.
  [[nodiscard]] std::span<T> decoded(std::size_t index, std::size_t count) const {
    return {reinterpret_cast<T*>(work_->decoded.data() + index * decoded_stride_), count};
  }

  /// Decodes the inbox's message `s`, and returns how many ranks' inputs it holds.
  int decode_source(std::size_t offset, const Route& route, const Inbox& inbox, std::size_t s,
                    std::span<T> values) {
    const Source& source = round_->plan->sources[route.first_source + s];
    codec_->decode({offset, source.rank, source.contributors, scratch_, status_of_received()},
                   {inbox.messages + s * inbox.stride, static_cast<std::size_t>(inbox.sizes[s])},
                   values);
    return source.contributors;
  }

  [[nodiscard]] const CodecView<T>& codec() const { return *codec_; }
  [[nodiscard]] const Round<T>& round() const { return *round_; }
  [[nodiscard]] const Space& space() const { return work_->space; }

 private:
  /// There is a status for each shard's merges, and a last one for all messages that are received.
  [[nodiscard]] std::size_t status_bytes() const {
    return (round_->plan->routes.size() + 1) * sizeof(MessageStatus);
  }

  [[nodiscard]] MessageStatus* status_of(const Route& route) const {
    return statuses_ == nullptr ? nullptr : statuses_ + (&route - round_->plan->routes.data());
  }

  [[nodiscard]] MessageStatus* status_of_received() const {
    return statuses_ == nullptr ? nullptr : statuses_ + round_->plan->routes.size();
  }

  std::span<T> add_decoded(const Route& route, const Inbox& inbox, Merge<T> step) {
    const std::size_t count = step.values.size();
    for (std::size_t s = 0; s < route.inputs; ++s) {
      decode_source(step.offset, route, inbox, s, decoded(s + 1, count));
    }
    step.offset = 0;
    step.messages = work_->decoded.data() + decoded_stride_;
    step.stride = decoded_stride_;
    step.out = std::as_writable_bytes(decoded(0, count));
    step.seal = false;
    static_cast<void>(codec_->merge(step));
    return decoded(0, count);
  }

  const CodecView<T>* codec_;
  const Round<T>* round_;
  Workspace<Space>* work_;
  const Source* sources_ = nullptr;
  MessageStatus* statuses_ = nullptr;
  std::span<std::byte> scratch_;
  std::size_t decoded_stride_ = 0;
};

}  // namespace qcomm::detail
