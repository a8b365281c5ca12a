#pragma once

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/transports/detail/mpi_calls.hpp>
#include <qcomm/transports/detail/mpi_link_probe.hpp>
#include <span>

namespace qcomm::detail {

/// A private duplicate of a communicator, and the batches in flight on it.
class MpiChannel {
 public:
  static constexpr int none = -1;

  __attribute__((cold)) explicit MpiChannel(MPI_Comm comm)
      : is_from_session_{is_from_session(comm)} {
    check_communicator("MpiTransport", comm);
    idle_barrier(comm);
    check_mpi(MPI_Comm_dup(comm, &comm_), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    MPI_Comm host = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
              "MPI_Comm_split_type");
    int lowest = rank_;
    check_mpi(MPI_Bcast(&lowest, 1, MPI_INT, 0, host), "MPI_Bcast");
    MPI_Comm_size(host, &ranks_on_host_);
    MPI_Comm_free(&host);
    hosts_.resize(static_cast<std::size_t>(size_));
    check_mpi(MPI_Allgather(&lowest, 1, MPI_INT, hosts_.data(), 1, MPI_INT, comm_),
              "MPI_Allgather");
    notices_.reserve(hosts_.size());  // Running out of memory is one reason to send them.
    if (!is_one_host()) bandwidth_delay_product_ = MpiLinkProbe{comm_, rank_, size_}.measure();
    // A communicator does not tell its session's level of threads.
    if (!is_from_session_) MPI_Query_thread(&thread_level_);
  }

  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;

