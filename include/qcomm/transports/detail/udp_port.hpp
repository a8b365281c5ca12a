#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/transports/detail/udp_batches.hpp>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Begins each datagram. The token is drawn for each port, and tells its datagrams from strays. It
/// is no defence against someone who can read them.
struct UdpLabel {
  std::uint32_t token = 0;
  std::uint32_t sender = 0;
};

/// What ranks tell each other at the rendezvous.
struct UdpEndpoint {
  sockaddr_in address{};
  std::uint32_t token = 0;
  std::uint32_t datagram_bytes = 0;
};

/// Sends packets as UDP datagrams. Those that must arrive go through a second, reliable port.
class UdpPort final : public Port {
 public:
  UdpPort(std::unique_ptr<UdpSocket> socket, std::vector<UdpEndpoint> endpoints, int rank,
          bool offloads, std::unique_ptr<Port> control, Stats& stats)
      : socket_{std::move(socket)},
        sender_{*socket_, offloads},
        receiver_{*socket_, offloads},
        endpoints_{std::move(endpoints)},
        rank_{static_cast<std::uint32_t>(rank)},
        control_{std::move(control)},
        stats_{&stats} {
    const std::size_t bytes =
        std::ranges::min(endpoints_, {}, &UdpEndpoint::datagram_bytes).datagram_bytes;
    traits_ = {bytes - sizeof(UdpLabel), socket_->capacity(bytes), true,
               control_->traits().timeout};
  }

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] double now() override { return steady_seconds(); }

  void send_surely(int peer, std::span<const std::byte> head,
                   std::span<const std::byte> body) override {
    push();
    control_->send_surely(peer, head, body);
  }

  bool send(int peer, std::span<const std::byte> head, std::span<const std::byte> body) override {
    const UdpEndpoint& to = endpoints_[static_cast<std::size_t>(peer)];
    const UdpLabel label{to.token, rank_};
    const std::span<std::byte> room =
        sender_.add(to.address, sizeof label + head.size() + body.size());
    if (room.empty()) return false;
    std::memcpy(room.data(), &label, sizeof label);
    copy_bytes(body, copy_bytes(head, room.data() + sizeof label));
    stats_->wire_bytes += sizeof label;
    return true;
  }

  void push() override { sender_.push(); }

  std::optional<Packet> receive(double until) override {
    for (;;) {
      while (const auto datagram = receiver_.next()) {
        if (const auto packet = unwrap(*datagram)) return packet;
      }
      push();
      // Polling the reliable port costs more than a system call and rarely finds a packet.
      const double time = now();
      if (time >= control_due_) {
        if (const auto packet = control_->receive(0)) return packet;
        control_due_ = time + 1e-3;
      }
      if (!receiver_.fetch()) {
        if (time >= until) return std::nullopt;
        socket_->wait(std::min(until, control_due_) - time, !sender_.is_empty());
      } else if (time >= until && ++fetches_in_vain_ > 64) {  // Strays cannot hold up a deadline.
        fetches_in_vain_ = 0;
        return std::nullopt;
      }
    }
  }

  [[nodiscard]] bool is_sending(int peer) override { return control_->is_sending(peer); }
  void close() override { control_->close(); }

 private:
  std::optional<Packet> unwrap(const UdpReceiver::Datagram& datagram) {
    UdpLabel label;
    if (datagram.bytes.size() < sizeof label) {
      ++stats_->packets.truncated;
      return std::nullopt;
    }
    std::memcpy(&label, datagram.bytes.data(), sizeof label);
    if (label.token != endpoints_[rank_].token || label.sender >= endpoints_.size() ||
        datagram.from->sin_port != endpoints_[label.sender].address.sin_port ||
        datagram.from->sin_addr.s_addr != endpoints_[label.sender].address.sin_addr.s_addr) {
      ++stats_->packets.foreign;
      return std::nullopt;
    }
    fetches_in_vain_ = 0;
    return Packet{static_cast<int>(label.sender), datagram.bytes.subspan(sizeof label)};
  }

  std::unique_ptr<UdpSocket> socket_;
  UdpSender sender_;
  UdpReceiver receiver_;
  std::vector<UdpEndpoint> endpoints_;
  std::uint32_t rank_;
  std::unique_ptr<Port> control_;
  Stats* stats_;
  Traits traits_;
  double control_due_ = 0;
  int fetches_in_vain_ = 0;
};

}  // namespace qcomm::detail
