#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <qcomm/core/port.hpp>
#include <qcomm/detail/util/backoff.hpp>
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
template <class Channel>
class MpiPort final : public Port {
 public:
  MpiPort(std::shared_ptr<Channel> channel, Seconds timeout)
      : channel_{std::move(channel)},
        tag_{channel_->open_tag()},
        traits_{.packet_bytes = sure_packet_bytes,
                .capacity =
                    packets_for_a_peer(*channel_) * static_cast<std::size_t>(channel_->size() - 1),
                .timeout = timeout.count()} {}

  MpiPort(const MpiPort&) = delete;
  MpiPort& operator=(const MpiPort&) = delete;

  ~MpiPort() override {
    if (!channel_->may_call_mpi()) return;
    for (Slots* const slots : {&sends_, &receives_}) {
      bool is_in_use = false;
      for (Slot& slot : *slots) {
        int done = 0;
        MPI_Test(&slot.request, &done, MPI_STATUS_IGNORE);
        if (slot.request == MPI_REQUEST_NULL) continue;
        MPI_Request_free(&slot.request);
        is_in_use = true;
      }
      if (is_in_use) retire(new (std::nothrow) Slots{std::move(*slots)});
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
    if (spare_.empty() && is_due_for_a_look(sends_.size(), sends_left_)) reap_sends();
  }

  std::optional<Packet> receive(double until) override {
    channel_->check_usable();
    spare_.splice(spare_.begin(), delivered_);
    for (bool is_first = true;;) {
      if (auto packet = next_packet()) {
        idle_until_ = -1;
        return packet;
      }
      const double time = now();
      if (finds_failure(time)) continue;
      // The protocols cut a long wait into many calls, which count as one.
      if (std::exchange(is_first, false) && time > idle_until_ + 1e-3) idle_since_ = time;
      if (until > 0) idle_until_ = time;
      if (reap_sends() || time >= until) return std::nullopt;
      pause(time - idle_since_, until - time);
    }
  }

  [[nodiscard]] bool is_sending(int peer) override {
    return std::ranges::any_of(sends_, [&](const Slot& slot) { return slot.peer == peer; });
  }

  void close() override { channel_->close_tag(tag_); }

 private:
  struct Slot {
    std::vector<std::byte> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = 0;
    int size = 0;
  };
  using Slots = std::list<Slot>;

  /// Credits come back in bunches, and packets may be half empty, so it allows four round trips.
  static std::size_t packets_for_a_peer(const Channel& channel) {
    return std::max<std::size_t>(32, 4 * channel.bandwidth_delay_product() / sure_packet_bytes);
  }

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

  /// Frees completed sends. It uses one `MPI_Testsome`, since each MPI call may yield the core.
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
    sends_left_ = sends_.size();
    return done > 0;
  }

  /// Takes one completed receive, keeping each sender's order. A long message may stall until its
  /// sender calls MPI again, but that delays only the same sender's later messages.
  bool deliver_one() {
    indices_.clear();
    for (auto slot = receives_.begin(); slot != receives_.end(); ++slot) {
      if (std::find(indices_.begin(), indices_.end(), slot->peer) != indices_.end()) continue;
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
      if (!match() && !match()) return std::nullopt;  // A failed probe drives MPI's progress.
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

  /// Returns whether it has just found that a peer has failed. The next call throws, so that the
  /// packets which that peer sent first, and which may say why, are delivered before.
  bool finds_failure(double time) {
    if (failed_ != Channel::none) throw peer_has_failed(channel_->rank(), failed_);
    if (time < look_at_) return false;
    look_at_ = time + 1e-3;
    failed_ = channel_->find_failed();
    return failed_ != Channel::none;
  }

  static void pause(double waited, double most) {
    if (waited < 2e-3) return std::this_thread::yield();
    // Ranks that compute may need this core, so it sleeps sooner than a batch's wait does.
    std::this_thread::sleep_for(Seconds{std::min(most, std::clamp(waited / 64, 200e-6, 1e-3))});
  }

  std::shared_ptr<Channel> channel_;
  int tag_;
  Traits traits_;
  int failed_ = Channel::none;
  double look_at_ = 0;
  double idle_since_ = 0;
  double idle_until_ = -1;  ///< When a wait last found nothing, or -1 if a packet has come since.
  Slots sends_;
  std::size_t sends_left_ = 0;  // By the latest `reap_sends`.
  Slots receives_;
  Slots delivered_;
  Slots spare_;
  std::vector<MPI_Request> requests_;
  std::vector<int> indices_;
};

}  // namespace qcomm::detail
