#pragma once

#include <mpi.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

namespace qcomm::detail {

inline bool mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

inline void check_mpi(int code, std::string_view function) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(code, words.data(), &length);
  throw TransportError(text(function, " failed: ", words.data()));
}

/// Refuses a communicator that a collective cannot run on, before MPI aborts over it.
inline void check_communicator(std::string_view transport, MPI_Comm comm) {
  if (!mpi_is_running()) {
    throw InvalidArgument(text(transport, ": construct it between MPI_Init and MPI_Finalize"));
  }
  if (comm == MPI_COMM_NULL) {
    throw InvalidArgument(text(transport, ": the communicator is MPI_COMM_NULL"));
  }
  int inter = 0;
  check_mpi(MPI_Comm_test_inter(comm, &inter), "MPI_Comm_test_inter");
  if (inter != 0) {
    throw InvalidArgument(
        text(transport, ": this is an intercommunicator; use MPI_Intercomm_merge first"));
  }
}

/// A private duplicate of a communicator, and the batches in flight on it.
class MpiChannel {
 public:
  explicit MpiChannel(MPI_Comm comm) {
    check_communicator("MpiTransport", comm);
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
    MPI_Query_thread(&thread_level_);
  }

  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;

  // A duplicate that is not drained is kept, or its stray messages could reach whoever gets its
  // context next.
  ~MpiChannel() {
    if (!failed_ && pending_.empty() && open_tags_ == 0 && mpi_is_running()) MPI_Comm_free(&comm_);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_one_host() const { return ranks_on_host_ == size_; }
  [[nodiscard]] std::span<const int> hosts() const { return hosts_; }
  [[nodiscard]] bool allows_any_thread() const { return thread_level_ == MPI_THREAD_MULTIPLE; }

  [[nodiscard]] MPI_Comm comm() const { return comm_; }

  void check_usable() const {
    if (failed_) throw TransportError("MpiTransport: an earlier call failed");
    if (!mpi_is_running()) throw TransportError("MpiTransport was used after MPI_Finalize");
  }

  /// For a port. Until it is closed, messages with this tag may be in flight.
  int open_tag() {
    if (last_tag_ == 32767) {
      throw TransportError(
          "MpiTransport has served 32,767 polling collectives; construct a new one");
    }
    ++open_tags_;
    return ++last_tag_;
  }

  void close_tag() { --open_tags_; }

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
                             &pending_.emplace_back().request),
              "MPI_Iallreduce");
    batch_sizes_.push_back(1);
  }

  bool wait(Seconds timeout, const Patience* patience) {
    check_usable();
    if (batch_sizes_.empty()) throw InvalidArgument("MpiTransport: nothing to wait for");
    const auto first = pending_.begin();
    const auto last = first + static_cast<std::ptrdiff_t>(batch_sizes_.front());
    for (auto transfer = first; transfer != last; ++transfer) {
      if (transfer->request != MPI_REQUEST_NULL && !await(*transfer, timeout, patience))
        return false;
    }
    pending_.erase(first, last);
    batch_sizes_.erase(batch_sizes_.begin());
    return true;
  }

  /// MPI can cancel only receives, and may not free the request of a collective.
  void abandon() {
    failed_ = true;
    if (!mpi_is_running()) return;
    for (Transfer& transfer : pending_) {
      if (transfer.request == MPI_REQUEST_NULL || transfer.peer == none) continue;
      if (transfer.expected != none) MPI_Cancel(&transfer.request);
      MPI_Request_free(&transfer.request);
    }
  }

 private:
  static constexpr int none = -1;

  struct Transfer {
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = none;
    int expected = none;  // The size of a receive.
    std::uint64_t* size = nullptr;
    std::chrono::steady_clock::time_point awaited_since{};
  };

  static int narrow(std::size_t count) {
    if (count > INT_MAX) {
      throw TransportError(text("a message of ", count, " items passes MPI's limit of ", INT_MAX));
    }
    return static_cast<int>(count);
  }

  MPI_Request* add(int peer, int expected, std::uint64_t* size = nullptr) {
    check_peer("MpiTransport", peer, size_);
    pending_.push_back({MPI_REQUEST_NULL, peer, expected, size});
    return &pending_.back().request;
  }

  bool await(Transfer& transfer, Seconds timeout, const Patience* patience) const {
    using Clock = std::chrono::steady_clock;
    // Some MPIs look at their sockets only every few polls.
    const unsigned polls_between_looks = patience == nullptr ? 64 : 16;
    Clock::time_point& start = transfer.awaited_since;
    MPI_Status status{};
    for (std::uint64_t polls = 1;; ++polls) {
      int done = 0;
      check_mpi(MPI_Test(&transfer.request, &done, &status), "MPI_Test");
      if (done != 0) break;
      if (polls % polls_between_looks != 0) continue;
      if (start == Clock::time_point{}) start = Clock::now();
      if (Clock::now() - start > timeout) {
        throw timed_out(rank_, timeout,
                        transfer.peer == none ? "MPI's allreduce" : text("rank ", transfer.peer));
      }
      if (patience == nullptr) {
        std::this_thread::yield();  // The peer may need this core.
      } else if (!(*patience)()) {
        return false;
      }
      check_usable();
    }
    if (transfer.expected != none) check_size(transfer, status);
    return true;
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
  int open_tags_ = 0;
  bool failed_ = false;
  std::vector<int> hosts_;
  std::vector<Transfer> pending_;
  std::vector<std::size_t> batch_sizes_;
};

}  // namespace qcomm::detail
