#pragma once

#include <cstddef>
#include <cstring>
#include <qcomm/detail/engine/message_coder.hpp>
#include <qcomm/detail/exec/arithmetic_probe.hpp>
#include <qcomm/detail/exec/reach.hpp>
#include <qcomm/detail/exec/tiles/rearrange.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/streams/detail/device_envelope.hpp>
#include <qcomm/streams/detail/stream_box.hpp>
#include <qcomm/streams/detail/stream_shape.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace qcomm::detail {

inline Call stream_call(const Shape& shape, const FieldRequest* request = nullptr) {
  return {.operation = Operation::copy, .shape = folded(shape), .field = request};
}

/// One call of `compress` or `decompress`, with its memory.
template <class T, class Space>
class StreamCoder {
  using View = CompressorView<T, Space>;

 public:
  /// `description` is that of the whole stack. The caller's values are of this `type`.
  StreamCoder(const View& stack, std::string description, const Space& space, ElementType type)
      : stack_{stack}, description_{std::move(description)}, launcher_{space}, type_{type} {}

  /// `room_for(size)` gives the memory that gets the stream, which is the host's unless
  /// `on_device`. `regions` may be null.
  template <class V>
  void compress(const Buffer<V>& input, const Shape& shape, const RegionBounds* regions,
                bool on_device, FunctionRef<std::span<std::byte>(std::size_t)> room_for) {
    if constexpr (Narrow<std::remove_const_t<V>>) {
      const Buffer<T> wide = wide_like(input);
      as_bits_ = widen_values(launcher_, input.values.data(), wide.values);
      write(wide.as_const(), shape, regions, on_device, room_for);
    } else {
      write(input.as_reals().as_const(), shape, regions, on_device, room_for);
    }
  }

  /// If `box` is null, it restores the whole stream.
  template <class V>
  void decompress(std::span<const std::byte> stream, bool on_device, const StreamBox* box,
                  const Buffer<V>& output) {
    if constexpr (Narrow<V>) {
      const Buffer<T> wide = wide_like(output);
      read(stream, on_device, box, wide);
      narrow_values(launcher_, wide.values, as_bits_, output.values.data());
    } else {
      read(stream, on_device, box, output.as_reals());
    }
  }

  /// The most that a stream of `count` values can take.
  std::size_t max_bytes(std::size_t count);

 private:
  static std::size_t stored_summary_bytes(const View& last) {
    return last.table->self_contained ? 0 : last.table->summary_bytes;
  }

  void write(const Buffer<const T>& input, Shape shape, const RegionBounds* regions, bool on_device,
             FunctionRef<std::span<std::byte>(std::size_t)> room_for);
  void read(std::span<const std::byte> stream, bool on_device, const StreamBox* box,
            const Buffer<T>& given);
  void decode(const Envelope& envelope, const FieldWindow* window, std::span<T> values);
  void decode_box(const Envelope& envelope, const StreamBox& box, std::span<T> values);
  const double* share_bounds(const RegionBounds& regions, const FoldedRegions& folding);

  [[nodiscard]] std::size_t components() const { return is_complex(type_) ? 2 : 1; }
  [[nodiscard]] bool takes_requests() const {
    return !stack_.is_staged() && stack_.table->takes_requests;
  }

  [[nodiscard]] Call call_for(const Shape& shape, const FieldRequest& request) const {
    return stream_call(is_complex(type_) ? shape_of_reals(shape, true) : shape,
                       takes_requests() ? &request : nullptr);
  }

  /// A user's compressor may have made a built-in codec for another `Call` than it was given.
  void require_request(const CodecView<T>& codec, bool is_needed) const {
    if (is_needed && takes_requests() && !codec.has_request)
      throw InvalidArgument(
          text(description_, " must pass its Call on to its codec for such a stream"));
  }

