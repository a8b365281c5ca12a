#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/link.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <span>
#include <type_traits>

namespace qcomm::detail {

template <class T>
concept WaitsPatiently = requires(T& transport, const Patience& patience) {
  transport.wait_while(patience);
} || requires(T& transport, const typename T::execution_space& space, const Patience& patience) {
  transport.fence_while(space, patience);
};

template <class Member, class Class>
Class* class_of(Member Class::* member);

/// A class that is derived from a transport and replaces its `post` must still see every batch.
template <class T>
concept ReplacesPost = requires {
  requires !std::is_convertible_v<decltype(class_of(&T::start)), decltype(class_of(&T::post))>;
} || requires {
  requires !std::is_convertible_v<decltype(class_of(&T::start_sum)),
                                  decltype(class_of(&T::post_sum))>;
};

template <class T>
concept RunsBesideKernels =
    StreamTransport<T> && !ReplacesPost<T> &&
    requires(T& transport, const typename T::execution_space& space, std::span<const Send> sends,
             std::span<const Receive> receives) {
      transport.start(space, sends, receives);
      transport.join(space);
    };

/// Whether messages in the space's memory must pass through pinned host memory.
template <class Space, class T>
bool stages_through_host(const T& transport) {
  if constexpr (!Backend<Space>::is_device || StreamTransport<T>) {
    return false;
  } else if constexpr (requires { transport.reads_device_memory(); }) {
    return !transport.reads_device_memory();
  } else {
    return true;
  }
}

/// Whether the transport can receive a message without knowing its size.
template <class T>
bool honours_sizes([[maybe_unused]] const T& transport) {
  if constexpr (requires { transport.receives_up_to(); }) {
    return transport.receives_up_to();
  } else {
    return false;
  }
}

/// The size of message that the transport asks for, or 0.
template <class Space, class T>
std::size_t requested_message_bytes([[maybe_unused]] const T& transport) {
  if constexpr (requires { transport.message_bytes(true); }) {
    return transport.message_bytes(Backend<Space>::is_device);
  } else {
    return 0;
  }
}

/// The same, or else the backend's.
template <class Space, class T>
std::size_t preferred_message_bytes(const T& transport) {
  const std::size_t bytes = requested_message_bytes<Space>(transport);
  return bytes != 0 ? bytes : Backend<Space>::message_bytes;
}

/// The only code that posts to a transport.
///
/// A `HostTransport` knows nothing of the instance, so a device is fenced before each batch, and
/// staged messages pass through a pinned mirror of the message memory. A `StreamTransport` works in
/// order with the instance, so the host waits only at the end of a call and for the small messages
/// that it reads itself. If it has `start` and `join`, its batches run beside the kernels.
template <class T, class Space>
class TransportLink final : public Link {
  using B = Backend<Space>;
  static constexpr bool on_stream = StreamTransport<T>;
  static constexpr bool overlaps = RunsBesideKernels<T>;
  static constexpr bool may_stage = B::is_device && !on_stream;
  static constexpr bool can_sum = SummingTransport<T> && !may_stage;

 public:
  /// `driver` is null while calls run on the caller's thread.
  TransportLink(T& transport, Workspace<Space>& work, Stats& stats, Driver* const& driver)
      : Link{transport.rank(), transport.size(), stats},
        transport_{&transport},
        work_{&work},
        driver_{&driver},
        staged_{stages_through_host<Space>(transport)} {}

  [[nodiscard]] std::size_t bandwidth_delay_product() const override {
    if constexpr (requires { transport_->bandwidth_delay_product(); }) {
      return std::min<std::size_t>(transport_->bandwidth_delay_product(), most_in_round_trip);
    } else {
      return 0;
    }
  }

