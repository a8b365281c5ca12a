#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <qcomm/detail/exec/gpu_runtime.hpp>
#include <qcomm/detail/util/shared_transport.hpp>
#include <qcomm/transports/detail/nccl_channel.hpp>
#include <qcomm/transports/detail/side_stream.hpp>
#include <span>
#include <string>

namespace qcomm {

struct NcclOptions {
  /// The longest wait for the instance's queued work, which includes the program's earlier kernels.
  std::chrono::duration<double> timeout = detail::default_timeout;
  std::size_t message_bytes = 0;  ///< The pipeline's largest message; 0 lets qcomm choose.
  NativeSum native_sum = NativeSum::automatic;
};

namespace detail {

/// `NcclTransport`, on any space that has a stream.
template <class Space>
class BasicNcclTransport : public SharedTransport {
  using Access = StreamAccess<Space>;

 public:
  using execution_space = Space;  // NOLINT(readability-identifier-naming): Kokkos's spelling.

  /// Splits a private communicator off the program's, which must be on Kokkos's device. Collective.
  explicit BasicNcclTransport(ncclComm_t comm, const NcclOptions& options = {})
      : BasicNcclTransport{options} {
    if (comm == nullptr) throw InvalidArgument("NcclTransport: the communicator is null");
    int device = 0;
    check_nccl(ncclCommCuDevice(comm, &device), "ncclCommCuDevice");
    require_kokkos(device);
    if (device != Access::device()) {
      throw InvalidArgument(text("NcclTransport: the communicator is on device ", device,
                                 "; use one on Kokkos's device, ", Access::device()));
    }
    channel_->duplicate(comm);
  }

  /// Joins the ranks that hold the same result of `ncclGetUniqueId`. Collective.
  BasicNcclTransport(const ncclUniqueId& id, int rank, int size, const NcclOptions& options = {})
      : BasicNcclTransport{options} {
    if (rank < 0 || rank >= size) {
      throw InvalidArgument(text("NcclTransport: rank is ", rank, " and size is ", size,
                                 "; use a rank from 0 to size - 1"));
    }
    require_kokkos();
    Access::select_device(Space{});
    channel_->join(id, rank, size);
  }

  // Moving copies, so that no transport is ever empty.
  BasicNcclTransport(const BasicNcclTransport&) = default;
  BasicNcclTransport& operator=(const BasicNcclTransport&) = default;
  ~BasicNcclTransport() = default;

  [[nodiscard]] int rank() const { return channel_->rank(); }
  [[nodiscard]] int size() const { return channel_->size(); }
  [[nodiscard]] std::string describe() const { return text("NcclTransport(ranks=", size(), ")"); }

  [[nodiscard]] std::size_t message_bytes(bool /*on_device*/) const {
    return options_.message_bytes;
  }

  /// NCCL's allreduce knows the machine's topology, which qcomm's reducers do not.
  [[nodiscard]] bool prefers_sum(std::size_t /*bytes*/) const {
    return options_.native_sum != NativeSum::never;
  }

  void post(const Space& space, std::span<const Send> sends, std::span<const Receive> receives) {
    start(space, sends, receives);
    side_->join_all(space);
  }

  void post_sum(const Space& space, std::span<std::uint32_t> words) {
    start_sum(space, words);
    side_->join_all(space);
  }

  void start(const Space& space, std::span<const Send> sends, std::span<const Receive> receives) {
    channel_->check_usable();
    side_->start(space, [&](auto stream) { channel_->post(stream, sends, receives); });
  }

  void start_sum(const Space& space, std::span<std::uint32_t> words) {
    channel_->check_usable();
    side_->start(space, [&](auto stream) { channel_->post_sum(stream, words); });
  }

  void join(const Space& space) { side_->join(space); }

  void fence(const Space& space) { finish(space, nullptr); }
  bool fence_while(const Space& space, const Patience& patience) {
    return finish(space, &patience);
  }

  [[nodiscard]] bool allows_any_thread() const { return true; }

  void abandon() { channel_->abandon(); }

 private:
  explicit BasicNcclTransport(const NcclOptions& options)
      : channel_{std::make_shared<NcclChannel>(options.timeout)}, options_{options} {}

  bool finish(const Space& space, const Patience* patience) {
    const bool done = channel_->finish([&] { return Access::is_idle(space); }, patience);
    if (done && !side_->has_transfers()) channel_->forget_peers();
    return done;
  }

  std::shared_ptr<SideStream<Space>> side_ = std::make_shared<SideStream<Space>>();
  std::shared_ptr<NcclChannel> channel_;
  NcclOptions options_;
};

}  // namespace detail
}  // namespace qcomm
