#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/exec/tiles/cast.hpp>
#include <qcomm/detail/exec/tiles/tile_codec.hpp>
#include <qcomm/detail/protocols/native_sum.hpp>
#include <qcomm/detail/util/compressor_traits.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/sent_values.hpp>
#include <span>
#include <string>

// Collectives and streams reach every compressor through these two views. A call through one covers
// a whole message, so it costs nothing, and all code but the kernels is compiled once for all
// stacks.
namespace qcomm::detail {

template <class T, class Space>
class Stage;

/// The bytes of a compressor's `Summary`. They are zero for a compressor that has none.
using SummaryBytes = std::array<std::byte, max_summary_bytes>;

template <class Summary>
Summary read_summary(const SummaryBytes& bytes) {
  Summary summary;
  std::memcpy(static_cast<void*>(&summary), bytes.data(), sizeof summary);
  return summary;
}

template <class Summary>
void write_summary(const Summary& summary, SummaryBytes& bytes) {
  std::memcpy(bytes.data(), &summary, sizeof summary);
}

/// The bytes of a value-initialized summary, which is what a codec gets if there is none.
template <class C, class T>
SummaryBytes empty_summary() {
  SummaryBytes bytes{};
  if constexpr (SummarizingCompressor<C, T>) write_summary(typename C::Summary{}, bytes);
  return bytes;
}

template <class T, class C>
auto make_codec(const C& compressor, const Call& call, const SummaryBytes& summary) {
  if constexpr (SummarizingCompressor<C, T>) {
    return compressor.template codec<T>(call, read_summary<typename C::Summary>(summary));
  } else {
    return compressor.template codec<T>(call);
  }
}

/// A `Codec` on one execution-space instance. The comments of `Codec` explain the members.
template <class T>
class CodecView {
 public:
  [[nodiscard]] virtual std::size_t max_bytes(std::size_t count) const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes(std::size_t count) const = 0;
  [[nodiscard]] virtual std::size_t encode(Piece piece, std::span<const T> values,
                                           std::span<std::byte> bytes) const = 0;
  virtual void decode(Piece piece, std::span<const std::byte> bytes, std::span<T> values) const = 0;

  /// Unless the codec `merges`, the messages hold decoded values, and `out` gets plain values too.
  [[nodiscard]] virtual std::size_t merge(const Merge<T>& step) const = 0;

  std::size_t unit = 1;
  std::size_t granule = 1;
  std::size_t block_length = 0;  ///< 0 if padding cannot keep tensors apart.
  std::optional<double> bound;
  bool fixed_rate = false;
  bool merges = false;
  bool adds_as_words = false;
  bool goes_straight_to_owner = false;
  bool lossless = false;
  bool elementwise = false;
  bool concatenates = false;
  bool reports_status = false;
  bool has_cubes = false;  ///< These two are as in `BoxCodec`.
  bool has_request = false;
  bool deterministic = false;  ///< Set only if it also has a fixed rate, and merges.

 protected:
  ~CodecView() = default;

  [[nodiscard]] std::size_t checked(std::size_t written, std::size_t room) const {
    if (fixed_rate ? written == room : written <= room) return written;
    throw Error(text("a codec wrote ", written, " bytes where its max_bytes is ", room));
  }
};

/// The format in which decoded values are added. It is not lossless, as they are encoded again.
template <class T>
struct Decoded : Identity<T> {
  static constexpr bool lossless = false;
};

template <class C, class T, class Space>
class TypedCodec final : public CodecView<T> {
 public:
  TypedCodec(C codec, const Space& space, const Call& call, const SentValues<T>& sent)
      : codec_{std::move(codec)}, space_{&space}, call_{&call} {
    if constexpr (requires { codec_.adapt_to(space, sent); }) codec_.adapt_to(space, sent);
    this->unit = this->granule = codec_.unit();
    if constexpr (requires { codec_.granule(); }) this->granule = codec_.granule();
    this->bound = bound_of(codec_);
    this->fixed_rate = FixedRateCodec<C>;
    this->merges = MergingCodec<C, T, Space>;
    this->lossless = this->elementwise = LosslessCodec<C>;
    if constexpr (requires { codec_.elementwise(); }) this->elementwise = codec_.elementwise();
    if constexpr (requires { codec_.block_length(); }) {
      this->block_length = codec_.block_length();
    } else if (this->unit != 0 && tile_size % this->unit == 0) {
      this->block_length = this->unit;
    }
    this->concatenates = requires { requires C::concatenates; };
    this->reports_status = !this->fixed_rate && requires { requires C::reports_status; };
    this->deterministic =
        this->fixed_rate && this->merges && requires { requires C::deterministic; };
    if constexpr (requires { typename C::Requested; }) {
      this->has_cubes = codec_.has_cubes();
      this->has_request = codec_.has_request();
    }
    if constexpr (SummableCodec<C>) this->adds_as_words = codec_.adds_as_words();
    if constexpr (requires { codec_.goes_straight_to_owner(); }) {
      this->goes_straight_to_owner = codec_.goes_straight_to_owner();
    }
  }

  [[nodiscard]] std::size_t max_bytes(std::size_t count) const override {
    return codec_.max_bytes(count);
  }

  [[nodiscard]] std::size_t scratch_bytes(std::size_t count) const override {
    return scratch_bytes_of(codec_, *space_, count);
  }

  [[nodiscard]] std::size_t encode(Piece piece, std::span<const T> values,
                                   std::span<std::byte> bytes) const override {
    return this->checked(codec_.encode(*space_, piece, values, bytes), bytes.size());
  }

  void decode(Piece piece, std::span<const std::byte> bytes, std::span<T> values) const override {
    codec_.decode(*space_, piece, bytes, values);
  }

