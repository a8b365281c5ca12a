#pragma once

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

struct UdpOptions {
  std::string interface = "lo";  ///< The only one that is bound. It may differ between ranks.
  std::chrono::duration<double> timeout = detail::default_timeout;  ///< For one silent peer.
  std::size_t datagram_bytes = 0;  ///< The largest; 0 takes the interface's MTU, up to 8,972.
  bool offload = true;             ///< Segmentation and receive offload, where the kernel has them.
};

/// Sends a `Deadline`'s chunks as UDP datagrams over IPv4, on Linux. The rendezvous, what must not
/// be lost, and all other reducers go through MPI. It neither encrypts nor authenticates, so use it
/// on a trusted network only. Constructing it is collective.
class UdpTransport : public MpiTransport {
 public:
  explicit UdpTransport(MPI_Comm comm, const UdpOptions& options = {})
      : MpiTransport{comm, {.timeout = options.timeout}}, udp_{options} {
    // This also makes MPI connect every pair, so a later notice needs no further call to leave.
    static_cast<void>(meet());
  }

  [[nodiscard]] std::string describe() const {
    return detail::text("UdpTransport(ranks=", size(), ", interface=", udp_.interface, ")");
  }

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
      detail::retire(std::move(greetings));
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