  /// Half of the slots hold what is sent, and that should last for two round trips. A message needs
  /// half of one to arrive, or one and a half if its transport first asks the receiver.
  [[nodiscard]] Window window(std::size_t slots) const override {
    slots = std::max<std::size_t>(slots, 1);
    const std::size_t wanted = 4 * bandwidth_delay_product();
    const std::size_t share = std::max(B::scratch_budget, wanted) / (Window::least_lag * slots);
    const std::size_t bytes = std::min(preferred_message_bytes<Space>(*transport_), share);
    const std::size_t lag = wanted == 0 ? 0 : divide_up(wanted, std::max(slots * bytes, slots));
    const bool is_free = requested_message_bytes<Space>(*transport_) == 0;
    return {static_cast<std::uint32_t>(bytes),
            static_cast<std::uint32_t>(std::clamp<std::size_t>(lag, Window::least_lag, most_lag)),
            static_cast<std::uint32_t>(is_free ? B::varying_factor * bytes : 0)};
  }

  // Staging would have to copy the largest size that a message may have.
  [[nodiscard]] bool receives_up_to() const override {
    return honours_sizes(*transport_) && !staged_;
  }
  [[nodiscard]] bool exchanges_up_to() const override {
    return honours_sizes(*transport_) && !on_stream;
  }

  [[nodiscard]] bool prefers_sum([[maybe_unused]] std::size_t bytes) const override {
    if constexpr (can_sum) {
      return transport_->prefers_sum(bytes);
    } else {
      return false;
    }
  }

  std::byte* reserve(std::size_t bytes) override {
    if (staged_) work_->pinned.reserve(bytes);
    return work_->messages.reserve(bytes);
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) override {
    const Stopwatch stopwatch{stats().wait_seconds};
    if constexpr (may_stage) {
      if (staged_) stage(sends, receives);
      if (!sends.empty() || !receives.empty()) fence();
    }
    start<overlaps>(sends, receives);
    ++in_flight_;
  }

  void post_sum([[maybe_unused]] std::span<std::uint32_t> words) override {
    const Stopwatch stopwatch{stats().wait_seconds};
    if constexpr (can_sum && overlaps) {
      drive(*driver_, [&] { transport_->start_sum(work_->space, words); });
    } else if constexpr (can_sum && on_stream) {
      drive(*driver_, [&] { transport_->post_sum(work_->space, words); });
    } else if constexpr (can_sum) {
      drive(*driver_, [&] { transport_->post_sum(words); });
    }
    ++in_flight_;
  }

  void drain(std::size_t keep) override {
    if (in_flight_ <= keep) return;
    const Stopwatch stopwatch{stats().wait_seconds};
    for (; in_flight_ > keep; --in_flight_) {
      if constexpr (!on_stream) wait();
      if constexpr (overlaps) drive(*driver_, [&] { transport_->join(work_->space); });
      if constexpr (may_stage) {
        if (staged_) unstage_oldest();
      }
    }
  }

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override {
    drain(0);
    const Stopwatch stopwatch{stats().wait_seconds};
    if constexpr (on_stream) {
      exchange_through_device(sends, receives);
    } else {
      start(sends, receives);
      wait();
    }
  }

  void complete() override {
    drain(0);
    if constexpr (!B::is_device && !on_stream) return fence();  // Not worth reading a clock for.
    await_kernels();
  }

  void await_kernels() override {
    const Stopwatch stopwatch{stats().wait_seconds};
    fence();
  }

  void clear_stream() override {
    if constexpr (on_stream) complete();
  }

 private:
  static constexpr std::size_t most_in_round_trip = std::size_t{64} << 20;
  static constexpr std::size_t most_lag = 4096;

  template <bool beside_kernels = false>
  void start(std::span<const Send> sends, std::span<const Receive> receives) {
    for (const Send& send : sends) stats().wire_bytes += send.bytes.size();
    if constexpr (beside_kernels) {
      drive(*driver_, [&] { transport_->start(work_->space, sends, receives); });
    } else if constexpr (on_stream) {
      drive(*driver_, [&] { transport_->post(work_->space, sends, receives); });
    } else {
      drive(*driver_, [&] { transport_->post(sends, receives); });
    }
  }

