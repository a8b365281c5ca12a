#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/stats.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/protocols/plan.hpp>
#include <span>

// The two sides of the pipeline. Their calls are virtual, since each covers a whole message, so
// that the pipeline is compiled once and not for every compressor and transport.

namespace qcomm::detail {

struct Range {
  std::size_t offset = 0;  ///< What the codec is told: the same on both sides of a message.
  std::size_t count = 0;
  std::size_t input = offset;   ///< Where the values lie in this rank's input.
  std::size_t output = offset;  ///< And in its output.
};

/// The messages of one route's sources for one chunk.
struct Inbox {
  std::byte* messages = nullptr;
  std::size_t stride = 0;
  const std::uint64_t* sizes = nullptr;
};

/// A codec joined to one call's buffer.
class Payload {
 public:
  struct Traits {
    std::size_t count = 0;
    std::size_t value_bytes = 0;
    std::size_t unit = 1;
    bool fixed_rate = true;
  };

  explicit Payload(const Traits& traits) : traits_{traits} {}
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  virtual ~Payload() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] virtual std::size_t max_bytes(std::size_t count) const = 0;

  /// Encodes the range plus the inbox, and returns the size. The owner also stores the result.
  virtual std::size_t merge(Range range, const Route& route, const Inbox& inbox,
                            std::span<std::byte> out) = 0;

  /// Decodes a sealed message into the range.
  virtual void store(Range range, int owner, std::span<const std::byte> sealed) = 0;

 private:
  Traits traits_;
};

/// A transport joined to an execution space. It keeps the statistics of the wire.
class Link {
 public:
  Link(int rank, int size, Stats& stats) : rank_{rank}, size_{size}, stats_{&stats} {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Stats& stats() const { return *stats_; }

  /// Memory of the execution space for messages. Nothing may be in flight.
  virtual std::byte* reserve(std::size_t bytes) = 0;

  /// Starts a batch of messages in reserved memory, after the kernels launched so far.
  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    const Stopwatch stopwatch{stats_->wait_seconds};
    count(sends);
    start(sends, receives);
    ++in_flight_;
  }

  /// Starts the transport's own allreduce on reserved memory.
  void post_sum(std::span<std::uint32_t> words) {
    const Stopwatch stopwatch{stats_->wait_seconds};
    start_sum(words);
    ++in_flight_;
  }

  /// Lets later kernels use the memory of all batches but the latest `keep`.
  void drain(std::size_t keep = 0) {
    const Stopwatch stopwatch{stats_->wait_seconds};
    for (; in_flight_ > keep; --in_flight_) finish_oldest();
  }

  /// Moves small messages in host memory, and returns when they are complete.
  void exchange(std::span<const Send> sends, std::span<const Receive> receives) {
    drain();
    const Stopwatch stopwatch{stats_->wait_seconds};
    count(sends);
    exchange_on_host(sends, receives);
  }

  /// Returns when every batch and kernel is complete.
  void complete() {
    drain();
    const Stopwatch stopwatch{stats_->wait_seconds};
    fence();
  }

  /// Whether the transport's own allreduce should add so many bytes of codes.
  [[nodiscard]] virtual bool prefers_sum(std::size_t /*bytes*/) const { return false; }

  /// For a codec that will wait for its own kernels, with no timeout: none may be behind a message.
  virtual void clear_stream() {}

 private:
  virtual void start(std::span<const Send> sends, std::span<const Receive> receives) = 0;
  virtual void start_sum(std::span<std::uint32_t> words) = 0;
  virtual void finish_oldest() = 0;
  virtual void exchange_on_host(std::span<const Send> sends, std::span<const Receive> receives) = 0;
  virtual void fence() = 0;

  void count(std::span<const Send> sends) {
    for (const Send& send : sends) stats_->wire_bytes += send.bytes.size();
  }

  int rank_;
  int size_;
  Stats* stats_;
  std::size_t in_flight_ = 0;
};

}  // namespace qcomm::detail
