#pragma once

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

/// `copy` is for values that only move, or are stored: they are encoded once and never added.
enum class Operation { sum, mean, copy };

/// What a compressor may know about a call. Only `rank` differs between ranks.
struct Call {
  Operation operation = Operation::sum;
  int rank = 0;
  int ranks = 1;
  int depth = 0;             ///< The most additions that lie between an input and the result.
  std::uint64_t number = 0;  ///< Counts a collective's calls. Key random draws with it.
  Shape shape{};  ///< If one was given. A piece may have only its faster dimensions in common.
};

/// Which values a message holds, and who encoded it.
struct Piece {
  std::size_t offset = 0;  ///< Of the first value among all that the sender encodes in a call; a
                           ///< multiple of `unit()`.
  int sender = 0;
  int contributors = 1;            ///< How many ranks' inputs it holds.
  std::span<std::byte> scratch{};  ///< What `scratch_bytes` asked for.
};

/// One of the messages that a merge adds to this rank's own values.
struct Source {
  static constexpr int own = -1;

  int rank = 0;          ///< Who encoded it.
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
  std::size_t offset = 0;  ///< As in `Piece`.
  std::span<const Source> sources;
  std::byte* messages = nullptr;  ///< Source i's is at `messages + i * stride`. May be overwritten.
  std::size_t stride = 0;
  std::span<std::byte> out;
  int contributors = 1;            ///< Ranks in the result, this one included.
  bool seal = false;               ///< Whether this is the final result.
  std::span<std::byte> scratch{};  ///< As in `Piece`.
};

/// A compressor bound to one call and one element type. It turns values into bytes and back, on an
/// execution space and in that space's memory, and never communicates. Messages begin on 16-byte
/// boundaries. Cutting a buffer at multiples of `unit()` must not change what it decodes to.
/// `encode` returns the bytes written: at most `max_bytes` of the count.
///
/// Optional members:
/// - `scratch_bytes(space, count)`: working memory that it needs for up to `count` values. It gets
///   that aligned to 64 bytes.
/// - `bound()`: a `std::optional<double>`, the largest error that it guarantees for the call.
/// - `goes_straight_to_owner()`: true on all ranks if this call's messages cannot be added on the
///   way. The call then runs as `ScatterReduce`.
/// - `lossless`: true if it decodes to just what it was given, so that there is no error to track.
/// - `concatenates`: true if it has a fixed rate, and a message is its units' messages end to end.
/// - `self_contained`: true if decoding needs no setting, no summary and no alignment.
template <class C, class T, class Space = Kokkos::DefaultHostExecutionSpace>
concept Codec = requires(const C& codec, const Space& space, Piece piece, std::span<T> values,
                         std::span<std::byte> bytes) {
  { codec.unit() } -> std::convertible_to<std::size_t>;
  { codec.max_bytes(values.size()) } -> std::convertible_to<std::size_t>;
  { codec.encode(space, piece, std::span<const T>{}, bytes) } -> std::convertible_to<std::size_t>;
  codec.decode(space, piece, std::span<const std::byte>{}, values);
};

/// Always writes exactly `max_bytes`, so that sizes need not be sent.
template <class C>
concept FixedRateCodec = requires { requires C::fixed_rate; };

/// Does a whole `Merge` itself, by adding codes or in one fused kernel, and returns the bytes
/// written. Other codecs' messages are decoded, added in the element type and encoded again.
template <class C, class T, class Space = Kokkos::DefaultHostExecutionSpace>
concept MergingCodec = requires(const C& codec, const Space& space, const Merge<T>& merge) {
  { codec.merge(space, merge) } -> std::convertible_to<std::size_t>;
};

/// If `adds_as_words()`, adding all ranks' encodings as unsigned 32-bit words gives the sealed
/// message, so that a transport's own allreduce can do the work.
template <class C>
concept SummableCodec = FixedRateCodec<C> && requires(const C& codec) {
  { codec.adds_as_words() } -> std::convertible_to<bool>;
};

/// The most that a compressor's `Summary` may hold, and the scratch that `summarize` gets.
inline constexpr std::size_t max_summary_bytes = 32;

/// Needs a few numbers from all ranks before it encodes. `summarize` returns with its result
/// complete; the collective merges the ranks' summaries in a fixed order.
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

/// Says that its codecs touch memory only in kernels on the space that they are given.
template <class C>
concept DeviceCompressor = requires { requires C::runs_on_device; };

/// Makes a `Codec` for each call.
template <class C, class T = float>
concept CodecCompressor = SummarizingCompressor<C, T> || requires(const C& compressor) {
  { compressor.template codec<T>(Call{}) } -> Codec<T>;
};