  /// Waits for the oldest batch, or on a stream for all that the instance waits for.
  void wait() {
    await(*driver_, [&](const Patience* patience) {
      if (patience == nullptr) {
        if constexpr (on_stream) {
          transport_->fence(work_->space);
        } else {
          transport_->wait();
        }
        return true;
      }
      if constexpr (!WaitsPatiently<T>) {
        return false;
      } else if constexpr (on_stream) {
        return static_cast<bool>(transport_->fence_while(work_->space, *patience));
      } else {
        return static_cast<bool>(transport_->wait_while(*patience));
      }
    });
  }

  void fence() {
    if constexpr (on_stream) {
      wait();
    } else {
      B::fence(work_->space);
    }
  }

  [[nodiscard]] std::span<std::byte> mirror(std::span<const std::byte> message) const {
    return {work_->pinned.data() + (message.data() - work_->messages.data()), message.size()};
  }

  /// Copies what is sent to the mirror, and replaces both lists with their mirrors.
  void stage(std::span<const Send>& sends, std::span<const Receive>& receives) {
    sends_.clear();
    const std::byte* copied = nullptr;  // A result goes to several peers in a row.
    for (const Send& send : sends) {
      const std::span<std::byte> host = mirror(send.bytes);
      if (send.bytes.data() != copied) {
        copied = send.bytes.data();
        B::copy(work_->space, host.data(), copied, host.size());
      }
      sends_.push_back({send.peer, host});
    }
    for (const Receive& from : receives) receives_.push_back({from.peer, mirror(from.bytes)});
    batch_sizes_.push_back(receives.size());
    sends = sends_;
    receives = std::span{receives_}.last(receives.size());
  }

  void unstage_oldest() {
    Receive* const last = receives_.begin() + static_cast<std::ptrdiff_t>(batch_sizes_.front());
    for (Receive* receive = receives_.begin(); receive != last; ++receive) {
      const std::span<std::byte> host = receive->bytes;
      B::copy(work_->space, work_->messages.data() + (host.data() - work_->pinned.data()),
              host.data(), host.size());
    }
    receives_.erase(receives_.begin(), last);
    batch_sizes_.erase(batch_sizes_.begin());
  }

  // The copies use pinned memory: one to pageable memory would block with no timeout.
  void exchange_through_device(std::span<const Send> sends, std::span<const Receive> receives) {
    std::size_t total = 0;
    for (const Send& send : sends) total += send.bytes.size();
    const std::size_t sent = total;
    for (const Receive& receive : receives) total += receive.bytes.size();
    // Freeing memory waits for the device, also with no timeout.
    if (total > work_->pinned.size() || total > work_->control.size()) fence();
    std::byte* const host = work_->pinned.reserve(total);
    std::byte* const device = work_->control.reserve(total);

    sends_.clear();
    receives_.clear();
    std::size_t at = 0;
    for (const Send& send : sends) {
      std::memcpy(host + at, send.bytes.data(), send.bytes.size());
      sends_.push_back({send.peer, {device + at, send.bytes.size()}});
      at += send.bytes.size();
    }
    for (const Receive& receive : receives) {
      receives_.push_back({receive.peer, {device + at, receive.bytes.size()}});
      at += receive.bytes.size();
    }

    B::copy(work_->space, device, host, sent);
    start(sends_, receives_);
    B::copy(work_->space, host + sent, device + sent, total - sent);
    fence();

    at = sent;
    for (const Receive& receive : receives) {
      std::memcpy(receive.bytes.data(), host + at, receive.bytes.size());
      at += receive.bytes.size();
    }
  }

  T* transport_;
  Workspace<Space>* work_;
  Driver* const* driver_;
  bool staged_;
  std::size_t in_flight_ = 0;

  // When staging: the batch being posted, and the receives in flight with each batch's count.
  PodVector<Send> sends_;
  PodVector<Receive> receives_;
  PodVector<std::size_t> batch_sizes_;
};

}  // namespace qcomm::detail
