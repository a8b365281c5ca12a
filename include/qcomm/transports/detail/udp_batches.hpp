#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <qcomm/transports/detail/udp_socket.hpp>
#include <span>
#include <vector>

// Sends and receives many datagrams in each system call. Where the kernel has segmentation and
// receive offload, datagrams of one size to one peer also pass its network stack as one.

namespace qcomm::detail {

// From linux/udp.h, which older C libraries lack.
inline constexpr int udp_segment = 103;
inline constexpr int udp_gro = 104;

struct UdpMessage {
  sockaddr_in address{};
  iovec bytes{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};

  [[nodiscard]] mmsghdr header(std::size_t control_bytes) {
    mmsghdr made{};
    made.msg_hdr.msg_name = &address;
    made.msg_hdr.msg_namelen = sizeof address;
    made.msg_hdr.msg_iov = &bytes;
    made.msg_hdr.msg_iovlen = 1;
    made.msg_hdr.msg_control = control_bytes == 0 ? nullptr : control.data();
    made.msg_hdr.msg_controllen = control_bytes;
    return made;
  }
};

class UdpSender {
 public:
  UdpSender(const UdpSocket& socket, bool offloads)
      : socket_{&socket}, segments_{offloads && socket.set(SOL_UDP, udp_segment, 0)} {}

  [[nodiscard]] bool is_empty() const { return used_ == 0; }

  /// Where to write the datagram; empty if the kernel has no room.
  std::span<std::byte> add(const sockaddr_in& to, std::size_t size) {
    if (used_ == runs_.size() || filled_ + size > memory_.size()) {
      push();
      if (!is_empty()) return {};
    }
    if (!extends_last(to, size)) {
      runs_[used_++] = {{.address = to, .bytes = {memory_.data() + filled_, 0}}, size};
    }
    runs_[used_ - 1].message.bytes.iov_len += size;
    filled_ += size;
    return std::span{memory_}.subspan(filled_ - size, size);
  }

  void push() {
    while (sent_ < used_) {
      std::array<mmsghdr, most_runs> headers;
      std::size_t count = 0;
      for (std::size_t i = sent_; i < used_; ++i) headers[count++] = header_of(runs_[i]);
      const int sent = sendmmsg(socket_->file(), headers.data(), static_cast<unsigned>(count), 0);
      if (sent < 0 && errno == EAGAIN) return;
      sent_ += sent >= 0 ? static_cast<std::size_t>(sent) : recover(runs_[sent_]);
    }
    sent_ = used_ = filled_ = 0;
  }

 private:
  static constexpr std::size_t most_runs = 64;

  struct Run {
    UdpMessage message;
    std::size_t segment = 0;
  };

  /// Whether the datagram can join the last run. Only a run's last segment may be shorter.
  [[nodiscard]] bool extends_last(const sockaddr_in& to, std::size_t size) const {
    if (!segments_ || used_ == sent_) return false;
    const Run& last = runs_[used_ - 1];
    const std::size_t held = last.message.bytes.iov_len;
    return last.message.address.sin_port == to.sin_port &&
           last.message.address.sin_addr.s_addr == to.sin_addr.s_addr && size <= last.segment &&
           held % last.segment == 0 && held / last.segment < 64 && held + size <= 65000;
  }

  static mmsghdr header_of(Run& run) {
    if (run.message.bytes.iov_len == run.segment) return run.message.header(0);
    mmsghdr made = run.message.header(CMSG_SPACE(sizeof(std::uint16_t)));
    cmsghdr control{};
    control.cmsg_level = SOL_UDP;
    control.cmsg_type = udp_segment;
    control.cmsg_len = CMSG_LEN(sizeof(std::uint16_t));
    const auto segment = static_cast<std::uint16_t>(run.segment);
    std::memcpy(run.message.control.data(), &control, sizeof control);
    std::memcpy(run.message.control.data() + CMSG_LEN(0), &segment, sizeof segment);
    return made;
  }

  /// Handles `errno` after this run failed to send. Returns 0 to retry it, or 1 to move on.
  std::size_t recover(const Run& run) {
    if (errno == EINTR) return 0;
    // A full queue, a firewall or a route that is down: to the protocol, these are losses.
    if (errno == ENOBUFS || errno == EPERM || errno == EHOSTUNREACH || errno == ENETUNREACH)
      return 1;
    const auto [first, size] = run.message.bytes;
    // The device cannot segment after all, or the route's MTU is below the interface's. The kernel
    // fragments a single datagram that is too large, but refuses segments.
    const bool cannot_segment = errno == EIO || errno == EINVAL || errno == EMSGSIZE;
    if (size == run.segment || !cannot_segment) throw socket_error("sendmmsg");
    segments_ = false;
    for (std::size_t done = 0; done < size; done += run.segment) {
      sendto(socket_->file(), static_cast<std::byte*>(first) + done,
             std::min(run.segment, size - done), 0,
             reinterpret_cast<const sockaddr*>(&run.message.address), sizeof(sockaddr_in));
    }
    return 1;
  }

  const UdpSocket* socket_;
  bool segments_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(std::size_t{256} << 10);
  std::array<Run, most_runs> runs_{};
  std::size_t used_ = 0;
  std::size_t sent_ = 0;
  std::size_t filled_ = 0;
};

class UdpReceiver {
 public:
  struct Datagram {
    const sockaddr_in* from;
    std::span<const std::byte> bytes;
  };

  UdpReceiver(const UdpSocket& socket, bool offloads) : socket_{&socket} {
    if (offloads) socket.set(SOL_UDP, udp_gro, 1);
  }

  /// Returns the next of the datagrams that the latest `fetch` received.
  std::optional<Datagram> next() {
    if (left_.empty()) {
      if (taken_ == fetched_) return std::nullopt;
      open(taken_++);
    }
    const std::span<const std::byte> bytes = left_.first(std::min(segment_, left_.size()));
    left_ = left_.subspan(bytes.size());
    return Datagram{&messages_[taken_ - 1].address, bytes};
  }

  bool fetch() {
    for (std::size_t i = 0; i < slots; ++i) {
      messages_[i].bytes = {&memory_[i * slot_bytes], slot_bytes};
      headers_[i] = messages_[i].header(messages_[i].control.size());
    }
    const int count = recvmmsg(socket_->file(), headers_.data(), slots, 0, nullptr);
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw socket_error("recvmmsg");
    taken_ = 0;
    fetched_ = static_cast<std::size_t>(std::max(count, 0));
    return count > 0;
  }

 private:
  static constexpr std::size_t slots = 16;
  static constexpr std::size_t slot_bytes = std::size_t{64} << 10;

  void open(std::size_t slot) {
    left_ = std::span{memory_}.subspan(slot * slot_bytes, headers_[slot].msg_len);
    segment_ = left_.size();
    if (headers_[slot].msg_hdr.msg_controllen < CMSG_LEN(sizeof(int))) return;
    int segment = 0;  // No other control message was asked for.
    std::memcpy(&segment, messages_[slot].control.data() + CMSG_LEN(0), sizeof segment);
    if (segment > 0) segment_ = static_cast<std::size_t>(segment);
  }

  const UdpSocket* socket_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(slots * slot_bytes);
  std::array<UdpMessage, slots> messages_{};
  std::array<mmsghdr, slots> headers_{};
  std::span<const std::byte> left_;
  std::size_t segment_ = 0;
  std::size_t taken_ = 0;
  std::size_t fetched_ = 0;
};

}  // namespace qcomm::detail
