#pragma once

#include <cstddef>
#include <cstring>
#include <qcomm/detail/exec/arithmetic_probe.hpp>
#include <qcomm/detail/exec/reach.hpp>
#include <qcomm/detail/exec/scratch.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/streams/detail/envelope.hpp>
#include <qcomm/streams/detail/stream_stage.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace qcomm::detail {

/// A compressor's codec for a stream, from the bytes of its summary; without them, from an empty
/// one.
template <class T, class C>
auto stream_codec(const C& compressor, const Shape& shape, std::span<const std::byte> bytes = {}) {
  if constexpr (SummarizingCompressor<C, T>) {
    typename C::Summary summary{};
    if (!bytes.empty()) std::memcpy(static_cast<void*>(&summary), bytes.data(), sizeof summary);
    return compressor.template codec<T>(stream_call(shape), summary);
  } else {
    return compressor.template codec<T>(stream_call(shape));
  }
}

template <class C, class T>
concept SelfContained = !StagedCompressor<C> && requires {
  requires decltype(stream_codec<T>(std::declval<const C&>(), {}))::self_contained;
};

template <class C, class T>
constexpr std::size_t stored_summary_bytes() {
  if constexpr (SummarizingCompressor<C, T> && !SelfContained<C, T>) {
    return sizeof(typename C::Summary);
  } else {
    return 0;
  }
}

template <class T>
constexpr ElementType element_type = sizeof(T) == 4 ? ElementType::float32 : ElementType::float64;

template <class T>
Order order_of(const Buffer<T>& buffer, const Shape& shape = {}) {
  if (!buffer.arrangement.is_row_major()) return Order::other;
  return buffer.dimensions > 1 || shape.dimensions() > 1 ? Order::row_major : Order::unknown;
}

/// Whether two shapes have as many dimensions but other extents, once those of 1 are left out.
inline bool contradict(const Shape& a, const Shape& b) {
  const auto extents = [](const Shape& shape) {
    std::vector<std::size_t> kept;
    for (std::size_t d = 0; d < shape.dimensions(); ++d) {
      if (shape.extent(d) != 1) kept.push_back(shape.extent(d));
    }
    return kept;
  };
  return extents(a).size() == extents(b).size() && extents(a) != extents(b);
}

/// Throws unless the stream's values mean the same in the output.
template <class T>
void check_output(const Envelope& envelope, const Buffer<T>& output) {
  const StreamInfo& info = envelope.info;
  if (info.type != element_type<T> || info.count != output.values.size()) {
    throw InvalidArgument(text("the stream holds ", info.count,
                               info.type == ElementType::float32 ? " float" : " double",
                               " values, but the output has room for ", output.values.size(), " ",
                               type_name<T>(), " values"));
  }
  const Order order = order_of(output);
  const bool reordered =
      order != Order::unknown && envelope.order != Order::unknown && order != envelope.order;
  const bool reshaped = contradict(output.shape, info.shape);
  if (reordered || reshaped) {
    throw InvalidArgument(text("the stream holds ", describe(info.shape),
                               " values, slowest dimension first, and the output View has ",
                               reordered ? "another layout" : describe(output.shape),
                               "; use one like the View that was compressed, or one dimension"));
  }
}

/// One call of `compress` or `decompress`, with its memory.
template <class C, class T, class Space>
class StreamCoder {
  using B = Backend<Space>;

 public:
  StreamCoder(const C& compressor, const Space& space) : compressor_{&compressor}, space_{&space} {}

  /// Calls `room_for(size)` for the host memory that gets the stream.
  template <class In, class RoomFor>
  void compress(const Buffer<In>& input, Shape shape, const RoomFor& room_for) {
    begin(input, shape);
    if (contradict(shape, input.shape)) {
      throw InvalidArgument(text("the shape is ", describe(shape),
                                 ", but the View lies in memory as ", describe(input.shape),
                                 "; leave the shape out"));
    }
    if (shape.dimensions() == 0) {
      shape = input.shape.dimensions() != 0 ? input.shape : Shape{input.values.size()};
    }
    const Order order = order_of(input, shape);
    through_stages<T>(*compressor_, launcher_, stream_call(shape), input.values, {},
                      [&](const auto& last, std::span<const T> values) {
                        encode(last, values, shape, order, room_for);
                      });
  }

  void decompress(std::span<const std::byte> stream, const Buffer<T>& output) {
    begin(output, {});
    const Envelope envelope = open_envelope(stream);
    check_compressor(envelope.info.compressor);
    check_output(envelope, output);
    through_stages<T>(*compressor_, launcher_, stream_call(envelope.info.shape), {}, output.values,
                      [&](const auto& last, std::span<const T> /*input*/) {
                        decode(last, envelope, output.values);
                      });
    B::fence(*space_);
  }

