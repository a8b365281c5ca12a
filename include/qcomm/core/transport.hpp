#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace qcomm {

/// One message for a transport to send.
struct Send {
  int peer = 0;                      ///< The rank that receives it.
  std::span<const std::byte> bytes;  ///< Its contents.
};

/// One message for a transport to receive.
struct Receive {
  int peer = 0;                ///< The rank that sends it.
  std::span<std::byte> bytes;  ///< Where it is written.
  /// If it is not null, the message may be shorter than `bytes`, and its size is written here. It
  /// is set only for a transport whose `receives_up_to()` is true.
  std::uint64_t* size = nullptr;
};

namespace detail {

/// Called each time that a transport finds nothing ready. It may sleep. False means: stop waiting.
using Patience = std::function<bool()>;

}  // namespace detail

/// A transport that moves host memory. `post` starts a batch of messages and returns at once, and
/// `wait` completes the oldest batch. Between two ranks, messages match in the order posted, and
/// both sides give the same size. The lists of messages are valid only during `post`. The bytes
/// stay valid until their batch is complete, or forever if anything throws.
///
/// Optional members:
/// - `message_bytes(on_device)`: the size of message that it moves best, or 0 for no preference.
/// - `bandwidth_delay_product()`: the bytes that a rank can send in one round trip to its furthest
///   peer. Calls keep twice as many in flight. Without it they keep two batches in flight, which
///   fills only a short link.
/// - `reads_device_memory()`: whether messages may lie in device memory. If not, they are copied
///   through the host.
/// - `receives_up_to()`: whether it honours `Receive::size`. If not, varying sizes are sent first,
///   and only the smallest calls take a single exchange.
/// - `abandon()`: called when a call fails half way, to give up whatever is in flight. If it
///   can, it should make the peers that wait for this rank throw.
/// - `hosts()`: a `std::span<const int>` with a label for each rank, which is equal for ranks on
///   one host. `Hierarchical` groups ranks by it.
/// - `wait_while(patience)`: like `wait`, but it calls that `std::function<bool()>` whenever
///   nothing is ready. If that returns false, so does `wait_while`, and the batch stays in flight.
///   With this member, a call that was started makes progress before its request's `wait`.
/// - `allows_any_thread()`: whether a background thread may use it while the program goes on.
template <class T>
concept HostTransport =
    requires(T& transport, std::span<const Send> sends, std::span<const Receive> receives) {
      transport.post(sends, receives);
      transport.wait();
    };

/// A transport that moves device memory, in order with the work on an instance of its
/// `execution_space`. `fence` waits for that instance, and throws for errors and timeouts. It may
/// run one batch at a time, since no batch needs a later one in order to complete. It may have
/// `fence_while(space, patience)`, which is to `fence` what `wait_while` is to `wait` in a
/// `HostTransport`.
///
/// With these optional members, its transfers overlap the kernels:
/// - `start(space, sends, receives)`: like `post`, but later work on the instance does not wait for
///   the batch. A `SummingTransport` then needs `start_sum(space, words)` too.
/// - `join(space)`: makes later work on the instance wait for the oldest batch that was started
///   and not yet joined. The host does not wait.
template <class T>
concept StreamTransport = requires(T& transport, const typename T::execution_space& space,
                                   std::span<const Send> sends, std::span<const Receive> receives) {
  transport.post(space, sends, receives);
  transport.fence(space);
};

/// Moves bytes between ranks, as a `HostTransport` or a `StreamTransport`. `rank()` and `size()`
/// are as in MPI. A call that was started uses the const members from another thread, so they
/// should only return what is stored.
template <class T>
concept Transport = std::move_constructible<T> && requires(const T& transport) {
  { transport.rank() } -> std::convertible_to<int>;
  { transport.size() } -> std::convertible_to<int>;
  { transport.describe() } -> std::convertible_to<std::string>;
} && (HostTransport<T> || StreamTransport<T>);

/// A transport with an integer allreduce of its own, which `post_sum` starts in place, as a batch.
/// It is used for a `SummableCodec` when `prefers_sum` of the encoded size is true on every rank,
/// unless the call is so small that its values travel with the check that opens it.
/// That of a `HostTransport` is used only for buffers in host memory.
template <class T>
concept SummingTransport = requires(const T& transport) {
  { transport.prefers_sum(std::size_t{}) } -> std::convertible_to<bool>;
} && (requires(T& transport, std::span<std::uint32_t> words) {
  transport.post_sum(words);
} || requires(T& transport, const typename T::execution_space& space, std::span<std::uint32_t> words) {
  transport.post_sum(space, words);
});

/// When to use the transport's own allreduce for a `SummableCodec`. With `automatic` the transport
/// decides. The result has the same bits either way.
enum class NativeSum { automatic, always, never };

}  // namespace qcomm
