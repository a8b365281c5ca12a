#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/core/transport.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <qcomm/detail/util/transport_checks.hpp>
#include <qcomm/transports/detail/nccl_versions.hpp>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace qcomm::detail {

inline void check_nccl(ncclResult_t code, std::string_view function) {
  if (code != ncclSuccess && !nccl::in_progress(code)) {
    throw TransportError(text(function, " failed: ", ncclGetErrorString(code)));
  }
}

/// A communicator of qcomm's own, so that aborting it takes nothing from the program. It is
/// non-blocking: NCCL connects two ranks at their first message, and would otherwise wait there for
/// a silent peer without end.
class NcclChannel {
 public:
  explicit NcclChannel(Seconds timeout) : timeout_{timeout} {
    check_timeout("NcclTransport", timeout);
  }

  NcclChannel(const NcclChannel&) = delete;
  NcclChannel& operator=(const NcclChannel&) = delete;

  // Finalizing flushes what this rank has sent, which aborting could drop. It gets only a second,
  // since it may wait for peers. After `Kokkos::finalize` the GPU runtime may be gone, so skip it.
  ~NcclChannel() {
    if (comm() == nullptr || !process_.is_current() || !Kokkos::is_initialized()) return;
    ncclResult_t state = nccl::finalize(comm());
    const auto start = Clock::now();
    while (nccl::in_progress(state) && Clock::now() - start < std::chrono::seconds{1}) {
      pause(Clock::now() - start);
      if (ncclCommGetAsyncError(comm(), &state) != ncclSuccess) state = ncclInternalError;
    }
    static_cast<void>(state == ncclSuccess ? ncclCommDestroy(comm()) : ncclCommAbort(comm()));
  }

  void duplicate(ncclComm_t parent) {
    check_nccl(ncclCommUserRank(parent, &rank_), "ncclCommUserRank");
    check_nccl(ncclCommCount(parent, &size_), "ncclCommCount");
    check_nccl(nccl::split(parent, rank_, handle_.get()), "ncclCommSplit");
    try {
      await([&] { return is_ready(parent); });
    } catch (...) {
      retire(
          static_cast<void*>(handle_.release()));  // NCCL may yet write the new communicator there.
      throw;
    }
    guarded([&] {
      conclude(parent);
      settle();
    });
  }

  void join(const ncclUniqueId& id, int rank, int size) {
    rank_ = rank;
    size_ = size;
    guarded([&] {
      check_nccl(nccl::join(handle_.get(), id, rank, size), "ncclCommInitRankConfig");
      settle();
    });
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  template <class Stream>
  void post(Stream stream, std::span<const Send> sends, std::span<const Receive> receives) {
    check_usable();
    if (sends.empty() && receives.empty()) return;
    for (const Send& send : sends) expect(send.peer);
    for (const Receive& receive : receives) expect(receive.peer);
    guarded([&] {
      check_nccl(ncclGroupStart(), "ncclGroupStart");
      // The group is closed whatever happens, or it would swallow the program's own NCCL calls.
      ncclResult_t failure = ncclSuccess;
      const auto note = [&failure](ncclResult_t code) {
        if (code != ncclSuccess && !nccl::in_progress(code)) failure = code;
      };
      for (const Receive& r : receives) {
        note(ncclRecv(r.bytes.data(), r.bytes.size(), ncclUint8, r.peer, comm(), stream));
      }
      for (const Send& s : sends) {
        note(ncclSend(s.bytes.data(), s.bytes.size(), ncclUint8, s.peer, comm(), stream));
      }
      note(ncclGroupEnd());
      check_nccl(failure, "a group of ncclSend and ncclRecv");
      settle();
    });
  }

  template <class Stream>
  void post_sum(Stream stream, std::span<std::uint32_t> words) {
    check_usable();
    guarded([&] {
      check_nccl(ncclAllReduce(words.data(), words.data(), words.size(), ncclUint32, ncclSum,
                               comm(), stream),
                 "ncclAllReduce");
      settle();
    });
  }

  /// Polls, since a fence would hang for good on an error or a silent peer.
  template <class IsIdle>
  bool finish(const IsIdle& is_idle, const Patience* patience = nullptr) {
    check_usable();
    bool done = false;
    guarded([&] {
      await([&] {
        const bool idle = is_idle();  // Asked first: an error can be what ended the kernels.
        done = is_ready(comm()) && idle;
        return done || (patience != nullptr && !(*patience)());
      });
    });
    return done;
  }

  /// Call it when all that was posted is complete.
  void forget_peers() { awaited_.clear(); }

  void check_usable() const {
    check_process("NcclTransport", process_);
    if (comm() == nullptr) throw TransportError("NcclTransport: an earlier call failed");
  }

  /// Aborting also ends kernels that are stuck on the stream.
  void abandon() {
    if (comm() != nullptr && process_.is_current()) static_cast<void>(ncclCommAbort(comm()));
    handle_.reset();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static bool is_ready(ncclComm_t communicator) {
    ncclResult_t state = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator, &state), "ncclCommGetAsyncError");
    check_nccl(state, "NCCL");
    return state == ncclSuccess;
  }

  /// NCCL 2.19 to 2.25 keep a non-blocking call's job in the calling thread's state until the
  /// communicator is used for more than polling. The thread's next call on another would run it
  /// again.
  static void conclude(ncclComm_t communicator) {
    int size = 0;
    check_nccl(ncclCommCount(communicator, &size), "ncclCommCount");
  }

  /// NCCL's own threads need a core. Yielding it to a busy process would cost a whole time slice.
  static void pause(Seconds waited) {
    if (waited < Seconds{30e-6}) return;
    std::this_thread::sleep_for(std::clamp(waited / 64, Seconds{10e-6}, Seconds{1e-3}));
  }

  [[nodiscard]] ncclComm_t comm() const { return handle_ ? *handle_ : nullptr; }

  void expect(int peer) {
    check_peer("NcclTransport", peer, size_);
    const auto place = std::lower_bound(awaited_.begin(), awaited_.end(), peer);
    if (place == awaited_.end() || *place != peer) awaited_.insert(place, peer);
  }

  /// Waits until NCCL has queued the latest call on the stream, or later work could overtake it.
  void settle() const {
    check_usable();
    await([&] { return is_ready(comm()); });
    conclude(comm());
  }

  template <class Done>
  void await(const Done& done) const {
    const auto start = Clock::now();
    while (!done()) {
      const auto waited = Clock::now() - start;
      if (waited > timeout_) throw timed_out(rank_, timeout_, suspects());
      pause(waited);
    }
  }

  /// NCCL does not tell which message of a group is late.
  [[nodiscard]] std::string suspects() const {
    std::string list;
    for (const int peer : awaited_) list += text(list.empty() ? "rank " : " or rank ", peer);
    return list.empty() ? "NCCL" : list;
  }

  template <class Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (...) {
      abandon();
      throw;
    }
  }

  Seconds timeout_;
  Process process_;
  std::unique_ptr<ncclComm_t> handle_ = std::make_unique<ncclComm_t>();
  int rank_ = 0;
  int size_ = 0;
  std::vector<int> awaited_;  // The peers of what may be in flight.
};

}  // namespace qcomm::detail
