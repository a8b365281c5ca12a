#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <deque>
#include <qcomm/transports/thread.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

// Transports that run strictly one batch at a time, as NCCL does. ThreadTransport buffers nothing,
// so a batch whose other ends are in a later batch deadlocks on these.

namespace qcomm::test {

class OverThreads {
 public:
  explicit OverThreads(const ThreadTransport& inner) : inner_{inner} {}

  [[nodiscard]] int rank() const { return inner_.rank(); }
  [[nodiscard]] int size() const { return inner_.size(); }
  [[nodiscard]] std::string describe() const { return "OneBatch"; }

  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    return inner_.message_bytes(on_device);
  }

 protected:
  void run(std::span<const Send> sends, std::span<const Receive> receives) {
    inner_.post(sends, receives);
    inner_.wait();
  }

 private:
  ThreadTransport inner_;
};

/// A stream transport that moves a batch's bytes at the earliest moment allowed.
class EarliestTransport : public OverThreads {
 public:
  using execution_space = Kokkos::DefaultHostExecutionSpace;
  using OverThreads::OverThreads;

  void post(const execution_space& space, std::span<const Send> sends,
            std::span<const Receive> receives) {
    space.fence();
    run(sends, receives);
  }

  void fence(const execution_space& space) { space.fence(); }
};

/// A host transport that moves them at the latest.
class LatestTransport : public OverThreads {
 public:
  using OverThreads::OverThreads;

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    batches_.push_back({{sends.begin(), sends.end()}, {receives.begin(), receives.end()}});
  }

  void wait() {
    run(batches_.front().first, batches_.front().second);
    batches_.pop_front();
  }

 private:
  std::deque<std::pair<std::vector<Send>, std::vector<Receive>>> batches_;
};

}  // namespace qcomm::test