  [[nodiscard]] std::size_t merge(const Merge<T>& step) const override {
    if constexpr (MergingCodec<C, T, Space>) {
      return this->checked(codec_.merge(*space_, step), step.out.size());
    } else {
      return TileCodec<CastFormat<T, Decoded<T>>>{{}, *call_}.merge(*space_, step);
    }
  }

 private:
  C codec_;
  const Space* space_;
  const Call* call_;
};

/// The functions of one type of compressor, whose first argument is the compressor. A staged one
/// has only `run`, and any other has all but that.
template <class T, class Space>
struct CompressorTable {
  using UseCodec = FunctionRef<void(const CodecView<T>&)>;

  std::optional<double> (*run)(const void*, Stage<T, Space>&) = nullptr;
  void (*with_codec)(const void*, const Space&, const Call&, const SummaryBytes&,
                     const SentValues<T>&, UseCodec) = nullptr;
  void (*summarize)(const void*, const Space&, std::span<const T>, std::span<std::byte> scratch,
                    SummaryBytes&) = nullptr;
  void (*merge_summaries)(const void*, SummaryBytes& into, const SummaryBytes& from) = nullptr;
  SummaryBytes (*empty_summary)() = nullptr;
  void (*sum_natively)(const Chunks&, Payload&,
                       Link&) = nullptr;  ///< If its codes may add as words.
  std::size_t summary_bytes = 0;
  bool self_contained = false;
  bool takes_requests = false;  ///< Its codec does what `Call::field` asks.
  bool needs_allreduce = false;
};

/// Not inline, so that `qcomm::compiled` can hold it, and with it the compressor's kernels.
template <class T, class Space, class C>
const CompressorTable<T, Space>& table_of() {
  static constexpr CompressorTable<T, Space> table = [] {
    CompressorTable<T, Space> made{.needs_allreduce = NeedsAllreduce<C>};
    if constexpr (StagedCompressor<C>) {
      made.run = [](const void* compressor, Stage<T, Space>& stage) {
        return run_staged(*static_cast<const C*>(compressor), stage);
      };
    } else {
      using Made = decltype(make_codec<T>(std::declval<const C&>(), {}, {}));
      made.empty_summary = &empty_summary<C, T>;
      if constexpr (SummableCodec<Made>) made.sum_natively = &sum_natively;
      made.self_contained = SelfContainedCodec<Made>;
      // A codec that derives from a built-in one may have other messages.
      made.takes_requests = requires { requires std::is_same_v<typename Made::Requested, Made>; };
      made.with_codec = [](const void* compressor, const Space& space, const Call& call,
                           const SummaryBytes& summary, const SentValues<T>& sent,
                           FunctionRef<void(const CodecView<T>&)> use) {
        use(TypedCodec<Made, T, Space>{
            make_codec<T>(*static_cast<const C*>(compressor), call, summary), space, call, sent});
      };
    }
    if constexpr (!StagedCompressor<C> && SummarizingCompressor<C, T>) {
      using Summary = typename C::Summary;
      made.summary_bytes = sizeof(Summary);
      made.summarize = [](const void* compressor, const Space& space, std::span<const T> values,
                          std::span<std::byte> scratch, SummaryBytes& out) {
        write_summary(static_cast<const C*>(compressor)->summarize(space, values, scratch), out);
      };
      made.merge_summaries = [](const void* compressor, SummaryBytes& into,
                                const SummaryBytes& from) {
        write_summary(static_cast<const C*>(compressor)
                          ->merge(read_summary<Summary>(into), read_summary<Summary>(from)),
                      into);
      };
    }
    return made;
  }();
  return table;
}

/// Refers to a compressor that outlives it, for values of `T` on `Space`.
template <class T, class Space>
struct CompressorView {
  const void* compressor = nullptr;
  const CompressorTable<T, Space>* table = nullptr;
  bool keeps_state = false;
  bool applies_per_message = false;

  [[nodiscard]] bool is_staged() const { return table->run != nullptr; }
  [[nodiscard]] bool summarizes() const { return table->summarize != nullptr; }

  [[nodiscard]] SummaryBytes summarize(const Space& space, std::span<const T> values,
                                       std::span<std::byte> scratch) const {
    SummaryBytes summary{};
    if (summarizes()) table->summarize(compressor, space, values, scratch, summary);
    return summary;
  }

  void merge_summaries(SummaryBytes& into, const SummaryBytes& from) const {
    if (summarizes()) table->merge_summaries(compressor, into, from);
  }

  /// Makes the codec on the stack, so that a call allocates nothing, and passes it to `use`.
  void with_codec(const Space& space, const Call& call, const SummaryBytes& summary,
                  FunctionRef<void(const CodecView<T>&)> use) const {
    with_codec(space, call, summary, {}, use);
  }

  /// The same, for a codec that will encode `sent`.
  void with_codec(const Space& space, const Call& call, const SummaryBytes& summary,
                  const SentValues<T>& sent, FunctionRef<void(const CodecView<T>&)> use) const {
    table->with_codec(compressor, space, call, summary, sent, use);
  }
};

/// `AnyCompressor` specializes it, to give the view of the compressor that it holds.
template <class C>
struct Viewer {
  template <class T, class Space>
  static CompressorView<T, Space> view(const C& compressor) {
    return {&compressor, &table_of<T, Space, C>(), keeps_state(compressor),
            applies_per_message(compressor)};
  }
};

template <class T, class Space, class C>
CompressorView<T, Space> view_of(const C& compressor) {
  return Viewer<C>::template view<T, Space>(compressor);
}

}  // namespace qcomm::detail
