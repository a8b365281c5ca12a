#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/retire.hpp>
#include <qcomm/detail/util/shared_transport.hpp>
#include <qcomm/transports/detail/link_probe.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

// A transport over one of PyTorch's process groups. C++ reaches such a group through libtorch, and
// the Python package through the interpreter, so that it works with any version. Either is a
// `Group`:
//   rank, size                 as in MPI
//   start(sends, receives, tag)  starts messages, of which none is empty or for this rank, and
//                              returns a `Work`
//   wait(work, timeout)        completes it, or throws
//   largest(numbers)           an allreduce of two doubles

namespace qcomm::detail {

inline constexpr std::size_t group_message_bytes = std::size_t{256} << 10;

/// The tag after all that this process has used. They lie high, away from those of programs.
inline std::atomic<int> next_group_tag = 0x71000000;

template <class Group>
class GroupChannel final : LinkProbe {
 public:
  /// Collective. Each channel has a tag of its own, so that several can work at once.
  GroupChannel(Group given, Seconds timeout)
      : LinkProbe{given.rank, given.size, group_message_bytes / 4},
        group{std::move(given)},
        timeout_{timeout} {
    check_timeout(name, timeout);
    if (group.size == 1) return;
    tag_ = static_cast<int>(largest({static_cast<double>(next_group_tag), 0})[0]);
    next_group_tag = std::max<int>(next_group_tag, tag_ + 1);
    bandwidth_delay_product = measure();
  }

  ~GroupChannel() { abandon(); }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    check_usable();
    list(sends, sends_);
    list(receives, receives_);
    const auto* own = sends.data();
    for (const Receive& receive : receives) {
      if (receive.peer != group.rank) continue;
      own = std::find_if(own, sends.data() + sends.size(),
                         [&](const Send& send) { return send.peer == group.rank; });
      if (own == sends.data() + sends.size() || own->bytes.size() != receive.bytes.size())
        throw InvalidArgument(
            text(name, ": a rank's message to itself must be received in its batch"));
      copy_bytes(own++->bytes, receive.bytes.data());
    }
    attempt([&] { batches_->push_back(group.start(sends_, receives_, tag_)); });
  }

  void wait() {
    check_usable();
    if (batches_->empty()) throw InvalidArgument(text(name, ": no batch is in flight"));
    attempt([&] { group.wait(batches_->front(), timeout_); });
    batches_->pop_front();
  }

  /// Messages cannot be cancelled, so their work is never destroyed.
  void abandon() {
    has_failed_ = true;
    if (batches_ && !batches_->empty()) retire(batches_.release());
  }

  static constexpr const char* name = "ProcessGroupTransport";
  Group group;
  std::size_t bandwidth_delay_product = 0;

 private:
  using Batches = std::deque<typename Group::Work>;

  void check_usable() const {
    check_process(name, process_);
    if (has_failed_) throw TransportError(text(name, " has failed, and cannot be used again"));
  }

  template <class Message>
  void list(std::span<const Message> all, std::vector<Message>& remote) const {
    remote.clear();
    for (const Message& message : all) {
      check_peer(name, message.peer, group.size);
      if (message.peer != group.rank && !message.bytes.empty()) remote.push_back(message);
    }
  }

  /// A group has no type of its own for a timeout.
  template <class Step>
  void attempt(const Step& step) {
    const double start = steady_seconds();
    try {
      step();
    } catch (const std::exception& error) {
      abandon();
      if (steady_seconds() - start >= 0.99 * timeout_.count())
        throw timed_out(group.rank, timeout_, "a message of its process group");
      throw TransportError(
          text("rank ", group.rank, "'s process group has failed: ", error.what()));
    }
  }

  void send_and_confirm(std::span<std::byte> sent, std::size_t messages) override {
    std::array<std::byte, 2> marks{};
    const std::span mark{marks.data(), 1};
    if (sent.empty()) sent = mark;
    std::vector<Receive> arriving;
    for (std::size_t i = 1; i <= messages; ++i)
      arriving.push_back({previous, {sent.data() + i * sent.size(), sent.size()}});
    post(std::vector(messages, Send{next, sent}), arriving);
    wait();
    post(std::array{Send{previous, mark}}, std::array{Receive{next, std::span{marks}.last(1)}});
    wait();
  }

  std::array<double, 2> largest(std::array<double, 2> own) override {
    attempt([&] { group.largest(own); });
    return own;
  }

  Seconds timeout_;
  Process process_;
  int tag_ = 0;
  bool has_failed_ = false;
  std::unique_ptr<Batches> batches_ = std::make_unique<Batches>();
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
};

/// `HostTransport` gives the contract of its members.
template <class Group>
class GroupTransport : public SharedTransport {
 public:
  GroupTransport(Group group, Seconds timeout)
      : channel_{std::make_shared<GroupChannel<Group>>(std::move(group), timeout)} {}

  // Moving copies, so that no transport is ever empty.
  GroupTransport(const GroupTransport&) = default;
  GroupTransport& operator=(const GroupTransport&) = default;
  ~GroupTransport() = default;

  [[nodiscard]] int rank() const { return channel_->group.rank; }
  [[nodiscard]] int size() const { return channel_->group.size; }
  [[nodiscard]] std::string describe() const {
    return text(GroupChannel<Group>::name, "(ranks=", size(), ")");
  }
  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    return on_device ? 0 : group_message_bytes;
  }
  [[nodiscard]] std::size_t bandwidth_delay_product() const {
    return channel_->bandwidth_delay_product;
  }
  static bool allows_any_thread() { return true; }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    channel_->post(sends, receives);
  }
  void wait() { channel_->wait(); }

  /// Gloo cannot be asked whether a message has arrived, so this blocks. A started call then waits
  /// on its worker's thread.
  bool wait_while(const Patience& /*patience*/) {
    wait();
    return true;
  }

  void abandon() { channel_->abandon(); }

 private:
  std::shared_ptr<GroupChannel<Group>> channel_;
};

/// A group takes whole milliseconds, and 0 for its own default.
inline std::chrono::milliseconds in_milliseconds(Seconds timeout) {
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::min<Seconds>(timeout, std::chrono::years{1}));
}

}  // namespace qcomm::detail