  /// What holds for the values that the caller gets back.
  [[nodiscard]] std::optional<double> bound_of(const CodecView<T>& codec) const {
    if (as_bits_ && !takes_requests() && (stack_.is_staged() || !codec.lossless)) {
      throw InvalidArgument(
          text(description_, " cannot take integers beyond 2^53; ErrorBounded and Lossless can"));
    }
    if (stack_.is_staged() || !codec.bound) return std::nullopt;
    return *codec.bound * (is_narrow(type_) && !takes_requests() ? 2 : 1);
  }

  template <class V>
  Buffer<T> wide_like(const Buffer<V>& narrow) {
    check_contiguous(narrow);
    Backend<Space>::check(launcher_.space(),
                          narrow.values.empty() ? nullptr : narrow.values.data());
    return {take(narrow.count()), narrow.arrangement,  narrow.shape,
            narrow.dimensions,    narrow.extents_hash, 1,
            narrow.deep_shape};
  }

  std::span<T> take(std::size_t count) { return {launcher_.template take<T>(count), count}; }

  void begin(std::span<const T> values, bool has_device_stream) {
    const Space& space = launcher_.space();
    if (has_device_stream && !Backend<Space>::is_device)
      throw InvalidArgument("a stream in device memory needs its values there too");
    Backend<Space>::check(space, values.empty() ? nullptr : values.data());
    Backend<Space>::fence(space);
    if constexpr (Backend<Space>::is_device) {
      require_ieee_arithmetic(
          space, {launcher_.template take<std::byte>(max_summary_bytes), max_summary_bytes});
    }
  }

  Envelope open(std::span<const std::byte> stream, [[maybe_unused]] bool on_device) {
    if constexpr (Backend<Space>::is_device) {
      if (on_device) return open_on_device(launcher_, stream, description_.size());
    }
    return open_envelope(stream);
  }

  void seal(std::span<const std::byte> header, std::span<std::byte> stream,
            [[maybe_unused]] bool on_device) {
    if constexpr (Backend<Space>::is_device) {
      if (on_device) return seal_on_device(launcher_, header, stream);
    }
    copy_bytes(header, stream.data());
    write_checksum(stream);
  }

  void check_compressor(std::string_view stored) const {
    const auto name = [](std::string_view words) { return words.substr(0, words.find('(')); };
    // Only a codec that takes requests learns from the header how the tiles are cut.
    const bool cuts_alike =
        takes_requests() || describes_cubes(stored) == describes_cubes(description_);
    if (stack_.table->self_contained && cuts_alike ? name(stored) != name(description_)
                                                   : stored != description_) {
      throw InvalidArgument(text("the stream was made by ", stored.substr(0, 200), ", and ",
                                 description_, " cannot decode it"));
    }
  }

  const StandardFloatEnvironment environment_;
  View stack_;
  std::string description_;
  Launcher<Space> launcher_;
  ElementType type_;
  bool as_bits_ = false;  // As in `NarrowType`.
};

