#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/core/stats.hpp>
#include <qcomm/streams/detail/stream_stage.hpp>
#include <span>
#include <vector>

namespace qcomm::detail {

/// Keys a message's random draws. No two of a sender's messages have the same.
struct Stamp {
  int sender = 0;
  std::uint64_t number = 0;
};

/// Between values on a space and messages on the host that need no other rank, whatever the stack.
/// Both members are complete on return.
template <class T>
class MessageCoder {
 public:
  /// Appends to `message`.
  virtual void encode(std::span<const T> values, Stamp stamp, std::vector<std::byte>& message) = 0;
  virtual void decode(std::span<const std::byte> message, Stamp stamp, std::span<T> values) = 0;

 protected:
  ~MessageCoder() = default;
};

/// A message is the summary of its own values, if the compressor has one, and the codec's bytes.
/// It resets the launcher.
template <class C, class T, class Space>
class StackCoder final : public MessageCoder<T> {
  using B = Backend<Space>;

 public:
  StackCoder(const C& compressor, Launcher<Space>& launcher, Stats& stats, int ranks)
      : compressor_{&compressor}, launcher_{&launcher}, stats_{&stats}, ranks_{ranks} {}

  void encode(std::span<const T> values, Stamp stamp, std::vector<std::byte>& message) override {
    if (values.empty()) return;
    code(stamp, values, {},
         [&]<class Last>(const Last& last, const Call& call, std::span<const T> input) {
           if constexpr (SummarizingCompressor<Last, T>) {
             const auto summary =
                 last.summarize(launcher_->space(), input, take(max_summary_bytes));
             const auto bytes = std::as_bytes(std::span{&summary, 1});
             message.insert(message.end(), bytes.begin(), bytes.end());
             write(last.template codec<T>(call, summary), stamp, input, message);
           } else {
             write(last.template codec<T>(call), stamp, input, message);
           }
         });
  }

  void decode(std::span<const std::byte> message, Stamp stamp, std::span<T> values) override {
    if (values.empty()) return;
    code(stamp, {}, values,
         [&]<class Last>(const Last& last, const Call& call, std::span<const T> /*input*/) {
           if constexpr (SummarizingCompressor<Last, T>) {
             typename Last::Summary summary{};
             std::memcpy(static_cast<void*>(&summary), message.data(), sizeof summary);
             read(last.template codec<T>(call, summary), stamp, message.subspan(sizeof summary),
                  values);
           } else {
             read(last.template codec<T>(call), stamp, message, values);
           }
         });
  }

 private:
  template <class Code>
  void code(Stamp stamp, std::span<const T> input, std::span<T> output, const Code& with_last) {
    const Stopwatch stopwatch{stats_->codec_seconds};
    const Call call{Operation::copy, stamp.sender, ranks_, 0, stamp.number};
    through_stages<T>(
        *compressor_, *launcher_, call, input, output,
        [&](const auto& last, std::span<const T> values) { with_last(last, call, values); });
    B::fence(launcher_->space());
    launcher_->reset();
  }

  template <class Codec>
  void write(const Codec& codec, Stamp stamp, std::span<const T> values,
             std::vector<std::byte>& message) {
    const std::span<std::byte> room = take(codec.max_bytes(values.size()));
    const std::size_t size =
        codec.encode(launcher_->space(), piece(codec, stamp, values.size()), values, room);
    if (size > room.size()) {
      throw Error(text("a codec wrote ", size, " bytes where its max_bytes is ", room.size()));
    }
    const std::size_t start = message.size();
    message.resize(start + size);
    B::fence(launcher_->space());
    launcher_->copy(message.data() + start, room.data(), size);
  }

  template <class Codec>
  void read(const Codec& codec, Stamp stamp, std::span<const std::byte> message,
            std::span<T> values) {
    const std::span<std::byte> aligned = take(message.size());
    launcher_->copy(aligned.data(), message.data(), message.size());
    codec.decode(launcher_->space(), piece(codec, stamp, values.size()),
                 std::span<const std::byte>{aligned}, values);
  }

  template <class Codec>
  Piece piece(const Codec& codec, Stamp stamp, std::size_t count) {
    return {.sender = stamp.sender,
            .scratch = take(scratch_bytes_of(codec, launcher_->space(), count))};
  }

  std::span<std::byte> take(std::size_t bytes) {
    return {launcher_->template take<std::byte>(bytes), bytes};
  }

  const C* compressor_;
  Launcher<Space>* launcher_;
  Stats* stats_;
  int ranks_;
};

}  // namespace qcomm::detail
