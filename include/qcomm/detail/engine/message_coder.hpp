#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/detail/engine/stage.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <span>

namespace qcomm::detail {

/// The state that a message's compressor may use. The pieces of a list each have a stretch of it.
struct StateShare {
  SlotState* slot = nullptr;
  std::size_t first = 0;  ///< Where the piece begins in its list.
  std::size_t total = 0;  ///< The list's length, or 0 if there is only one piece.
};

/// Takes one message through a whole stack, with no other rank. Streams are such messages, and so
/// are those of `PointToPoint`, `SemiAsync` and `Gossip`. Its memory lasts until the launcher is
/// reset.
template <class T, class Space>
class MessageCoder final : Exchange<T, Space> {
  using Base = Exchange<T, Space>;
  using B = Backend<Space>;

 public:
  using View = CompressorView<T, Space>;

  /// A callback that receives the stack's innermost compressor, and the values for it to encode.
  using Code = FunctionRef<void(const View&, std::span<const T>)>;

  MessageCoder(Launcher<Space>& memory, const Call& facts, const StateShare& share = {})
      : Base{memory, facts, share.slot}, share_{share} {}

  /// Runs the adaptors around `code`. They see only `from` while a message is made, and only `to`
  /// while one is restored; the other is empty.
  void through_adaptors(const View& stack, std::span<const T> from, std::span<T> to, Code code) {
    if (!stack.is_staged()) return code(stack, from);
    code_ = &code;
    this->set_whole(this->copy_of(from), to);
    if (from.empty()) this->inputs = {};
    if (to.empty()) this->outputs = {};
    this->run(stack);
  }

  [[nodiscard]] SummaryBytes summarize(const View& last, std::span<const T> values) const {
    return last.summarize(space(), values, bytes(max_summary_bytes));
  }

  void with_codec(const View& last, const SummaryBytes& summary,
                  FunctionRef<void(const CodecView<T>&)> use) const {
    last.with_codec(space(), this->call, summary, use);
  }

  /// The same, for a codec that will encode `values`.
  void with_codec(const View& last, const SummaryBytes& summary, std::span<const T> values,
                  FunctionRef<void(const CodecView<T>&)> use) const {
    last.with_codec(space(), this->call, summary, {{values}, bytes(max_summary_bytes)}, use);
  }

  /// `room_for(size)` gives the memory that gets the message, on the host or in the space. It is
  /// complete on return.
  void encode(const CodecView<T>& codec, std::span<const T> values,
              FunctionRef<std::byte*(std::size_t)> room_for) const {
    std::span<std::byte> message;
    if (!values.empty()) {
      message = bytes(codec.max_bytes(values.size()));
      message = message.first(codec.encode(piece(codec, values.size()), values, message));
      if (!this->errors.empty() && !codec.lossless) add_errors(codec, values, message);
    }
    B::fence(space());
    B::copy(space(), room_for(message.size()), message.data(), message.size());
    B::fence(space());
  }

  /// The message lies in host memory or in the space's. Unless it is `readable_in_place`, the codec
  /// gets an aligned copy. The values are complete on return.
  void decode(const CodecView<T>& codec, std::span<const std::byte> message, std::span<T> values,
              bool readable_in_place = false) const {
    if (values.empty()) return;
    if (B::is_device || !readable_in_place) {
      const std::span<std::byte> copy = bytes(message.size());
      B::copy(space(), copy.data(), message.data(), message.size());
      message = copy;
    }
    codec.decode(piece(codec, values.size()), message, values);
    B::fence(space());
  }

 private:
  std::optional<double> send(const View& last) override {
    (*code_)(last, this->input);
    return std::nullopt;
  }

  std::span<T> state(std::size_t index, std::size_t count) override {
    if (share_.total == 0 || count == 0) return Base::state(index, count);
    if (count != this->input.size())
      throw InvalidArgument(
          "this compressor's state is not one value for each, so it cannot take a list here");
    return Base::state(index, share_.total).subspan(share_.first, count);
  }

  void add_errors(const CodecView<T>& codec, std::span<const T> values,
                  std::span<const std::byte> message) const {
    const std::span<T> lost = this->take(values.size());
    codec.decode(piece(codec, values.size()), message, lost);
    add_scaled(space(), lost.data(), values, T{-1});
    add_scaled(space(), this->error.data(), std::span<const T>{lost}, T{-1});
  }

  [[nodiscard]] const Space& space() const { return this->launcher->space(); }

  [[nodiscard]] std::span<std::byte> bytes(std::size_t count) const {
    return {this->launcher->template take<std::byte>(count), count};
  }

  [[nodiscard]] Piece piece(const CodecView<T>& codec, std::size_t count) const {
    return {.sender = this->call.rank, .scratch = bytes(codec.scratch_bytes(count))};
  }

  const Code* code_ = nullptr;
  StateShare share_;
};

}  // namespace qcomm::detail
