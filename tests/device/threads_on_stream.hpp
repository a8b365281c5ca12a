#pragma once

#include <cstddef>
#include <memory>
#include <qcomm/transports/detail/side_stream.hpp>
#include <qcomm/transports/thread.hpp>
#include <span>
#include <string>
#include <vector>

#include "device/space.hpp"

#ifdef QCOMM_GPU

namespace qcomm::test {

/// Stands in for NCCL where ranks share one real GPU, which NCCL refuses. It has the same side
/// stream and events, and its copies on that stream go through the host.
class ThreadsOnStream {
 public:
  using execution_space = DeviceSpace;

  explicit ThreadsOnStream(const ThreadTransport& inner) : inner_{inner} {}

  [[nodiscard]] int rank() const { return inner_.rank(); }
  [[nodiscard]] int size() const { return inner_.size(); }
  [[nodiscard]] std::string describe() const { return "ThreadsOnStream"; }
  [[nodiscard]] std::size_t message_bytes(bool device) const {
    return inner_.message_bytes(device);
  }

  void start(const DeviceSpace& space, std::span<const Send> sends,
             std::span<const Receive> receives) {
    side_->start(space, [&](QCOMM_GPU(Stream_t) stream) {
      const auto copy = [&](std::span<std::byte> to, std::span<const std::byte> from) {
        detail::check_gpu(QCOMM_GPU(MemcpyAsync)(to.data(), from.data(), to.size(),
                                                 QCOMM_GPU(MemcpyDefault), stream),
                          "copy");
        detail::check_gpu(QCOMM_GPU(StreamSynchronize)(stream), "finish a copy");
      };
      std::vector<std::vector<std::byte>> copies;
      std::vector<Send> host_sends;
      std::vector<Receive> host_receives;
      for (const Receive& receive : receives)
        host_receives.push_back({receive.peer, copies.emplace_back(receive.bytes.size())});
      for (const Send& send : sends) {
        copy(copies.emplace_back(send.bytes.size()), send.bytes);
        host_sends.push_back({send.peer, copies.back()});
      }
      inner_.post(host_sends, host_receives);
      inner_.wait();
      for (std::size_t r = 0; r < receives.size(); ++r) copy(receives[r].bytes, copies[r]);
    });
  }

  void join(const DeviceSpace& space) { side_->join(space); }

  void post(const DeviceSpace& space, std::span<const Send> sends,
            std::span<const Receive> receives) {
    start(space, sends, receives);
    side_->join_all(space);
  }

  static void fence(const DeviceSpace& space) { space.fence(); }

 private:
  ThreadTransport inner_;
  std::shared_ptr<detail::SideStream<DeviceSpace>> side_ =
      std::make_shared<detail::SideStream<DeviceSpace>>();
};

}  // namespace qcomm::test

#endif
