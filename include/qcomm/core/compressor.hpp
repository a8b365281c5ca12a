#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <Kokkos_Core.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/shape.hpp>
#include <span>
#include <string>
#include <type_traits>

namespace qcomm {

namespace detail {
struct FieldRequest;
}  // namespace detail

/// What a call does with the ranks' values. Under `copy` they are only moved or stored, as in a
/// broadcast or a stream, so they are encoded once and never added.
enum class Operation { sum, mean, copy };

/// What a compressor may know about a call. Only `rank` differs between ranks.
struct Call {
  Operation operation = Operation::sum;  ///< What the call does with the values.
  int rank = 0;                          ///< This rank.
  int ranks = 1;                         ///< The number of ranks.
  int depth = 0;             ///< The most additions that lie between an input and the result.
  std::uint64_t number = 0;  ///< The count of earlier calls. Derive random draws from it.
  /// The buffer's shape, if one was given. A message may hold only a part of the buffer, which has
  /// only the faster dimensions in common with it.
  Shape shape{};
  const detail::FieldRequest* field = nullptr;  ///< Opaque. Pass it on with the `Call`.
};

/// What a codec's kernels report about a message, so that the host need not wait for them.
struct MessageStatus {
  std::uint64_t size = 0;     ///< The message's size in bytes.
  std::uint64_t damaged = 0;  ///< A kernel sets it to 1 for a damaged message, and never clears it.
};

/// Which values a message holds, and who encoded it.
struct Piece {
  /// The index of the first value among all that the sender encodes in the call. It is a multiple
  /// of the codec's `granule()`, or else of its `unit()`.
  std::size_t offset = 0;
  int sender = 0;                   ///< The rank that encodes the message.
  int contributors = 1;             ///< How many ranks' inputs it holds.
  std::span<std::byte> scratch{};   ///< The working memory that `scratch_bytes` asked for.
  MessageStatus* status = nullptr;  ///< In device memory, or null: see `reports_status` in `Codec`.
};

/// One of the messages that a merge adds to this rank's own values.
struct Source {
  static constexpr int own = -1;  ///< The value of `into` that means this rank's own values.

