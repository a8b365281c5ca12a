#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <qcomm/transports/thread.hpp>
#include <span>
#include <string>
#include <vector>

#include "device/simulator/memory.hpp"

namespace qcomm::test::simulator {

/// Like a GPU-aware MPI: it reads and writes device memory and knows nothing of streams. It reads
/// as early as it may, and spoils the place of a receive at once, which a missing fence would show.
class AwareTransport {
 public:
  explicit AwareTransport(const ThreadTransport& inner) : inner_{inner} {}

  [[nodiscard]] int rank() const { return inner_.rank(); }
  [[nodiscard]] int size() const { return inner_.size(); }
  [[nodiscard]] std::string describe() const { return "AwareTransport"; }
  [[nodiscard]] bool reads_device_memory() const { return true; }
  [[nodiscard]] std::size_t message_bytes(bool device) const {
    return inner_.message_bytes(device);
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    const Arena::Access access{*Arena::of_this_thread()};
    Batch& batch = batches_.emplace_back();
    batch.receives.assign(receives.begin(), receives.end());
    std::vector<Receive> host_receives;
    std::vector<Send> host_sends;
    for (const Receive& receive : receives) {
      host_receives.push_back({receive.peer, batch.copies.emplace_back(receive.bytes.size())});
      std::ranges::fill(receive.bytes, std::byte{0xff});
    }
    for (const Send& send : sends) {
      host_sends.push_back(
          {send.peer, batch.copies.emplace_back(send.bytes.begin(), send.bytes.end())});
    }
    inner_.post(host_sends, host_receives);
  }

  void wait() {
    inner_.wait();
    const Arena::Access access{*Arena::of_this_thread()};
    const Batch& batch = batches_.front();
    for (std::size_t i = 0; i < batch.receives.size(); ++i) {
      std::ranges::copy(batch.copies[i], batch.receives[i].bytes.begin());
    }
    batches_.pop_front();
  }

 private:
  struct Batch {
    std::vector<Receive> receives;
    std::deque<std::vector<std::byte>> copies;
  };

  ThreadTransport inner_;
  std::deque<Batch> batches_;
};

}  // namespace qcomm::test::simulator
