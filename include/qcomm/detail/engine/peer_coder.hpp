#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <qcomm/core/stats.hpp>
#include <qcomm/detail/engine/message_coder.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/packets/wire.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// Keys a message's random draws. No two of a sender's messages have the same.
struct MessageKey {
  int sender = 0;
  std::uint64_t number = 0;

  [[nodiscard]] MessageKey of_piece(std::size_t index) const {
    return {sender, index == 0 ? number : hash_combine(number, index)};
  }
};

/// Makes and reads the messages of `PointToPoint`, `SemiAsync` and `Gossip`. A message is a series
/// of pieces, each compressed by itself. A piece is its size unless it is the last, the summary of
/// its own values if the compressor has one, and then the codec's bytes. All members are complete
/// on return.
template <class T, class Space>
struct PeerCoder {
  using View = CompressorView<T, Space>;

  /// Appends a piece for each tensor that `values` overlap. They begin at `first` in the list.
  void encode(std::span<const T> values, std::size_t first, MessageKey key,
              std::vector<std::byte>& message) const {
    each_piece(first, values.size(), [&](std::size_t index, std::size_t at, std::size_t count) {
      encode_piece(values.subspan(at, count), key.of_piece(index), message,
                   at + count == values.size());
    });
  }

  void decode(std::span<const std::byte> message, MessageKey key, std::span<T> values,
              std::size_t first) const {
    each_piece(first, values.size(), [&](std::size_t index, std::size_t at, std::size_t count) {
      decode_piece(message, key.of_piece(index), values.subspan(at, count),
                   at + count == values.size());
    });
  }

  /// Appends to `message`, and returns the bound that the stack guarantees.
  std::optional<double> encode_piece(std::span<const T> values, MessageKey key,
                                     std::vector<std::byte>& message, bool is_last) const {
    if (!is_last) message.resize(message.size() + sizeof(Size));
    const std::size_t first = message.size();
    std::optional<double> bound;
    code(key, values, {}, [&](const Coder& coder, const View& last, std::span<const T> input) {
      const SummaryBytes summary = coder.summarize(last, input);
      coder.with_codec(last, summary, input.first(may_return ? input.size() : 0),
                       [&](const CodecView<T>& codec) {
                         if (!stack.is_staged()) bound = codec.bound;
                         coder.encode(codec, input, [&](std::size_t size) {
                           const std::size_t start = message.size();
                           message.resize(start + last.table->summary_bytes + size);
                           return copy_bytes({summary.data(), last.table->summary_bytes},
                                             message.data() + start);
                         });
                       });
    });
    const Size written = message.size() - first;
    if (!is_last) copy_bytes(bytes_of(written), message.data() + first - sizeof written);
    return bound;
  }

  /// Takes a piece off the front of `rest`.
  void decode_piece(std::span<const std::byte>& rest, MessageKey key, std::span<T> values,
                    bool is_last) const {
    Size size = rest.size();
    if (!is_last && (!take(rest, size) || size > rest.size()))
      throw TransportError(text("rank ", key.sender, " sent a message that makes no sense"));
    const std::span<const std::byte> message = rest.first(size);
    rest = rest.subspan(size);
    code(key, {}, values, [&](const Coder& coder, const View& last, std::span<const T> /*input*/) {
      SummaryBytes summary{};
      copy_bytes(message.first(last.table->summary_bytes), summary.data());
      coder.with_codec(last, summary, [&](const CodecView<T>& codec) {
        coder.decode(codec, message.subspan(last.table->summary_bytes), values);
      });
    });
  }

  View stack;
  Workspace<Space>* work;
  std::span<const Segment> tensors{};  ///< Empty if the buffer is one array.
  Shape shape{};
  StateShare state{};
  /// Whether values may be sent again as they were decoded, and should then not change further.
  bool may_return = false;
  const FieldRequest* field = nullptr;

 private:
  using Coder = MessageCoder<T, Space>;
  using Size = std::uint64_t;

  /// Visits each piece with its index, its place among the `count` values, and its length.
  void each_piece(std::size_t first, std::size_t count,
                  FunctionRef<void(std::size_t, std::size_t, std::size_t)> visit) const {
    if (tensors.empty()) return visit(0, 0, count);
    auto tensor = std::partition_point(tensors.begin(), tensors.end(), [&](const Segment& each) {
      return each.input + each.count <= first;
    });
    for (std::size_t index = 0, at = 0; at < count; ++index, ++tensor) {
      const std::size_t end = std::min(tensor->input + tensor->count - first, count);
      visit(index, at, end - at);
      at = end;
    }
  }

  void code(MessageKey key, std::span<const T> from, std::span<T> to,
            FunctionRef<void(const Coder&, const View&, std::span<const T>)> with_last) const {
    if (from.empty() && to.empty()) return;
    const Stopwatch stopwatch{work->link->stats().codec_seconds};
    Coder coder{work->message_launcher,
                {Operation::copy, key.sender, work->link->size(), 0, key.number, shape, field},
                state};
    coder.through_adaptors(stack, from, to, [&](const View& last, std::span<const T> input) {
      with_last(coder, last, input);
    });
    Backend<Space>::fence(work->space);
    work->message_launcher.reset();
  }
};

}  // namespace qcomm::detail
