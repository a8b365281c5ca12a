#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/util/clock.hpp>
#include <qcomm/detail/util/copy_bytes.hpp>
#include <qcomm/detail/util/retire.hpp>
#include <qcomm/transports/detail/mpi_channel.hpp>
#include <thread>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// Packets as MPI messages with a tag of their own. MPI cannot cancel a send or a matched receive,
/// so each lies in a slot of this port, and nothing waits for one to complete.
class MpiPort final : public Port {
 public:
  MpiPort(std::shared_ptr<MpiChannel> channel, Seconds timeout)
      : channel_{std::move(channel)},
        tag_{channel_->open_tag()},
        traits_{.packet_bytes = sure_packet_bytes,
                .capacity = 32 * static_cast<std::size_t>(channel_->size() - 1),
                .timeout = timeout.count()} {}

  MpiPort(const MpiPort&) = delete;
  MpiPort& operator=(const MpiPort&) = delete;

  ~MpiPort() override {
    if (!mpi_is_running()) return;
    for (Slots* const slots : {&sends_, &receives_}) {
      bool is_in_use = false;
      for (Slot& slot : *slots) {
        if (slot.request != MPI_REQUEST_NULL) MPI_Request_free(&slot.request);
        is_in_use = true;
      }
      if (is_in_use) retire(std::unique_ptr<Slots>{new (std::nothrow) Slots{std::move(*slots)}});
    }
  }

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] double now() override { return steady_seconds(); }

  void send_surely(int peer, std::span<const std::byte> head,
                   std::span<const std::byte> body) override {
    channel_->check_usable();
    Slot& slot = take_slot(sends_, peer, head.size() + body.size());
    copy_bytes(body, copy_bytes(head, slot.bytes.data()));
    check_mpi(MPI_Isend(slot.bytes.data(), slot.size, MPI_BYTE, peer, tag_, channel_->comm(),
                        &slot.request),
              "MPI_Isend");
    if (spare_.empty()) reap_sends();
  }

  std::optional<Packet> receive(double until) override {
    channel_->check_usable();
    spare_.splice(spare_.begin(), delivered_);
    for (double start = -1;;) {
      if (auto packet = next_packet()) return packet;
      const bool sent_some = reap_sends();
      const double time = until > 0 ? now() : 0;
      if (sent_some || time >= until) return std::nullopt;
      if (start < 0) start = time;
      if (time - start < 2e-3) {
        std::this_thread::yield();
      } else {  // Ranks that compute may need this core.
        std::this_thread::sleep_for(Seconds{std::min({until - time, (time - start) / 8, 200e-6})});
      }
    }
  }

  [[nodiscard]] bool is_sending(int peer) override {
    return std::ranges::any_of(sends_, [&](const Slot& slot) { return slot.peer == peer; });
  }

  void close() override { channel_->close_tag(); }

 private:
  struct Slot {
    std::vector<std::byte> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = 0;
    int size = 0;
  };
  using Slots = std::list<Slot>;

  Slot& take_slot(Slots& into, int peer, std::size_t size) {
    if (spare_.empty()) spare_.emplace_back();
    into.splice(into.end(), spare_, spare_.begin());
    Slot& slot = into.back();
    if (slot.bytes.size() < size) slot.bytes.resize(std::max(size, traits_.packet_bytes));
    slot.peer = peer;
    slot.size = static_cast<int>(size);
    return slot;
  }

  static bool is_complete(Slot& slot) {
    int done = 0;
    check_mpi(MPI_Test(&slot.request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    return done != 0;
  }

  /// One question for all, since each may give up the core.
  bool reap_sends() {
    if (sends_.empty()) return false;
    requests_.clear();
    for (const Slot& slot : sends_) requests_.push_back(slot.request);
    indices_.resize(requests_.size());
    int done = 0;
    check_mpi(MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &done,
                           indices_.data(), MPI_STATUSES_IGNORE),
              "MPI_Testsome");
    auto slot = sends_.begin();
    for (MPI_Request request : requests_) {
      const auto here = slot++;
      here->request = request;
      if (request == MPI_REQUEST_NULL) spare_.splice(spare_.begin(), sends_, here);
    }
    return done > 0;
  }

  /// A long message may stall until its sender calls MPI again. It holds up only that sender's.
  bool deliver_one() {
    indices_.clear();
    for (auto slot = receives_.begin(); slot != receives_.end(); ++slot) {
      if (std::ranges::find(indices_, slot->peer) != indices_.end()) continue;
      if (is_complete(*slot)) {
        delivered_.splice(delivered_.begin(), receives_, slot);
        return true;
      }
      indices_.push_back(slot->peer);
    }
    return false;
  }

  std::optional<Packet> next_packet() {
    while (!deliver_one()) {
      if (!match() && !match()) return std::nullopt;  // A probe that fails makes MPI look.
    }
    const Slot& slot = delivered_.front();
    return Packet{slot.peer, std::span{slot.bytes}.first(static_cast<std::size_t>(slot.size))};
  }

  bool match() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check_mpi(MPI_Improbe(MPI_ANY_SOURCE, tag_, channel_->comm(), &found, &message, &status),
              "MPI_Improbe");
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Slot& slot = take_slot(receives_, status.MPI_SOURCE, static_cast<std::size_t>(size));
    check_mpi(MPI_Imrecv(slot.bytes.data(), size, MPI_BYTE, &message, &slot.request), "MPI_Imrecv");
    return true;
  }

  std::shared_ptr<MpiChannel> channel_;
  int tag_;
  Traits traits_;
  Slots sends_;
  Slots receives_;
  Slots delivered_;
  Slots spare_;
  std::vector<MPI_Request> requests_;
  std::vector<int> indices_;
};

}  // namespace qcomm::detail
