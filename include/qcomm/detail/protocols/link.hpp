#pragma once

#include <cstddef>
#include <cstdint>
#include <qcomm/core/compressor.hpp>
#include <qcomm/core/stats.hpp>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/protocols/plan.hpp>
#include <span>

// The pipeline's interfaces to the codec (`Payload`) and the transport (`Link`). They are virtual,
// so that the pipeline is compiled once. Each call covers a whole message, so that costs little.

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

/// How much the pipeline keeps in flight.
struct Window {
  static constexpr std::uint32_t least_lag = 2;

  std::uint32_t message_bytes = 0;
  /// How many batches are in flight at once, and so how many ticks a message has to arrive.
  std::uint32_t lag = least_lag;
  /// The room for a message whose size varies, if that is more than `message_bytes`.
  std::uint32_t varying_bytes = 0;
};

/// A codec joined to one call's buffer.
class Payload {
 public:
  struct Traits {
    std::size_t count = 0;
    std::size_t value_bytes = 0;
    std::size_t unit = 1;
    bool fixed_rate = true;
    std::size_t granule = unit;  ///< Divides the unit.
    bool defers_sizes = false;  ///< Whether sizes come from `fetch_statuses`, and not from `merge`.
    bool has_spare_room = false;  ///< `max_bytes` is far above what nearly any message takes.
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

  /// Waits for the kernels so far, and returns the status of each shard's latest merge. It throws
  /// if a message was damaged.
  virtual std::span<const MessageStatus> fetch_statuses() { return {}; }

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

  /// The bytes that a rank can send in one round trip, or 0 if they are few or unknown.
  [[nodiscard]] virtual std::size_t bandwidth_delay_product() const = 0;

  /// The window that this rank would like, if it must hold `slots` messages for each batch in
  /// flight.
  [[nodiscard]] virtual Window window(std::size_t slots) const = 0;

  /// Whether `post` can receive a message without knowing its size.
  [[nodiscard]] virtual bool receives_up_to() const = 0;

  /// The same for `exchange`.
  [[nodiscard]] virtual bool exchanges_up_to() const = 0;

  /// Whether the transport's own allreduce should add so many bytes of codes.
  [[nodiscard]] virtual bool prefers_sum(std::size_t bytes) const = 0;

  /// Memory of the execution space for messages. Nothing may be in flight.
  virtual std::byte* reserve(std::size_t bytes) = 0;

  /// Starts a batch of messages in reserved memory, after the kernels launched so far.
  virtual void post(std::span<const Send> sends, std::span<const Receive> receives) = 0;

  /// Starts the transport's own allreduce on reserved memory.
  virtual void post_sum(std::span<std::uint32_t> words) = 0;

  /// Lets later kernels use the memory of all batches but the latest `keep`.
  virtual void drain(std::size_t keep) = 0;

  /// Moves small messages in host memory, and returns when they are complete.
  virtual void exchange(std::span<const Send> sends, std::span<const Receive> receives) = 0;

  /// Returns when every batch and kernel is complete.
  virtual void complete() = 0;

  /// Returns when every kernel is complete. Batches may still be in flight.
  virtual void await_kernels() = 0;

  /// Call it before a codec waits for its own kernels. That wait has no timeout, so on a stream no
  /// kernel may be queued behind a message.
  virtual void clear_stream() = 0;

 private:
  int rank_;
  int size_;
  Stats* stats_;
};

}  // namespace qcomm::detail
