#include <algorithm>
#include <cstring>
#include <span>

#include "device/nccl_double/state.hpp"

namespace qcomm::test::nccl_double {
namespace {

struct Transfer {
  const std::byte* from;  // Null for a receive.
  std::byte* to;
  std::size_t size;
  int peer;
  std::shared_ptr<Message> message{};
};

struct Group {
  int depth = 0;
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> transfers{};
};

thread_local Group group;
thread_local std::vector<std::string> launched;

std::size_t bytes_of(std::size_t count, ncclDataType_t type) {
  return type == ncclUint8 ? count : 4 * count;
}

ncclResult_t check_buffer(const ncclComm* comm, const void* buffer) {
  const ncclResult_t state = check_ready(comm);
  if (state != ncclSuccess || comm->device->holds(buffer)) return state;
  return violation("a buffer is not in the rank's device memory");
}

bool progress(ncclComm& comm, Transfer& transfer) {
  if (transfer.message) return transfer.message->taken;
  if (transfer.from != nullptr) {
    transfer.message = std::make_shared<Message>();
    transfer.message->bytes.assign(transfer.from, transfer.from + transfer.size);
    comm.clique->messages[{comm.rank, transfer.peer}].push_back(transfer.message);
    return false;
  }
  auto& queue = comm.clique->messages[{transfer.peer, comm.rank}];
  if (queue.empty()) return false;
  transfer.message = queue.front();
  queue.pop_front();
  transfer.message->taken = true;
  if (transfer.message->bytes.size() == transfer.size) {
    std::ranges::copy(transfer.message->bytes, transfer.to);
  } else {
    comm.error = violation("a send and its receive differ in size");
  }
  return true;
}

/// Queues a kernel that ends when `step` says so, or when the communicator is aborted.
template <class Step>
ncclResult_t launch(const char* label, ncclComm* comm, cudaStream_t stream, const Step& step,
                    std::unique_lock<std::mutex>& lock) {
  launched.emplace_back(label);
  const auto enqueue = [=] {
    stream->enqueue(label, [comm, running = Step{step}]() mutable {
      const std::scoped_lock inner{mutex()};
      return comm->ended || (comm->error == ncclSuccess && running());
    });
    return true;
  };
  return issue(comm, enqueue, lock);
}

ncclResult_t launch_group(std::unique_lock<std::mutex>& lock) {
  Group closed = std::exchange(group, {});
  if (closed.transfers.empty()) return ncclSuccess;
  const auto step = [comm = closed.comm, transfers = std::move(closed.transfers)]() mutable {
    bool done = true;
    for (Transfer& transfer : transfers) done = progress(*comm, transfer) && done;
    return done;
  };
  return launch("nccl group", closed.comm, closed.stream, step, lock);
}

ncclResult_t add(const Transfer& transfer, ncclComm* comm, cudaStream_t stream) {
  std::unique_lock lock{mutex()};
  const ncclResult_t state =
      check_buffer(comm, transfer.from != nullptr ? transfer.from : transfer.to);
  if (state != ncclSuccess) return state;
  if (transfer.peer < 0 || transfer.peer >= comm->size) return violation("no such peer");
  if (group.comm != nullptr && (group.comm != comm || group.stream != stream)) {
    return violation("the double takes one communicator and stream in a group");
  }
  group.comm = comm;
  group.stream = stream;
  group.transfers.push_back(transfer);
  return group.depth == 0 ? launch_group(lock) : ncclSuccess;
}

}  // namespace

std::vector<std::string> launched_by_this_thread() { return launched; }

}  // namespace qcomm::test::nccl_double

using namespace qcomm::test::nccl_double;

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  std::unique_lock lock{mutex()};
  if (group.depth == 0) return violation("a group was ended that had not been started");
  return --group.depth == 0 ? launch_group(lock) : ncclSuccess;
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add({static_cast<const std::byte*>(from), nullptr, bytes_of(count, type), peer}, comm,
             stream);
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({nullptr, static_cast<std::byte*>(to), bytes_of(count, type), peer}, comm, stream);
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t /*operation*/, ncclComm_t comm, cudaStream_t stream) {
  std::unique_lock lock{mutex()};
  for (const void* buffer : {from, static_cast<const void*>(to)}) {
    if (const ncclResult_t state = check_buffer(comm, buffer); state != ncclSuccess) return state;
  }
  if (type != ncclUint32) return violation("the double adds only 32-bit words");
  const auto step = [=, number = comm->sums++, added = false]() mutable {
    Sum& sum = comm->clique->sums[number];
    if (!std::exchange(added, true)) {
      if (sum.contributors++ == 0) sum.words.resize(count);
      if (sum.words.size() != count) {
        comm->error = violation("ranks give an allreduce different counts");
        return false;
      }
      const std::span own{static_cast<const std::uint32_t*>(from), count};
      for (std::size_t i = 0; i < count; ++i) sum.words[i] += own[i];
    }
    if (sum.contributors < comm->size) return false;
    std::memcpy(to, sum.words.data(), bytes_of(count, type));
    return true;
  };
  return launch("nccl allreduce", comm, stream, step, lock);
}