/// Works on a call's whole buffer, and leaves the bytes to other compressors. It has
/// `template <class Stage> void run(Stage& stage) const`, which every rank calls once the ranks
/// have agreed; it may return the `std::optional<double>` bound that it still guarantees. With one
/// rank a collective does not call it. All memory belongs to `stage.space()`. A `Stage` has
/// - `Value`, `space()`, `call()`, and `shape()`: the one that was given, or else the View's.
/// - `inputs()`: spans of the parts that this rank sends, which it may change.
/// - `outputs()`: spans of the parts that it gets. In `Allreduce` both are the one whole buffer.
/// - `run(compressor)`: turns the inputs into the outputs, and returns that compressor's bound.
/// - `run_between(block, before, compressor, after)`: the same inside a linear map and its inverse.
///   Both get spans that start at multiples of `block` within a part, and end at one or with the
///   part. That lets them overlap the transfers.
/// - `errors()`: for each input, what this rank's encodings have lost of it, those of partial sums
///   included. Empty until someone calls `track_errors()`. A step that loses something adds it.
/// - `limit()`: the magnitude from which a result is not finite in the caller's buffer.
/// - `scratch<X>(count)`: uninitialized memory that lasts for the call.
/// - `launcher()`: the same memory, with qcomm's own launches. Unlike the others, it may change.
/// - `state(count)`: the slot's next array of `Value`, at first zero. It needs `keeps_state()`.
/// - `allreduce(compressor, values)`: a further round, with the call's operation. It needs
///   `static constexpr bool needs_allreduce = true`.
template <class C>
concept StagedCompressor = requires { requires C::staged; };

/// An aggregate of settings. `describe()` names every setting: ranks compare it, and streams and
/// saved state store it. So neither it nor a `Summary` may ever change, and a new setting is named
/// only when it is not the default.
///
/// Optional members:
/// - `validate(Call)`: throws `InvalidArgument` for unusable settings.
/// - `unbiased()`: true if the expected result of a reduction is the exact one.
/// - `has_markers()`: true if some finite values are marks, which nothing may add to or rotate.
/// - `keeps_state()`: true if calls depend on earlier ones. Make it `static constexpr` if you can.
template <class C, class T = float>
concept Compressor = std::copy_constructible<C> && requires(const C& compressor) {
  { compressor.describe() } -> std::convertible_to<std::string>;
} && (StagedCompressor<C> || CodecCompressor<C, T>);

namespace detail {

template <class C, class Space>
std::size_t scratch_bytes_of(const C& codec, const Space& space, std::size_t count) {
  if constexpr (requires { codec.scratch_bytes(space, count); }) {
    return codec.scratch_bytes(space, count);
  } else {
    return 0;
  }
}

template <class C>
std::optional<double> bound_of(const C& codec) {
  if constexpr (requires { codec.bound(); }) {
    return codec.bound();
  } else {
    return std::nullopt;
  }
}

template <class C>
concept LosslessCodec = requires { requires C::lossless; };

template <class C>
concept NeedsAllreduce = requires { requires C::needs_allreduce; };

template <class C>
concept AlwaysKeepsState = requires {
  typename std::bool_constant<C::keeps_state()>;
  requires C::keeps_state();
};

/// For a `wrapper` that does arithmetic on the values before `compressor` sees them.
template <class C>
void refuse_markers([[maybe_unused]] const char* wrapper, [[maybe_unused]] const C& compressor) {
  if constexpr (requires { compressor.has_markers(); }) {
    if (!compressor.has_markers()) return;
    throw InvalidArgument(text(wrapper, " would take the fill value of ", compressor.describe(),
                               " for a number; mark missing data with NaN instead"));
  }
}

template <class C>
bool keeps_state(const C& compressor) {
  if constexpr (requires { compressor.keeps_state(); }) {
    return compressor.keeps_state();
  } else {
    return false;
  }
}

template <class C>
bool is_unbiased(const C& compressor) {
  if constexpr (requires { compressor.unbiased(); }) {
    return compressor.unbiased();
  } else {
    return false;
  }
}

/// Returns the bound that a staged compressor still guarantees.
template <class C, class Stage>
std::optional<double> run_staged(const C& compressor, Stage& stage) {
  if constexpr (std::is_void_v<decltype(compressor.run(stage))>) {
    compressor.run(stage);
    return std::nullopt;
  } else {
    return compressor.run(stage);
  }
}

template <class C>
void validate(const C& compressor, const Call& call) {
  if constexpr (requires { compressor.validate(call); }) compressor.validate(call);
}

}  // namespace detail
}  // namespace qcomm