 private:
  template <class Last, class RoomFor>
  void encode(const Last& last, std::span<const T> values, const Shape& shape, Order order,
              const RoomFor& room_for) {
    std::array<std::byte, max_summary_bytes> summary{};
    if constexpr (SummarizingCompressor<Last, T>) {
      const auto found = last.summarize(*space_, values, scratch(max_summary_bytes));
      std::memcpy(summary.data(), &found, sizeof found);
    }
    const auto codec = stream_codec<T>(last, shape, summary);
    const std::vector<std::byte> header = write_header(
        {.info = {stream_version, compressor_->describe(), element_type<T>, values.size(), shape,
                  StagedCompressor<C> ? std::nullopt : bound_of(codec)},
         .order = order,
         .summary = std::span{summary}.first(stored_summary_bytes<Last, T>())});

    std::size_t size = 0;
    if (!values.empty()) {
      const std::size_t room = codec.max_bytes(values.size());
      size = codec.encode(*space_, piece_for(codec, values.size()), values,
                          {message_.reserve(room), room});
      if (size > room)
        throw Error(text("a codec wrote ", size, " bytes where its max_bytes is ", room));
    }
    B::fence(*space_);
    const std::span<std::byte> stream = room_for(header.size() + size + checksum_bytes);
    std::copy(header.begin(), header.end(), stream.begin());
    B::copy(*space_, &stream[header.size()], message_.data(), size);
    B::fence(*space_);
    write_checksum(stream);
  }

  template <class Last>
  void decode(const Last& last, const Envelope& envelope, std::span<T> values) {
    const std::size_t count = envelope.info.count;
    std::span<const std::byte> message = envelope.message;
    if (envelope.summary.size() != stored_summary_bytes<Last, T>())
      throw DamagedStream("the stream's header is damaged");
    const auto codec = stream_codec<T>(last, envelope.info.shape, envelope.summary);
    const std::size_t most = count == 0 ? 0 : codec.max_bytes(count);
    if (FixedRateCodec<decltype(codec)> ? message.size() != most : message.size() > most) {
      throw DamagedStream(
          text("the stream is damaged: ", count, " values cannot take ", message.size(), " bytes"));
    }
    if (count == 0) return;
    if (B::is_device || !SelfContained<Last, T>) {  // The copy is aligned, as codecs may expect.
      B::copy(*space_, message_.reserve(message.size()), message.data(), message.size());
      message = {message_.data(), message.size()};
    }
    codec.decode(*space_, piece_for(codec, count), message, values);
    B::fence(*space_);
  }

  template <class V>
  void begin(const Buffer<V>& buffer, const Shape& shape) {
    validate(*compressor_, stream_call(shape));
    check_buffer(buffer, shape);
    B::check(*space_, buffer.values.data());
    B::fence(*space_);
    if constexpr (B::is_device) require_ieee_arithmetic(*space_, scratch(max_summary_bytes));
  }

  void check_compressor(std::string_view stored) const {
    const std::string given = compressor_->describe();
    const auto name = [](std::string_view description) {
      return description.substr(0, description.find('('));
    };
    if (SelfContained<C, T> ? name(stored) != name(given) : stored != given) {
      throw InvalidArgument(text("the stream was made by ", stored.substr(0, 200), ", and ", given,
                                 " cannot decode it"));
    }
  }

  std::span<std::byte> scratch(std::size_t bytes) { return {scratch_.reserve(bytes), bytes}; }

  template <class Codec>
  Piece piece_for(const Codec& codec, std::size_t count) {
    return {.scratch = scratch(scratch_bytes_of(codec, *space_, count))};
  }

  const StandardFloatEnvironment environment_;
  const C* compressor_;
  const Space* space_;
  Launcher<Space> launcher_{*space_};
  Scratch<typename B::Memory> scratch_{"qcomm::codec"};
  Scratch<typename B::Memory> message_{"qcomm::messages"};
};

/// Calls `work(coder, buffer)`, on the instance or else the buffer's default space.
template <class C, class X, class Instance, class Work>
void with_stream_coder(const C& compressor, X& values, const Instance& instance, const Work& work) {
  static_assert(InputBuffer<X>,
                "qcomm compresses a vector, span or Kokkos::View of float or double.");
  if constexpr (InputBuffer<X>) {
    if constexpr (can_work_on<C, Instance, X>()) {
      require_kokkos();
      using Space = SpaceFor<Instance, typename BufferTraits<X>::Space>;
      const Space space = [&] {
        if constexpr (std::is_same_v<Instance, Space>) {
          return instance;
        } else {
          return Space{};
        }
      }();
      StreamCoder<C, ValueOf<X>, Space> coder{compressor, space};
      work(coder, BufferTraits<X>::open(values));
    }
  }
}

}  // namespace qcomm::detail
