#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/detail/engine/driver.hpp>
#include <qcomm/detail/engine/workspace.hpp>
#include <qcomm/detail/protocols/ports.hpp>
#include <span>
#include <string_view>

namespace qcomm::detail {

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

/// Staging would have to copy the largest size that a message may have.
template <class Space, class T>
bool receives_up_to(const T& transport) {
  if constexpr (requires { transport.receives_up_to(); }) {
    return transport.receives_up_to() && !stages_through_host<Space>(transport);
  } else {
    return false;
  }
}

template <class Space, class T>
std::string_view describe_path(const T& transport) {
  if (!Backend<Space>::is_device) return "";
  return stages_through_host<Space>(transport) ? ", staged through pinned host memory"
                                               : ", direct from device memory";
}

/// A transport that the host drives. It knows nothing of the instance, so a device is fenced
/// before each batch. Staged messages pass through a pinned mirror of the message memory.
template <class T, class Space>
class HostLink final : public Link {
  using B = Backend<Space>;

 public:
  static constexpr bool can_sum = SummingTransport<T> && !B::is_device;

  HostLink(T& transport, Workspace<Space>& work, Stats& stats, Driver* driver)
      : Link{transport.rank(), transport.size(), stats},
        transport_{&transport},
        work_{&work},
        driver_{driver},
        staged_{stages_through_host<Space>(transport)} {}

  std::byte* reserve(std::size_t bytes) override {
    if (staged_) work_->pinned.reserve(bytes);
    return work_->messages.reserve(bytes);
  }

  [[nodiscard]] bool prefers_sum([[maybe_unused]] std::size_t bytes) const override {
    if constexpr (can_sum) {
      return transport_->prefers_sum(bytes);
    } else {
      return false;
    }
  }

 private:
  void start(std::span<const Send> sends, std::span<const Receive> receives) override {
    if (staged_) {
      sends = stage(sends);
      receives = expect(receives);
    }
    if (B::is_device && (!sends.empty() || !receives.empty())) fence();
    drive(driver_, [&] { transport_->post(sends, receives); });
  }

  void start_sum([[maybe_unused]] std::span<std::uint32_t> words) override {
    if constexpr (can_sum) drive(driver_, [&] { transport_->post_sum(words); });
  }

  void finish_oldest() override {
    wait();
    if (staged_) deliver_oldest();
  }

  void exchange_on_host(std::span<const Send> sends, std::span<const Receive> receives) override {
    drive(driver_, [&] { transport_->post(sends, receives); });
    wait();
  }

  void fence() override { B::fence(work_->space); }

  void wait() {
    await(driver_, [&](const Patience* patience) {
      if constexpr (WaitsPatiently<T>) {
        if (patience != nullptr) return transport_->wait_while(*patience);
      }
      if (patience == nullptr) transport_->wait();
      return patience == nullptr;
    });
  }

  [[nodiscard]] std::span<std::byte> mirror(std::span<const std::byte> message) const {
    return {work_->pinned.data() + (message.data() - work_->messages.data()), message.size()};
  }

  std::span<const Send> stage(std::span<const Send> sends) {
    work_->sends.clear();
    const std::byte* copied = nullptr;  // A sealed message goes to several peers in a row.
    for (const Send& send : sends) {
      const std::span<std::byte> host = mirror(send.bytes);
      if (send.bytes.data() != copied) {
        copied = send.bytes.data();
        B::copy(work_->space, host.data(), copied, host.size());
      }
      work_->sends.push_back({send.peer, host});
    }
    return work_->sends;
  }

  std::span<const Receive> expect(std::span<const Receive> receives) {
    for (const Receive& receive : receives) {
      work_->receives.push_back({receive.peer, mirror(receive.bytes)});
    }
    work_->batch_sizes.push_back(receives.size());
    return std::span{work_->receives}.last(receives.size());
  }

  void deliver_oldest() {
    const auto first = work_->receives.begin();
    const auto last = first + static_cast<std::ptrdiff_t>(work_->batch_sizes.front());
    for (auto receive = first; receive != last; ++receive) {
      const std::span<std::byte> host = receive->bytes;
      B::copy(work_->space, work_->messages.data() + (host.data() - work_->pinned.data()),
              host.data(), host.size());
    }
    work_->receives.erase(first, last);
    work_->batch_sizes.erase(work_->batch_sizes.begin());
  }

  T* transport_;
  Workspace<Space>* work_;
  Driver* driver_;
  bool staged_;
};

/// A transport that works in order with the instance, so that the host waits only at the end of a
/// call and for the small messages that it reads itself.
template <class T, class Space>
class StreamLink final : public Link {
  using B = Backend<Space>;

 public:
  static constexpr bool can_sum = SummingTransport<T>;

  StreamLink(T& transport, Workspace<Space>& work, Stats& stats, Driver* driver)
      : Link{transport.rank(), transport.size(), stats},
        transport_{&transport},
        work_{&work},
        driver_{driver} {}

  std::byte* reserve(std::size_t bytes) override { return work_->messages.reserve(bytes); }
  void clear_stream() override { complete(); }

  [[nodiscard]] bool prefers_sum([[maybe_unused]] std::size_t bytes) const override {
    if constexpr (can_sum) {
      return transport_->prefers_sum(bytes);
    } else {
      return false;
    }
  }

 private:
  void start(std::span<const Send> sends, std::span<const Receive> receives) override {
    drive(driver_, [&] { transport_->post(work_->space, sends, receives); });
  }

  void start_sum([[maybe_unused]] std::span<std::uint32_t> words) override {
    if constexpr (can_sum) drive(driver_, [&] { transport_->post_sum(work_->space, words); });
  }

  void finish_oldest() override {}

  // The copies use pinned memory: one to pageable memory would block with no timeout.
  void exchange_on_host(std::span<const Send> sends, std::span<const Receive> receives) override {
    std::size_t total = 0;
    for (const Send& send : sends) total += send.bytes.size();
    const std::size_t sent = total;
    for (const Receive& receive : receives) total += receive.bytes.size();
    // Freeing memory waits for the device, also with no timeout.
    if (total > work_->pinned.size() || total > work_->control.size()) fence();
    std::byte* const host = work_->pinned.reserve(total);
    std::byte* const device = work_->control.reserve(total);

    work_->sends.clear();
    work_->receives.clear();
    std::size_t at = 0;
    for (const Send& send : sends) {
      std::memcpy(host + at, send.bytes.data(), send.bytes.size());
      work_->sends.push_back({send.peer, {device + at, send.bytes.size()}});
      at += send.bytes.size();
    }
    for (const Receive& receive : receives) {
      work_->receives.push_back({receive.peer, {device + at, receive.bytes.size()}});
      at += receive.bytes.size();
    }
    B::copy(work_->space, device, host, sent);
    start(work_->sends, work_->receives);
    B::copy(work_->space, host + sent, device + sent, total - sent);
    fence();
    at = sent;
    for (const Receive& receive : receives) {
      std::memcpy(receive.bytes.data(), host + at, receive.bytes.size());
      at += receive.bytes.size();
    }
  }

  void fence() override {
    await(driver_, [&](const Patience* patience) {
      if constexpr (WaitsPatiently<T>) {
        if (patience != nullptr) return transport_->fence_while(work_->space, *patience);
      }
      if (patience == nullptr) transport_->fence(work_->space);
      return patience == nullptr;
    });
  }

  T* transport_;
  Workspace<Space>* work_;
  Driver* driver_;
};

template <class T, class Space>
using LinkFor = std::conditional_t<StreamTransport<T>, StreamLink<T, Space>, HostLink<T, Space>>;

}  // namespace qcomm::detail
