#pragma once

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace qcomm::detail {

inline TransportError socket_error(const char* function) {
  return TransportError{
      text("UdpTransport: ", function, " failed: ", std::generic_category().message(errno))};
}

/// The IPv4 address of an interface, in network order.
inline std::uint32_t address_of(const std::string& interface) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw socket_error("getifaddrs");
  std::string known;
  sockaddr_in found{};
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    known += text(known.empty() ? "" : ", ", entry->ifa_name);
    if (interface == entry->ifa_name && found.sin_family == 0) {
      std::memcpy(&found, entry->ifa_addr, sizeof found);
    }
  }
  freeifaddrs(list);
  if (found.sin_family != 0) return found.sin_addr.s_addr;
  throw InvalidArgument(text("UdpTransport: there is no interface \"", interface,
                             "\" with an IPv4 address; this host has ", known));
}

/// A socket on one interface's address, with a port that the kernel chooses. It never blocks.
class UdpSocket {
 public:
  explicit UdpSocket(const std::string& interface) {
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = address_of(interface);
    file_.number = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (file() < 0) throw socket_error("socket");
    auto* const name = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    if (bind(file(), name, size) != 0) throw socket_error("bind");
    if (getsockname(file(), name, &size) != 0) throw socket_error("getsockname");
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(file(), SIOCGIFMTU, &request) != 0) throw socket_error("reading the MTU");
    largest_ = static_cast<std::size_t>(request.ifr_mtu) - 28;
    // A router whose MTU is lower would drop a datagram that it may not fragment, and its report of
    // that is often filtered.
    set(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    set(SOL_SOCKET, SO_RCVBUF, 8 << 20);
    set(SOL_SOCKET, SO_SNDBUF, 8 << 20);
  }

  [[nodiscard]] int file() const { return file_.number; }
  [[nodiscard]] const sockaddr_in& address() const { return address_; }
  [[nodiscard]] std::size_t largest_datagram() const { return largest_; }

  bool set(int level, int option, int value) const {
    return setsockopt(file(), level, option, &value, sizeof value) == 0;
  }

  /// How many datagrams the receive buffer holds. The kernel silently caps the size that was
  /// requested, and counts its own overhead for each datagram against it.
  [[nodiscard]] std::size_t capacity(std::size_t datagram_bytes) const {
    int bytes = 0;
    socklen_t size = sizeof bytes;
    if (getsockopt(file(), SOL_SOCKET, SO_RCVBUF, &bytes, &size) != 0) {
      throw socket_error("getsockopt");
    }
    return static_cast<std::size_t>(bytes) / (2 * datagram_bytes + 512);
  }

  void wait(double seconds, bool for_room_too) const {
    pollfd wanted{file(), static_cast<short>(POLLIN | (for_room_too ? POLLOUT : 0)), 0};
    const timespec time{0, static_cast<long>(std::clamp(seconds, 0.0, 0.5) * 1e9)};
    if (ppoll(&wanted, 1, &time, nullptr) < 0 && errno != EINTR) throw socket_error("ppoll");
  }

 private:
  struct File {
    File() = default;
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File() {
      if (number >= 0) ::close(number);
    }
    int number = -1;
  };

  File file_;
  sockaddr_in address_{};
  std::size_t largest_ = 0;
};

}  // namespace qcomm::detail