  // The communicator is leaked if messages may be in flight, or they could be received on a later
  // communicator that reuses its context id.
  ~MpiChannel() {
    if (failed_ || !pending_.empty() || !open_tags_.empty() || !may_call_mpi()) return;
    static_cast<void>(find_failed());  // A probe may miss the message that it draws in.
    if (find_failed() == none) MPI_Comm_free(&comm_);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_one_host() const { return ranks_on_host_ == size_; }
  [[nodiscard]] std::span<const int> hosts() const { return hosts_; }
  [[nodiscard]] bool allows_any_thread() const { return thread_level_ == MPI_THREAD_MULTIPLE; }

  [[nodiscard]] std::size_t bandwidth_delay_product() const { return bandwidth_delay_product_; }

  [[nodiscard]] MPI_Comm comm() const { return comm_; }

  /// MPI cannot be asked whether a session has ended.
  [[nodiscard]] bool may_call_mpi() const {
    return process_.is_current() && (is_from_session_ || mpi_is_running());
  }

  __attribute__((noinline)) void check_usable() const {
    check_process("MpiTransport", process_);
    if (failed_) throw TransportError("MpiTransport: an earlier call failed");
    if (!may_call_mpi()) throw TransportError("MpiTransport was used after MPI_Finalize");
  }

  /// Reserves a tag for a port. Until `close_tag`, messages with this tag may be in flight.
  int open_tag() {
    last_tag_ = last_tag_ % (failure_tag - 1) + 1;
    if (std::find(open_tags_.begin(), open_tags_.end(), last_tag_) != open_tags_.end()) {
      throw TransportError(
          "MpiTransport has served 32,766 polling collectives since one that is still in use, or "
          "was destroyed without a flush; construct a new transport");
    }
    return open_tags_.push_back(last_tag_);
  }

  void close_tag(int tag) {
    int* const place = std::find(open_tags_.begin(), open_tags_.end(), tag);
    if (place != open_tags_.end()) open_tags_.erase(place);
  }

  /// Returns `peer`, or by default any rank, if it is known to have called `abandon`; else `none`.
  /// The notice is never received, so it is found again.
  [[nodiscard]] int find_failed(int peer = none) const noexcept {
    int found = 0;
    MPI_Status status{};
    MPI_Iprobe(peer == none ? MPI_ANY_SOURCE : peer, failure_tag, comm_, &found, &status);
    return found != 0 ? status.MPI_SOURCE : none;
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    check_usable();
    for (const Receive& r : receives) {
      const int bytes = narrow(r.bytes.size());
      check_mpi(
          MPI_Irecv(r.bytes.data(), bytes, MPI_BYTE, r.peer, 0, comm_, add(r.peer, bytes, r.size)),
          "MPI_Irecv");
    }
    for (const Send& s : sends) {
      const int bytes = narrow(s.bytes.size());
      check_mpi(MPI_Isend(s.bytes.data(), bytes, MPI_BYTE, s.peer, 0, comm_, add(s.peer, none)),
                "MPI_Isend");
    }
    batch_sizes_.push_back(sends.size() + receives.size());
  }

  void post_sum(std::span<std::uint32_t> words) {
    check_usable();
    const int count = narrow(words.size());
    check_mpi(MPI_Iallreduce(MPI_IN_PLACE, words.data(), count, MPI_UINT32_T, MPI_SUM, comm_,
                             &pending_.push_back({}).request),
              "MPI_Iallreduce");
    batch_sizes_.push_back(1);
  }

  bool wait(Seconds timeout, const Patience* patience) {
    check_usable();
    if (batch_sizes_.empty()) throw InvalidArgument("MpiTransport: nothing to wait for");
    auto* const first = pending_.begin();
    auto* const last = first + static_cast<std::ptrdiff_t>(batch_sizes_.front());
    for (auto* transfer = first; transfer != last; ++transfer) {
      if (transfer->request != MPI_REQUEST_NULL && !await(*transfer, timeout, patience))
        return false;
    }
    pending_.erase(first, last);
    batch_sizes_.erase(batch_sizes_.begin());
    return true;
  }

  /// MPI can cancel only receives, and may not free the request of a collective.
  void abandon() {
    if (failed_.exchange(true) || !may_call_mpi()) return;
    for (Transfer& transfer : pending_) {
      if (transfer.request == MPI_REQUEST_NULL || transfer.peer == none) continue;
      if (transfer.expected != none) MPI_Cancel(&transfer.request);
      MPI_Request_free(&transfer.request);
    }
    tell_peers();
  }

 private:
  /// The highest tag that every MPI has. Batches use 0, and ports those between.
  static constexpr int failure_tag = 32767;

  struct Transfer {
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = none;
    int expected = none;  // The size of a receive.
    std::uint64_t* size = nullptr;
    double awaited_since = -1;
    int failed = none;  // A rank that it needs, and that has failed.
  };

  __attribute__((noinline)) static int narrow(std::size_t count) {
    if (count > INT_MAX) {
      throw TransportError(text("a message of ", count, " items passes MPI's limit of ", INT_MAX));
    }
    return static_cast<int>(count);
  }

  __attribute__((noinline)) MPI_Request* add(int peer, int expected,
                                             std::uint64_t* size = nullptr) {
    check_peer("MpiTransport", peer, size_);
    pending_.push_back({MPI_REQUEST_NULL, peer, expected, size});
    return &pending_.back().request;
  }

  bool await(Transfer& transfer, Seconds timeout, const Patience* patience) const {
    MPI_Status status{};
    int polls = patience == nullptr ? 4 * fewest_polls : fewest_polls;
    double woke = -1;  // When the latest polls began, once the wait is long enough to sleep.
    while (!poll_request(transfer.request, &status, polls)) {
      const double time = steady_seconds();
      if (transfer.awaited_since < 0) transfer.awaited_since = time;
      const double waited = time - transfer.awaited_since;
      // It throws only after further polls, which complete what the peer sent before its notice.
      if (transfer.failed != none) throw peer_has_left(rank_, transfer.failed);
      if (waited > timeout.count()) {
        throw timed_out(rank_, timeout,
                        transfer.peer == none ? "MPI's allreduce" : text("rank ", transfer.peer));
      }
      if (waited > 1e-3) transfer.failed = find_failed(transfer.peer);
      // Polls that take long are copying a large message, which sleeping would hold up.
      const bool is_moving = woke >= 0 && time - woke > 1e-4;
      if (patience != nullptr) {
        if (!(*patience)()) return false;
      } else if (is_moving || pause_after(waited)) {
        polls = fewest_polls;
        woke = steady_seconds();
      }
      check_usable();
    }
    if (transfer.expected != none) check_size(transfer, status);
    return true;
  }

  /// Sends an empty message to each peer. One that needs a new connection leaves only while this
  /// rank polls, so it does, but briefly, since the peer may be silent. Errors are ignored, because
  /// the peers still have their timeout.
  __attribute__((cold)) void tell_peers() {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) continue;
      MPI_Isend(nullptr, 0, MPI_BYTE, peer, failure_tag, comm_,
                &notices_.push_back(MPI_REQUEST_NULL));
    }
    const double start = steady_seconds();
    for (MPI_Request& notice : notices_) {
      for (int done = 0; MPI_Test(&notice, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0 &&
                         steady_seconds() < start + 0.2;) {
        pause_after(steady_seconds() - start);
      }
      if (notice != MPI_REQUEST_NULL) MPI_Request_free(&notice);
    }
  }

  void check_size(const Transfer& transfer, const MPI_Status& status) const {
    int received = 0;
    MPI_Get_count(&status, MPI_BYTE, &received);
    if (transfer.size != nullptr) {
      *transfer.size = static_cast<std::uint64_t>(received);
    } else if (received != transfer.expected) {
      throw TransportError(text("rank ", transfer.peer, " sent ", received, " bytes where rank ",
                                rank_, " expected ", transfer.expected));
    }
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  int ranks_on_host_ = 0;
  int thread_level_ = MPI_THREAD_SINGLE;
  int last_tag_ = 0;
  std::size_t bandwidth_delay_product_ = 0;
  std::atomic<bool> failed_ = false;  // A port reads it while a worker may be in a call.
  bool is_from_session_;
  Process process_;
  PodVector<int> open_tags_;
  PodVector<MPI_Request> notices_;
  PodVector<int> hosts_;
  PodVector<Transfer> pending_;
  PodVector<std::size_t> batch_sizes_;
};

}  // namespace qcomm::detail