  int rank = 0;          ///< The rank that encoded it.
  int contributors = 1;  ///< How many ranks' inputs it holds.
  /// The operand to add it to, when sources are taken in order: `own`, or the index of a later
  /// source. That keeps the additions within `Call::depth`.
  int into = own;
};

/// One step of a reduction: add some messages to this rank's values, and encode the result.
/// For a mean, each message holds the mean of its contributors, so that no partial sum overflows.
/// All memory belongs to the execution space.
template <class T>
struct Merge {
  std::span<T> values;     ///< This rank's input. A seal replaces it with the decoded `out`.
  std::size_t offset = 0;  ///< The index of the first value, as in `Piece`.
  std::span<const Source> sources;  ///< The messages to add, in the order of addition.
  std::byte* messages = nullptr;  ///< Source i's is at `messages + i * stride`. May be overwritten.
  std::size_t stride = 0;         ///< The distance between two messages, in bytes.
  std::span<std::byte> out;       ///< Receives the encoded result.
  int contributors = 1;           ///< The number of ranks in the result, with this one.
  bool seal = false;              ///< Whether this is the final result, and not a partial sum.
  std::span<std::byte> scratch{};   ///< The working memory that `scratch_bytes` asked for.
  MessageStatus* status = nullptr;  ///< As in `Piece`.
};

/// A compressor's encoder and decoder for one call and one element type. It turns values into bytes
/// and back, on an execution space and in that space's memory, and never communicates. Messages
/// begin on 16-byte boundaries.
/// - `unit()`: a number of values. Cutting a buffer into messages at multiples of it must not
///   change what the buffer decodes to.
/// - `max_bytes(count)`: the largest size of a message of `count` values.
/// - `encode(space, piece, values, bytes)`: writes a message, and returns its size. If that is
///   above `max_bytes`, the call throws `Error`.
/// - `decode(space, piece, bytes, values)`: writes the values that a message holds.
///
/// Optional members:
/// - `scratch_bytes(space, count)`: the working memory that it needs for up to `count` values. It
///   gets that memory aligned to 64 bytes.
/// - `bound()`: a `std::optional<double>`, the largest error that it guarantees for the call.
/// - `goes_straight_to_owner()`: true on all ranks if this call's messages cannot be added into
///   partial sums. The call then runs as `ScatterReduce`.
/// - `granule()`: a divisor of `unit()`. On more than eight ranks, shards may then begin at its
///   multiples, so that all ranks own one. Messages are still cut at whole units from there.
/// - `elementwise()`: true if a value's error does not depend on the other values, so that the
///   tensors of a list need not be kept apart.
/// - `block_length()`: for a fixed rate, a divisor of `unit()`. Padding the tensors of a list to
///   its multiples must keep them apart, and the list is then sent in one pass. Without it, that
///   takes a unit that divides 128.
/// - `lossless`: true if it decodes to just what it was given, so that there is no error to track.
/// - `concatenates`: true if it has a fixed rate, and a message is its units' messages end to end.
/// - `deterministic`: true if any rank can make another's messages from its values and its `Call`.
///   If the codec also has a fixed rate and `merge`, small calls then take a single exchange.
/// - `self_contained`: true if decoding needs no setting, no summary and no alignment.
/// - `reports_status`: true if a codec of variable rate can work on a GPU without waiting for its
///   kernels. It may then be given a `MessageStatus`. If so, `encode` and `merge` have a kernel
///   write the size there, and return `max_bytes`. `decode` may get more bytes than the message
///   has, and reports damage there instead of throwing. It leaves the size alone, or writes the
///   true one. A codec that derives from a built-in one and changes its messages must set this to
///   false.
template <class C, class T, class Space = Kokkos::DefaultHostExecutionSpace>
concept Codec = requires(const C& codec, const Space& space, Piece piece, std::span<T> values,
                         std::span<std::byte> bytes) {
  { codec.unit() } -> std::convertible_to<std::size_t>;
  { codec.max_bytes(values.size()) } -> std::convertible_to<std::size_t>;
  { codec.encode(space, piece, std::span<const T>{}, bytes) } -> std::convertible_to<std::size_t>;
  codec.decode(space, piece, std::span<const std::byte>{}, values);
};

/// A codec with `static constexpr bool fixed_rate = true`. It must always write exactly
/// `max_bytes`, so the sizes of its messages need not be sent.
template <class C>
concept FixedRateCodec = requires { requires C::fixed_rate; };

/// A codec whose `merge` does a whole `Merge`, by adding codes or in one fused kernel, and returns
/// the bytes written. Other codecs' messages are decoded, added in the element type and encoded
/// again.
template <class C, class T, class Space = Kokkos::DefaultHostExecutionSpace>
concept MergingCodec = requires(const C& codec, const Space& space, const Merge<T>& merge) {
  { codec.merge(space, merge) } -> std::convertible_to<std::size_t>;
};

/// A codec of fixed rate that may let a transport's own allreduce do the work. If `adds_as_words()`
/// is true, adding all ranks' messages as unsigned 32-bit words must give the encoded result.
template <class C>
concept SummableCodec = FixedRateCodec<C> && requires(const C& codec) {
  { codec.adds_as_words() } -> std::convertible_to<bool>;
};

/// The largest size of a compressor's `Summary`, and the size of the scratch memory that
/// `summarize` gets.
inline constexpr std::size_t max_summary_bytes = 32;

/// A compressor that needs a few numbers from all ranks, such as a norm, before it encodes.
/// `summarize` computes one rank's `Summary`, and must wait for its own kernels. The collective
/// combines the ranks' summaries with `merge`, in a fixed order, and passes the result to `codec`.
template <class C, class T = float>
concept SummarizingCompressor =
    std::is_trivially_copyable_v<typename C::Summary> &&
    sizeof(typename C::Summary) <= max_summary_bytes &&
    requires(const C& compressor, const Kokkos::DefaultHostExecutionSpace& space,
             std::span<const T> values, std::span<std::byte> scratch,
             const typename C::Summary& summary) {
      { compressor.summarize(space, values, scratch) } -> std::same_as<typename C::Summary>;
      { compressor.merge(summary, summary) } -> std::same_as<typename C::Summary>;
      { compressor.template codec<T>(Call{}, summary) } -> Codec<T>;
    };

/// A compressor with `static constexpr bool runs_on_device = true`. It touches values and messages
/// only in kernels on the execution space that it is given, so it can work on device memory.
template <class C>
concept DeviceCompressor = requires { requires C::runs_on_device; };

/// A compressor whose `codec<T>` makes a `Codec` for each call on values of type `T`.
template <class C, class T = float>
concept CodecCompressor = SummarizingCompressor<C, T> || requires(const C& compressor) {
  { compressor.template codec<T>(Call{}) } -> Codec<T>;
};

/// A compressor that transforms a call's whole buffer, and leaves the encoding to other
/// compressors. It has `static constexpr bool staged = true` and `template <class Stage> void
/// run(Stage& stage) const`. Every rank calls `run` once the ranks have checked that their calls
/// match, but a collective of one rank does not. It must let exceptions from the stage pass. In
/// place of `void`, `run` may return the `std::optional<double>` error bound that it still
/// guarantees.
///
/// A `Stage` has these members. All memory but `host_scratch` belongs to `stage.space()`.
/// - `Value`, `space()` and `call()`: the element type, the execution-space instance and the
///   `Call`.
/// - `shape()`: the shape that was given, or else that of the View.
/// - `inputs()`: spans of the parts that this rank sends. The compressor may change them.
/// - `outputs()`: spans of the parts that this rank receives. In `Allreduce` both are normally the
///   one whole buffer. A stream has only inputs while it is written, and only outputs while it is
///   read.
/// - `tensors()`: the inputs, cut where the tensors of a list end. Each has `values`, `errors` and
///   `shape`, of which the last two may be empty. Use it for whatever compares values with each
///   other, so that a small tensor is not judged by a large one.
/// - `run(compressor)`: turns the inputs into the outputs, and returns that compressor's bound.
///   Under `Deadline`, `SemiAsync` and `Gossip` it must be called exactly once.
/// - `run_between(block, before, compressor, after)`: calls the linear map `before(span)` on the
///   inputs, then `run`, then the inverse map `after(span)` on the outputs, and returns nothing.
///   The spans start at multiples of `block` within a part or a list's tensor, and end at one or
///   with it, so that the maps can overlap the transfers. Tracked errors are mapped too.
/// - `track_errors()`: starts to record errors, from zero. It throws `Error` if another compressor
///   of the stack has called it.
/// - `errors()`: for each input, what this rank's encodings have lost of it, those of partial sums
///   included. It is empty until `track_errors()`. A compressor that drops something must add it
///   here.
/// - `limit()`: the magnitude from which a result is unusable: 65,520 for a sum in IEEE half
///   precision, and otherwise infinity. After `run` it is 0 if a `Deadline` call is to be skipped,
///   or if this adaptor tracks the errors and any rank's own part of the result is unusable.
/// - `scratch<X>(count)`: a span of uninitialized memory that lasts for the call.
/// - `host_scratch<X>(count)`: the same in host memory, value-initialized. `X` must be trivially
///   copyable.
/// - `state(count)`: an array of `Value` that is kept for the slot's next call, and is zero at
///   first. Each use within a call returns another array. It throws `Error` unless the stack
///   `keeps_state()`. An array as long as all inputs counts as owed to later results, as a residual
///   is: `rescale` multiplies it, and `load_all` adds it over ranks.
/// - `allreduce(compressor, values)`: a further allreduce of `values`, with the call's operation
///   and a compressor that is not staged. It needs `static constexpr bool needs_allreduce = true`,
///   and throws `InvalidArgument` except in an `Allreduce` whose reducer waits for every rank.
///
/// The optional member `applies_per_message()` matters only under `SemiAsync`. If it is true, `run`
/// is called for each message, as for a stream, so the result that a shard's owner sends back
/// passes through it too. The compressor must then keep no state. If it is false or absent, `run`
/// is called around the whole round, and a rank that does not contribute has inputs of zero.
/// `Gossip` ignores it, and runs every compressor without state on each message. `Deadline` and the
/// other reducers ignore it, and call `run` on the whole buffer.
template <class C>
concept StagedCompressor = requires { requires C::staged; };

/// The settings of a compression method: a `CodecCompressor` or a `StagedCompressor`. A compressor
/// together with those that it wraps is called a stack.
///
/// `describe()` must name every setting. Ranks compare that text, and streams and saved state store
/// it. So neither it nor a `Summary` may ever change, and a setting that is added later is named
/// only when it is not the default.
///
/// Optional members, of which the last three count as false if they are absent:
/// - `validate(call)`: throws `InvalidArgument` for settings that cannot serve that `Call`. An
///   adaptor without it has its member `compressor` validated instead.
/// - `unbiased()`: true if the expected result of a reduction is the exact one.
/// - `has_markers()`: true if some finite values mark missing data. Adaptors and reducers that
///   would do arithmetic on such values then throw `InvalidArgument`.
/// - `keeps_state()`: true if calls depend on earlier ones. Make it `static constexpr` if you can.
///
/// Error feedback has `static constexpr bool feeds_back = true`, so that `ErrorFeedback` refuses to
/// wrap it. `Quantized` says what a sparsifier must have.
template <class C, class T = float>
concept Compressor = std::copy_constructible<C> && requires(const C& compressor) {
  { compressor.describe() } -> std::convertible_to<std::string>;
} && (StagedCompressor<C> || CodecCompressor<C, T>);

}  // namespace qcomm