template <class T, class Space>
void StreamCoder<T, Space>::write(const Buffer<const T>& input, Shape shape,
                                  const RegionBounds* regions, bool on_device,
                                  FunctionRef<std::span<std::byte>(std::size_t)> room_for) {
  check_buffer(input, shape);
  begin(input.values, on_device);
  shape = shape_for(input, shape);
  FieldRequest request{.narrow = narrow_type(type_, as_bits_)};
  if (regions != nullptr) {
    check_regions(*regions, shape);
    const FoldedRegions folding{shape, regions->block, components()};
    request.block = folding.block();
    request.bounds = share_bounds(*regions, folding);
  }
  const Order order =
      input.dimensions > 1 || shape.dimensions() > 1 ? Order::row_major : Order::unknown;
  std::span<const T> in_order = input.values;
  if (!input.arrangement.is_row_major()) {
    const std::span<T> copy = take(in_order.size());
    rearrange(launcher_, in_order.data(), input.arrangement, copy, true, input.components);
    in_order = copy;
  }
  if (input.components == 2) {
    const std::span<T> planes = take(in_order.size());
    separate_parts(launcher_, in_order.data(), planes, true);
    in_order = planes;
  }
  MessageCoder<T, Space> coder{launcher_, call_for(shape, request)};
  coder.through_adaptors(stack_, in_order, {}, [&](const View& last, std::span<const T> values) {
    const SummaryBytes summary = coder.summarize(last, values);
    coder.with_codec(last, summary, values, [&](const CodecView<T>& codec) {
      require_request(codec, regions != nullptr || is_narrow(type_) || codec.has_cubes);
      Envelope envelope{.info = StreamInfo{.compressor = description_,
                                           .type = type_,
                                           .count = input.count(),
                                           .shape = shape,
                                           .bound = bound_of(codec)},
                        .order = order,
                        .source = input.arrangement.contiguous ? input.arrangement : Arrangement{},
                        .summary = {summary.data(), stored_summary_bytes(last)},
                        .has_cubes = takes_requests() && codec.has_cubes,
                        .as_bits = as_bits_};
      if (regions != nullptr) {
        if (!takes_requests() || !codec.bound)
          throw InvalidArgument(
              text(description_, " cannot take bounds by region; use ErrorBounded"));
        envelope.info.regions = *regions;
        const double own_bound = std::exchange(*envelope.info.bound, 0);
        for (double& bound : envelope.info.regions.bounds)
          envelope.info.bound = std::max(*envelope.info.bound, bound = std::min(bound, own_bound));
      }
      const std::vector<std::byte> header = write_header(envelope);
      std::span<std::byte> stream;
      coder.encode(codec, values, [&](std::size_t size) {
        stream = room_for(header.size() + size + checksum_bytes);
        if (on_device) Backend<Space>::check(launcher_.space(), stream.data());
        return stream.data() + header.size();
      });
      seal(header, stream, on_device);
    });
  });
}

/// The bounds of the codec's blocks, in the space's memory. Integers may err by half more, since
/// they are rounded.
template <class T, class Space>
const double* StreamCoder<T, Space>::share_bounds(const RegionBounds& regions,
                                                  const FoldedRegions& folding) {
  const std::optional<NarrowType> narrow = narrow_type(type_);
  const std::span<double> bounds = launcher_.template list<double>(folding.size() + 1);
  for (std::size_t i = 0; i < folding.size(); ++i) {
    const double bound = regions.bounds[folding.region_of(i)];
    bounds[i] = narrow && narrow->is_integer() ? std::floor(bound) + 0.5 : bound;
  }
  return launcher_.share(bounds).device;
}

/// Decodes the message: all of it, or if the codec takes requests, only the `window`.
template <class T, class Space>
void StreamCoder<T, Space>::decode(const Envelope& envelope, const FieldWindow* window,
                                   std::span<T> values) {
  const StreamInfo& info = envelope.info;
  FieldRequest request{.narrow = narrow_type(type_, as_bits_), .has_cubes = envelope.has_cubes};
  if (info.regions.block.dimensions() != 0)
    request.block = FoldedRegions{info.shape, info.regions.block, components()}.block();
  if (window != nullptr) {
    const std::span<FieldWindow> copy = launcher_.template list<FieldWindow>(1);
    copy[0] = *window;
    request.window = launcher_.share(copy).device;
    request.whole_count = info.count * components();
  }
  MessageCoder<T, Space> coder{launcher_, call_for(info.shape, request)};
  coder.through_adaptors(stack_, {}, values, [&](const View& last, std::span<const T>) {
    if (envelope.summary.size() != stored_summary_bytes(last)) {
      throw DamagedStream("the stream's header is damaged");
    }
    SummaryBytes summary = last.table->empty_summary();
    copy_bytes(envelope.summary, summary.data());
    coder.with_codec(last, summary, [&](const CodecView<T>& codec) {
      require_request(codec, window != nullptr || envelope.has_cubes || codec.has_cubes);
      const std::size_t count = info.count * components();
      const std::size_t size = envelope.message.size();
      const std::size_t most = count == 0 ? 0 : codec.max_bytes(count);
      if (codec.fixed_rate ? size != most : size > most) throw wrong_size(count, size);
      coder.decode(codec, envelope.message, values, last.table->self_contained);
    });
  });
}

