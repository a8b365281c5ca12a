#include <algorithm>
#include <list>
#include <qcomm/detail/util/arithmetic.hpp>
#include <random>
#include <thread>

#include "device/nccl_double/state.hpp"

namespace qcomm::test::nccl_double {
namespace {

struct Registry {
  std::list<ncclComm> communicators;  // Kept after their end, to catch later use.
  std::map<std::uint64_t, std::weak_ptr<Clique>> cliques;
  std::vector<std::string> violations;
  std::uint64_t next_id = std::random_device{}();  // Differs between processes.
  bool refuses_ids = false;
  bool peers_are_elsewhere = false;
};

Registry& registry() {
  static Registry all;
  return all;
}

thread_local ncclUniqueId last_id{};
thread_local const ncclComm* only_polled = nullptr;  // Since this thread's last non-blocking call.

ncclComm* enter(std::uint64_t id, int rank, int size, const ncclConfig_t* config) {
  std::shared_ptr<Clique> clique = registry().cliques[id].lock();
  if (!clique) registry().cliques[id] = clique = std::make_shared<Clique>();
  const auto device = simulator::Arena::of_this_thread();
  if (std::ranges::count(clique->devices, device.get()) != 0) return nullptr;
  clique->devices.push_back(device.get());
  const bool blocking = config == nullptr || config->blocking != 0;
  return &registry().communicators.emplace_back(ncclComm{clique, device, id, rank, size, blocking});
}

bool is_complete(const ncclComm* comm) {
  return registry().peers_are_elsewhere || std::ssize(comm->clique->devices) == comm->size;
}

ncclResult_t end(ncclComm* comm) {
  if (comm == nullptr || comm->ended) return violation("a communicator was ended twice");
  comm->ended = true;
  comm->in_progress = nullptr;
  comm->clique.reset();
  comm->device.reset();
  return ncclSuccess;
}

}  // namespace

std::mutex& mutex() {
  static std::mutex all;
  return all;
}

ncclResult_t violation(const std::string& rule) {
  registry().violations.push_back(rule);
  return ncclInvalidUsage;
}

ncclResult_t check_ready(const ncclComm* comm) {
  if (comm == nullptr || comm->ended) return violation("a communicator was used after its end");
  if (comm->in_progress) return violation("a communicator was used while in progress");
  if (comm == only_polled) only_polled = nullptr;
  return comm->error;
}

ncclResult_t issue(ncclComm* comm, std::function<bool()> work, std::unique_lock<std::mutex>& lock) {
  if (only_polled != nullptr && !only_polled->ended) {
    return violation("a call followed one that had only been polled");
  }
  if (!comm->blocking) {
    only_polled = comm;
    comm->in_progress = std::move(work);
    comm->polls = 0;
    return ncclInProgress;
  }
  while (!work()) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  return ncclSuccess;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock{mutex()};
  return std::exchange(registry().violations, {});
}

std::size_t open_communicators() {
  const std::scoped_lock lock{mutex()};
  return static_cast<std::size_t>(
      std::ranges::count(registry().communicators, false, &ncclComm::ended));
}

void fail_this_rank() {
  const std::scoped_lock lock{mutex()};
  for (ncclComm& comm : registry().communicators) {
    if (comm.device == simulator::Arena::of_this_thread()) comm.error = ncclRemoteError;
  }
}

void refuse_ids(bool refuse) { registry().refuses_ids = refuse; }
void peers_are_elsewhere(bool elsewhere) { registry().peers_are_elsewhere = elsewhere; }
ncclUniqueId last_joined_id() { return last_id; }

}  // namespace qcomm::test::nccl_double

using namespace qcomm::test::nccl_double;

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote error";
  return result == ncclInvalidUsage ? "invalid usage" : "system error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::scoped_lock lock{mutex()};
  if (registry().refuses_ids) return ncclSystemError;
  id->number = registry().next_id++;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  std::unique_lock lock{mutex()};
  last_id = id;
  ncclComm* const made = *comm = enter(id.number, rank, size, config);
  if (made == nullptr) return violation("two ranks share a device");
  return issue(made, [made] { return is_complete(made); }, lock);
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t* comm,
                           ncclConfig_t* config) {
  std::unique_lock lock{mutex()};
  if (const ncclResult_t state = check_ready(parent); state != ncclSuccess) return state;
  if (color != 0 || key != parent->rank) return violation("the double splits only into a copy");
  const std::uint64_t id = qcomm::detail::hash_combine(parent->id, parent->splits++);
  ncclComm* const made = enter(id, key, parent->size, config);
  *comm = nullptr;
  const auto publish = [made, comm] {
    if (is_complete(made)) *comm = made;
    return *comm != nullptr;
  };
  return issue(parent, publish, lock);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  const std::scoped_lock lock{mutex()};
  *rank = comm->rank;
  return check_ready(comm);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  const std::scoped_lock lock{mutex()};
  *device = comm->device == qcomm::test::simulator::Arena::of_this_thread() ? 0 : 1;
  return check_ready(comm);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  const std::scoped_lock lock{mutex()};
  *size = comm->size;
  return check_ready(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const std::scoped_lock lock{mutex()};
  if (comm == nullptr || comm->ended) return violation("a communicator was polled after its end");
  if (comm->in_progress && ++comm->polls >= 2 && comm->in_progress()) comm->in_progress = nullptr;
  *state = comm->error == ncclSuccess && comm->in_progress ? ncclInProgress : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  std::unique_lock lock{mutex()};
  if (const ncclResult_t state = check_ready(comm); state != ncclSuccess) return state;
  return issue(comm, [] { return true; }, lock);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::scoped_lock lock{mutex()};
  if (check_ready(comm) != ncclSuccess) return violation("only a sound communicator is destroyed");
  return end(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::scoped_lock lock{mutex()};
  return end(comm);
}
