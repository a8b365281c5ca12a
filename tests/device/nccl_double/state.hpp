#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "device/nccl_double/double.hpp"
#include "device/simulator/stream.hpp"

namespace qcomm::test::nccl_double {

struct Message {
  std::vector<std::byte> bytes;
  bool taken = false;
};

struct Sum {
  std::vector<std::uint32_t> words;
  int contributors = 0;
};

/// What the ranks of one communicator share.
struct Clique {
  std::vector<const simulator::Arena*> devices;
  std::map<std::pair<int, int>, std::deque<std::shared_ptr<Message>>> messages;
  std::map<std::size_t, Sum> sums;
};

/// Guards all of the double's state.
std::mutex& mutex();

/// Records a breach, and returns the error for it.
ncclResult_t violation(const std::string& rule);

/// `ncclSuccess` if the communicator may take a call now.
ncclResult_t check_ready(const ncclComm* comm);

/// Does `work` now, or for a non-blocking communicator once it has been polled twice. It is tried
/// until it returns true.
ncclResult_t issue(ncclComm* comm, std::function<bool()> work, std::unique_lock<std::mutex>& lock);

}  // namespace qcomm::test::nccl_double

struct ncclComm {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<qcomm::test::nccl_double::Clique> clique;
  std::shared_ptr<qcomm::test::simulator::Arena> device;
  std::uint64_t id = 0;
  int rank = 0;
  int size = 0;
  bool blocking = true;
  bool ended = false;
  ncclResult_t error = ncclSuccess;
  std::function<bool()> in_progress{};
  int polls = 0;
  std::size_t sums = 0;
  std::uint64_t splits = 0;
};
