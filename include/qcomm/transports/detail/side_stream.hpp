#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/util/function_ref.hpp>
#include <qcomm/detail/util/process.hpp>
#include <vector>

namespace qcomm::detail {

/// A stream for transfers, which events tie to the stream of an instance. Each transfer begins
/// after the instance's earlier work, and the instance waits for it only from `join` on.
template <class Space>
class SideStream {
  using Access = StreamAccess<Space>;
  using Stream = typename Access::Stream;
  using Event = typename Access::Event;

 public:
  SideStream() = default;
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;

  // After `Kokkos::finalize` the GPU's runtime may be gone.
  ~SideStream() {
    if (!process_.is_current() || !Kokkos::is_initialized()) return;
    for (const Event event : events_) Access::destroy(event);
    if (stream_ != nullptr) Access::destroy(stream_);
  }

  [[nodiscard]] bool has_transfers() const { return started_ != 0; }

  /// `queue(stream)` puts the transfer on the stream.
  void start(const Space& space, FunctionRef<void(Stream)> queue) {
    Access::select_device(space);
    if (stream_ == nullptr) stream_ = Access::make_stream();
    if (started_ == events_.size()) {
      events_.reserve(started_ + 1);
      events_.push_back(Access::make_event());
    }
    // A wait refers to the latest record, so one event can mark both the start and the end.
    const Event event = events_[started_];
    Access::record(event, Access::stream(space));
    Access::wait(stream_, event);
    queue(stream_);
    Access::record(event, stream_);
    ++started_;
  }

  void join(const Space& space) {
    if (started_ == 0) throw Error("join: no batch has been started");
    Access::wait(Access::stream(space), events_.front());
    std::rotate(events_.begin(), events_.begin() + 1, events_.end());
    --started_;
  }

  void join_all(const Space& space) {
    while (started_ != 0) join(space);
  }

 private:
  Process process_;
  Stream stream_ = nullptr;
  std::vector<Event> events_;  // The first `started_` mark the ends of transfers, oldest first.
  std::size_t started_ = 0;
};

}  // namespace qcomm::detail
