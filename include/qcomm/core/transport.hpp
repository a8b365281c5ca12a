#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace qcomm {

struct Send {
  int peer = 0;
  std::span<const std::byte> bytes;
};

struct Receive {
  int peer = 0;
  std::span<std::byte> bytes;
  /// If not null, the message may be shorter, and its size goes here. See `receives_up_to`.
  std::uint64_t* size = nullptr;
};

namespace detail {

/// Called each time that a transport finds nothing ready. It may sleep. False means: stop waiting.
using Patience = std::function<bool()>;

}  // namespace detail

/// Moves host memory. `post` starts a batch and returns at once; `wait` completes the oldest batch.
/// Between two ranks, messages match in the order posted, and both sides give the same size. Lists
/// of messages are only lent for `post`; the bytes stay valid until their batch is complete, or for
/// good if anything throws.
///
/// Optional members:
/// - `message_bytes(on_device)`: the size of message that it moves best, or 0 for no preference.
/// - `reads_device_memory()`: whether messages may lie in device memory. If not, they are staged.
/// - `receives_up_to()`: whether it honours `Receive::size`. If not, varying sizes are sent first.
/// - `abandon()`: called when a call fails half way, to give up whatever is in flight.
/// - `hosts()`: a `std::span<const int>` that is equal for ranks on one host, for `Hierarchical`.
/// - `wait_while(patience)`: `wait`, but it returns false, and may be called again, once that
///   `std::function<bool()>` does. With it, a call that was started makes progress before its own
///   `wait`.
/// - `allows_any_thread()`: whether that may happen on another thread while the program goes on.
template <class T>
concept HostTransport =
    requires(T& transport, std::span<const Send> sends, std::span<const Receive> receives) {
      transport.post(sends, receives);
      transport.wait();
    };

/// Moves device memory, in order with the work on an instance of its `execution_space`. `fence`
/// waits for that instance, and reports errors and timeouts. It may run one batch at a time: no
/// batch needs a later one in order to complete. It may have `fence_while(space, patience)`.
template <class T>
concept StreamTransport = requires(T& transport, const typename T::execution_space& space,
                                   std::span<const Send> sends, std::span<const Receive> receives) {
  transport.post(space, sends, receives);
  transport.fence(space);
};

/// Moves bytes between ranks, and nothing else. A call that was started uses the const members from
/// another thread, so they should only return what is stored.
template <class T>
concept Transport = std::move_constructible<T> && requires(const T& transport) {
  { transport.rank() } -> std::convertible_to<int>;
  { transport.size() } -> std::convertible_to<int>;
  { transport.describe() } -> std::convertible_to<std::string>;
} && (HostTransport<T> || StreamTransport<T>);

/// Has an integer allreduce of its own. `post_sum` starts one, in place, as a batch. It is used
/// when `prefers_sum` of the encoded size is true on every rank; by a `HostTransport`, only for
/// buffers in host memory.
template <class T>
concept SummingTransport = requires(const T& transport) {
  { transport.prefers_sum(std::size_t{}) } -> std::convertible_to<bool>;
} && (requires(T& transport, std::span<std::uint32_t> words) {
  transport.post_sum(words);
} || requires(T& transport, const typename T::execution_space& space, std::span<std::uint32_t> words) {
  transport.post_sum(space, words);
});

/// When a transport's own allreduce adds codes that allow it. The result has the same bits.
enum class NativeSum { automatic, always, never };

}  // namespace qcomm