/// A codec without tiles decodes all values, and the box is then copied from those.
template <class T, class Space>
void StreamCoder<T, Space>::decode_box(const Envelope& envelope, const StreamBox& box,
                                       std::span<T> values) {
  check_count(envelope, takes_requests());
  if (envelope.info.count > SIZE_MAX / 64) throw DamagedStream("the stream's header is damaged");
  if (values.empty()) return;
  const std::span<T> whole = take(takes_requests() ? 0 : envelope.info.count * components());
  if (!takes_requests()) decode(envelope, nullptr, whole);
  const std::size_t count = values.size() / components();
  for (std::size_t part = 0; part < components(); ++part) {
    const FieldWindow window = box.window(envelope.info.shape, components(), part);
    const std::span<T> own = values.subspan(part * count, count);
    std::size_t start = 0;
    const Arrangement arrangement = arrangement_of(window, start);
    if (takes_requests()) {
      decode(envelope, &window, own);
    } else if (count == 1) {
      launcher_.copy(own.data(), whole.data() + start, 1);
    } else {
      rearrange(launcher_, whole.data() + start, arrangement, own, true);
    }
  }
}

template <class T, class Space>
void StreamCoder<T, Space>::read(std::span<const std::byte> stream, bool on_device,
                                 const StreamBox* box, const Buffer<T>& given) {
  check_buffer(given);
  begin(given.values, on_device);
  // A View with gaps gets what a row-major one of its extents would.
  Buffer<T> output = given;
  if (!given.arrangement.contiguous) output.arrangement = {};
  const Envelope envelope = open(stream, on_device);
  const StreamInfo& info = envelope.info;
  check_compressor(info.compressor);
  if (info.type != type_ || (box == nullptr && info.count != output.count())) {
    throw InvalidArgument(text("the stream holds ", info.count, " ", name(info.type),
                               " values, but the output has room for ", output.count(), " ",
                               name(type_), " values"));
  }
  box != nullptr ? box->check(envelope, output) : check_output(envelope, output);
  as_bits_ = envelope.as_bits;
  const Arrangement& target =
      box == nullptr && takes_memory_order(envelope, output) ? envelope.source : output.arrangement;
  const bool rearranges =
      (box != nullptr || envelope.order == Order::row_major) && !target.is_row_major();
  if (!given.arrangement.contiguous) output.values = take(output.values.size());
  const std::span<T> in_order = rearranges ? take(output.values.size()) : output.values;
  const std::span<T> values = output.components == 2 ? take(in_order.size()) : in_order;
  box != nullptr ? decode_box(envelope, *box, values) : decode(envelope, nullptr, values);
  if (output.components == 2) separate_parts(launcher_, in_order.data(), values, false);
  if (rearranges)
    rearrange(launcher_, output.values.data(), target, in_order, false, output.components);
  if (!given.arrangement.contiguous)
    rearrange(launcher_, given.values.data(), given.arrangement, output.values, false,
              given.components);
  Backend<Space>::fence(launcher_.space());
}

template <class T, class Space>
std::size_t StreamCoder<T, Space>::max_bytes(std::size_t count) {
  std::size_t bytes = 0;
  const FieldRequest request{.narrow = narrow_type(type_)};
  MessageCoder<T, Space> coder{launcher_, call_for({}, request)};
  coder.through_adaptors(stack_, {}, {}, [&](const View& last, std::span<const T>) {
    coder.with_codec(last, last.table->empty_summary(), [&](const CodecView<T>& codec) {
      bytes = max_header_bytes(count, description_.size(), stored_summary_bytes(last)) +
              codec.max_bytes(count) + checksum_bytes;
    });
  });
  return bytes;
}

}  // namespace qcomm::detail
