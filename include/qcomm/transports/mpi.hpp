#pragma once

#include <mpi.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/transports/detail/mpi_channel.hpp>
#include <qcomm/transports/detail/mpi_gpu_support.hpp>
#include <qcomm/transports/detail/mpi_port.hpp>
#include <span>
#include <string>

namespace qcomm {

/// How messages in device memory reach MPI.
enum class DeviceMemory {
  automatic,  ///< Direct if MPI says that it is GPU-aware, else staged.
  direct,     ///< For a GPU-aware MPI that does not say so. Any other MPI crashes on it.
  staged,     ///< Through pinned host memory.
};

struct MpiOptions {
  std::chrono::duration<double> timeout = detail::default_timeout;  ///< For one silent peer.
  std::size_t message_bytes = 0;  ///< The pipeline's largest message; 0 lets qcomm choose.
  NativeSum native_sum = NativeSum::automatic;
  DeviceMemory device_memory = DeviceMemory::automatic;
};

/// Moves bytes on a private duplicate of a communicator, so that the program's own messages never
/// meet qcomm's. Constructing it is collective. Copies share the duplicate: collectives may share
/// one if they are never in a call at the same time. It may outlive `MPI_Finalize`.
class MpiTransport {
 public:
  explicit MpiTransport(MPI_Comm comm, const MpiOptions& options = {})
      : channel_{std::make_shared<detail::MpiChannel>(comm)}, options_{options} {
    detail::check_timeout("MpiTransport", options.timeout);
  }

  // Moving copies, so that no transport is ever empty.
  MpiTransport(const MpiTransport&) = default;
  MpiTransport& operator=(const MpiTransport&) = default;
  ~MpiTransport() = default;

  [[nodiscard]] int rank() const { return channel_->rank(); }
  [[nodiscard]] int size() const { return channel_->size(); }

  [[nodiscard]] std::string describe() const {
    return detail::text("MpiTransport(ranks=", size(), ")");
  }

  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    if (options_.message_bytes != 0 || on_device) return options_.message_bytes;
    // Between hosts, stay under the eager limit of TCP, above which a message waits for a reply.
    return std::size_t{channel_->is_one_host() ? 128U : 60U} << 10;
  }

  [[nodiscard]] std::span<const int> hosts() const { return channel_->hosts(); }

  /// Under `MPI_THREAD_MULTIPLE`.
  [[nodiscard]] bool allows_any_thread() const { return channel_->allows_any_thread(); }

  [[nodiscard]] bool receives_up_to() const { return true; }
  [[nodiscard]] bool reads_device_memory() const { return direct_; }

  [[nodiscard]] bool prefers_sum(std::size_t bytes) const {
    if (options_.native_sum != NativeSum::automatic)
      return options_.native_sum == NativeSum::always;
    // MPI's fewer messages win while the codes fit one; beyond that the pipeline does.
    return size() > 2 && bytes <= std::size_t{32} << 10;
  }

  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    channel_->post(sends, receives);
  }

  void post_sum(std::span<std::uint32_t> words) { channel_->post_sum(words); }
  void wait() { channel_->wait(options_.timeout, nullptr); }
  bool wait_while(const detail::Patience& patience) {
    return channel_->wait(options_.timeout, &patience);
  }
  void abandon() { channel_->abandon(); }

  std::unique_ptr<Port> open_port(Stats& /*stats*/, bool /*may_lose*/) {
    return std::make_unique<detail::MpiPort>(channel_, options_.timeout);
  }

 private:
  std::shared_ptr<detail::MpiChannel> channel_;
  MpiOptions options_;
  bool direct_ = options_.device_memory == DeviceMemory::automatic
                     ? detail::mpi_is_gpu_aware()
                     : options_.device_memory == DeviceMemory::direct;
};

}  // namespace qcomm
