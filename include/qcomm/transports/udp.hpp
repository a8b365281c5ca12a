#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <qcomm/transports/detail/udp_port.hpp>
#include <qcomm/transports/mpi.hpp>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace qcomm {

/// The settings of a `UdpTransport`.
struct UdpOptions {
  std::string interface = "lo";  ///< The network interface to bind. It may differ between ranks.
  /// How long to wait for a silent peer before `Timeout` is thrown. The default is 10 minutes.
  std::chrono::duration<double> timeout = detail::default_timeout;
  /// The size of the largest datagram, from 576 up. With 0 it is what the interface's MTU allows,
  /// up to 8,972.
  std::size_t datagram_bytes = 0;
  bool offload = true;  ///< Whether to use the kernel's segmentation and receive offload.
};

/// Sends a `Deadline`'s chunks as UDP datagrams over IPv4, on Linux. The exchange of addresses,
/// messages that must not be lost, and all other reducers go through MPI. It neither encrypts nor
/// authenticates, so use it on a trusted network only.
class UdpTransport : public MpiTransport {
 public:
  /// Every rank of `comm` must call it. It throws what `MpiTransport` throws. All ranks also throw
  /// `InvalidArgument` if any cannot bind its interface, names the loopback interface while the
  /// ranks are on several hosts, or has a `datagram_bytes` out of range.
  explicit UdpTransport(MPI_Comm comm, const UdpOptions& options = {})
      : MpiTransport{comm, {.timeout = options.timeout}}, udp_{options} {
    // This also makes MPI connect every pair, so a later notice needs no further call to leave.
    static_cast<void>(meet());
  }

  /// Returns its name, the number of ranks and the interface.
  [[nodiscard]] std::string describe() const {
    return detail::text("UdpTransport(ranks=", size(), ", interface=", udp_.interface, ")");
  }

  /// Opens a `Port` on MPI, or if `may_lose` on a new UDP socket. In that case it waits for every
  /// rank, and throws what the constructor throws.
  std::unique_ptr<Port> open_port(Stats& stats, bool may_lose) {
    if (!may_lose) return MpiTransport::open_port(stats, false);
    auto [socket, endpoints] = meet();
    return std::make_unique<detail::UdpPort>(std::move(socket), std::move(endpoints), rank(),
                                             udp_.offload, MpiTransport::open_port(stats, false),
                                             stats);
  }

 private:
  struct Greeting {
    detail::UdpEndpoint endpoint;
    std::array<char, 232> fault{};
  };

  /// Binds a socket, and tells all ranks where it is. What fails on one rank throws on all.
  std::pair<std::unique_ptr<detail::UdpSocket>, std::vector<detail::UdpEndpoint>> meet() {
    // After a timeout MPI may still write to these.
    auto greetings = std::make_unique<std::vector<Greeting>>(static_cast<std::size_t>(size()));
    Greeting& own = (*greetings)[static_cast<std::size_t>(rank())];
    std::unique_ptr<detail::UdpSocket> socket;
    try {
      socket = std::make_unique<detail::UdpSocket>(udp_.interface);
      own.endpoint = endpoint_of(*socket);
    } catch (const std::exception& error) {
      std::string_view{error.what()}.copy(own.fault.data(), own.fault.size() - 1);
    }
    try {
      share(*greetings);
    } catch (const Error&) {
      abandon();
      detail::retire(greetings.release());
      throw;
    }
    std::vector<detail::UdpEndpoint> endpoints;
    for (const Greeting& greeting : *greetings) {
      if (greeting.fault[0] != '\0') {
        throw InvalidArgument(detail::text("rank ", endpoints.size(), ": ", greeting.fault.data()));
      }
      endpoints.push_back(greeting.endpoint);
    }
    return {std::move(socket), std::move(endpoints)};
  }

  [[nodiscard]] detail::UdpEndpoint endpoint_of(const detail::UdpSocket& socket) const {
    const bool is_loopback = ntohl(socket.address().sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (is_loopback && std::ranges::max(hosts()) != 0) {
      throw InvalidArgument(detail::text(
          "UdpTransport: the ranks are on several hosts, which \"", udp_.interface,
          "\" does not reach; name the interface between them, as in {.interface = \"eth0\"}"));
    }
    const std::size_t largest = std::min<std::size_t>(socket.largest_datagram(), 65000);
    const std::size_t bytes =
        udp_.datagram_bytes != 0 ? udp_.datagram_bytes : std::min<std::size_t>(largest, 8972);
    if (bytes < detail::least_packet_bytes || bytes > largest) {
      throw InvalidArgument(detail::text("UdpTransport: datagram_bytes is ", bytes, "; use ",
                                         detail::least_packet_bytes, " to ", largest));
    }
    return {socket.address(), std::random_device{}(), static_cast<std::uint32_t>(bytes)};
  }

  void share(std::span<Greeting> greetings) {
    const auto of = [&](int member) {
      return std::as_writable_bytes(greetings.subspan(static_cast<std::size_t>(member), 1));
    };
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      sends.push_back({peer, of(rank())});
      receives.push_back({peer, of(peer)});
    }
    post(sends, receives);
    wait();
  }

  UdpOptions udp_;
};

}  // namespace qcomm
