#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <mpi.h>
#include <qcomm/detail/util/shared_transport.hpp>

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
  automatic,  ///< Direct if MPI is known to take Kokkos's device memory, else staged.
  direct,     ///< For a GPU-aware MPI that does not say so. Any other MPI crashes on it.
  staged,     ///< Through pinned host memory.
};

/// The settings of an `MpiTransport`.
struct MpiOptions {
  /// How long to wait for a silent peer before `Timeout` is thrown. The default is 10 minutes.
  std::chrono::duration<double> timeout = detail::default_timeout;
  /// The size of message into which data is cut; 0 lets qcomm choose.
  std::size_t message_bytes = 0;
  NativeSum native_sum = NativeSum::automatic;           ///< When to use `MPI_Iallreduce`.
  DeviceMemory device_memory = DeviceMemory::automatic;  ///< How MPI gets device memory.
};

/// Moves bytes on a private duplicate of a communicator, so that the program's own messages never
/// match qcomm's. Copies share the duplicate: the calls of collectives that share one take
/// turns. It may be destroyed after `MPI_Finalize`, but not after the end of the MPI
/// session that its communicator came from.
///
/// The members that communicate throw `TransportError` if MPI fails or has been finalized, or after
/// `abandon`. `HostTransport` gives their full contract.
class MpiTransport : public detail::SharedTransport {
 public:
  /// Every rank of `comm` must call it. Between hosts it measures the link, which takes some tens
  /// of round trips. It throws `InvalidArgument` if MPI is not running, if
  /// `comm` is null or an intercommunicator, or if the timeout is not above 0.
  explicit MpiTransport(MPI_Comm comm, const MpiOptions& options = {})
      : channel_{std::make_shared<detail::MpiChannel>(comm)}, options_{options} {
    detail::check_timeout("MpiTransport", options.timeout);
  }

  // Moving copies, so that no transport is ever empty.
  MpiTransport(const MpiTransport&) = default;             ///< Shares the communicator.
  MpiTransport& operator=(const MpiTransport&) = default;  ///< Shares the communicator.
  ~MpiTransport() = default;

  [[nodiscard]] int rank() const { return channel_->rank(); }  ///< Returns this rank.
  [[nodiscard]] int size() const { return channel_->size(); }  ///< Returns the number of ranks.

  /// Returns its name and the number of ranks.
  [[nodiscard]] std::string describe() const {
    return detail::text("MpiTransport(ranks=", size(), ")");
  }

  /// Returns the size of message that it moves best, or 0 for no preference.
  [[nodiscard]] std::size_t message_bytes(bool on_device) const {
    if (options_.message_bytes != 0 || on_device) return options_.message_bytes;
    return channel_->is_one_host() ? std::size_t{256} << 10 : detail::eager_bytes;
  }

  /// Returns the bytes that a rank can send in one round trip, as the constructor has measured
  /// them. It is the same on all ranks, and 0 if every link is short.
  [[nodiscard]] std::size_t bandwidth_delay_product() const {
    return channel_->bandwidth_delay_product();
  }

  /// Returns, for each rank, the lowest rank on the same host.
  [[nodiscard]] std::span<const int> hosts() const { return channel_->hosts(); }

  /// Returns whether MPI provides `MPI_THREAD_MULTIPLE`.
  [[nodiscard]] bool allows_any_thread() const { return channel_->allows_any_thread(); }

  [[nodiscard]] bool receives_up_to() const { return true; }  ///< It honours `Receive::size`.
  /// Returns whether device pointers are passed to MPI. See `DeviceMemory`.
  [[nodiscard]] bool reads_device_memory() const { return direct_; }

  /// Returns whether `post_sum` should add an encoded buffer of this size. See `NativeSum`.
  [[nodiscard]] bool prefers_sum(std::size_t bytes) const {
    if (options_.native_sum != NativeSum::automatic)
      return options_.native_sum == NativeSum::always;
    // MPI's fewer messages win while the codes fit one; beyond that the pipeline does.
    return size() > 2 && bytes <= std::size_t{32} << 10;
  }

  /// Starts a batch of messages. It throws `InvalidArgument` for a peer that does not exist, and
  /// `TransportError` for a message of more than `INT_MAX` bytes.
  void post(std::span<const Send> sends, std::span<const Receive> receives) {
    channel_->post(sends, receives);
  }

  /// Starts a batch that sums `words` over all ranks, in place.
  void post_sum(std::span<std::uint32_t> words) { channel_->post_sum(words); }
  /// Completes the oldest batch. It throws `InvalidArgument` if there is none, `Timeout` if a
  /// peer stays silent, and `TransportError` if a peer has failed.
  void wait() { channel_->wait(options_.timeout, nullptr); }
  /// Like `wait`, but it returns false, with the batch still in flight, once `patience()` does.
  bool wait_while(const detail::Patience& patience) {
    return channel_->wait(options_.timeout, &patience);
  }
  /// Gives up the messages in flight, and makes peers that wait for this rank throw
  /// `TransportError`. This transport and its copies cannot be used again.
  void abandon() { channel_->abandon(); }

  /// Opens a `Port` that loses nothing. It throws `TransportError` if the port that was opened
  /// 32,766 before it has not been closed.
  template <class Channel = detail::MpiChannel>  // So that only its callers compile it.
  std::unique_ptr<Port> open_port(Stats& /*stats*/, bool /*may_lose*/) {
    return std::make_unique<detail::MpiPort<Channel>>(channel_, options_.timeout);
  }

 private:
  std::shared_ptr<detail::MpiChannel> channel_;
  MpiOptions options_;
  bool direct_ = options_.device_memory == DeviceMemory::automatic
                     ? detail::mpi_is_gpu_aware()
                     : options_.device_memory == DeviceMemory::direct;
};

}  // namespace qcomm
