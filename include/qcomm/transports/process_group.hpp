#pragma once

// Not part of qcomm.hpp: it needs libtorch.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <ATen/ops/from_blob.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <qcomm/transports/detail/group_transport.hpp>
#include <span>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>
#include <vector>

namespace qcomm {
namespace detail {

/// The `Group` of a `GroupTransport`.
struct TorchGroup {
  using Work = std::vector<c10::intrusive_ptr<c10d::Work>>;

  static TorchGroup of(const c10::intrusive_ptr<c10d::ProcessGroup>& group) {
    if (!group) throw InvalidArgument("ProcessGroupTransport: the process group is null");
    try {
      return {group->getBackend(c10::DeviceType::CPU), group->getRank(), group->getSize()};
    } catch (const c10::Error&) {
      throw InvalidArgument(
          "ProcessGroupTransport: the process group has no backend for the CPU; give it Gloo");
    }
  }

  [[nodiscard]] Work start(std::span<const Send> sends, std::span<const Receive> receives,
                           int tag) const {
    Work work;
    for (const Receive& receive : receives) {
      auto tensors = tensors_of(receive.bytes);
      work.push_back(backend->recv(tensors, receive.peer, tag));
    }
    for (const Send& send : sends) {
      auto tensors = tensors_of(send.bytes);
      work.push_back(backend->send(tensors, send.peer, tag));
    }
    return work;
  }

  static void wait(const Work& work, Seconds timeout) {
    for (const auto& each : work) each->wait(in_milliseconds(timeout));
  }

  void largest(std::array<double, 2>& numbers) const {
    std::vector tensors{at::from_blob(numbers.data(), {2}, at::kDouble)};
    c10d::AllreduceOptions options;
    options.reduceOp = c10d::ReduceOp::MAX;
    backend->allreduce(tensors, options)->wait();
  }

  static std::vector<at::Tensor> tensors_of(std::span<const std::byte> bytes) {
    return {at::from_blob(const_cast<std::byte*>(bytes.data()), {std::ssize(bytes)}, at::kByte)};
  }

  c10::intrusive_ptr<c10d::Backend> backend;
  int rank;
  int size;
};

}  // namespace detail

/// Moves bytes with the sends and receives of a libtorch process group, so that a program needs no
/// MPI. The group must have a backend for the CPU, such as Gloo; device memory passes through the
/// host. Copies share a tag, from 0x71000000 up, and their collectives' calls take turns.
///
/// It is a `HostTransport`. It has no `Port`, so it cannot serve `Deadline`, `SemiAsync` or
/// `Gossip`. Calls throw `TransportError` if the group fails, and `Timeout` if a peer stays silent.
/// Gloo then closes all connections of the group.
class ProcessGroupTransport : public detail::GroupTransport<detail::TorchGroup> {
 public:
  /// Every rank of the group must call it, in the order of the group's other collective calls. It
  /// measures the link, which takes some tens of round trips. It throws `InvalidArgument` if the
  /// group is null or has no backend for the CPU, or if the timeout is not above 0.
  explicit ProcessGroupTransport(const c10::intrusive_ptr<c10d::ProcessGroup>& group,
                                 std::chrono::duration<double> timeout = detail::default_timeout)
      : GroupTransport{detail::TorchGroup::of(group), timeout} {}
};

}  // namespace qcomm
