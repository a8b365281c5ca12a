// Every collective of this benchmark, so that each is compiled once.

#include "stacks/collectives.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <string>

#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/transports/mpi.hpp>

namespace bench {
namespace {

using qcomm::BlockQuantizer;
using qcomm::ScatterReduce;

/// Notes the peer of every message, those by which the ranks agree on a call included.
struct WatchedTransport {
  qcomm::ThreadTransport inner;
  std::set<int>* peers;

  [[nodiscard]] int rank() const { return inner.rank(); }
  [[nodiscard]] int size() const { return inner.size(); }
  [[nodiscard]] std::string describe() const { return inner.describe(); }
  [[nodiscard]] bool receives_up_to() const { return inner.receives_up_to(); }

  void post(std::span<const qcomm::Send> sends, std::span<const qcomm::Receive> receives) {
    for (const qcomm::Send& send : sends) peers->insert(send.peer);
    for (const qcomm::Receive& receive : receives) peers->insert(receive.peer);
    inner.post(sends, receives);
  }

  void wait() { inner.wait(); }
  void abandon() { inner.abandon(); }
};

template <class Compressor, class Reducer>
std::size_t watched_sum(std::span<std::vector<float>> values, const Compressor& compressor,
                        const Reducer& reducer) {
  std::vector<std::set<int>> peers(values.size());
  qcomm::testing::run_ranks(
      static_cast<int>(values.size()), [&](const qcomm::ThreadTransport& transport) {
        const auto rank = static_cast<std::size_t>(transport.rank());
        qcomm::Allreduce allreduce{compressor, reducer, WatchedTransport{transport, &peers[rank]}};
        allreduce.sum(std::span{values[rank]});
      });
  std::size_t most = 0;
  for (const std::set<int>& own : peers) most = std::max(most, own.size());
  return most;
}

template <class Compressor>
auto over_mpi(const Compressor& compressor) {
  return std::make_shared<qcomm::Allreduce<Compressor, ScatterReduce, qcomm::MpiTransport>>(
      compressor, ScatterReduce{}, qcomm::MpiTransport{MPI_COMM_WORLD});
}

}  // namespace

std::size_t ThreadRanks::sum_flat(int bits) const {
  return watched_sum(values_, BlockQuantizer{.bits = bits}, ScatterReduce{});
}

std::size_t ThreadRanks::sum_rotated(int bits) const {
  return watched_sum(values_, qcomm::Hadamard{BlockQuantizer{.bits = bits}}, ScatterReduce{});
}

std::size_t ThreadRanks::sum_in_groups(int bits, int group_size) const {
  return watched_sum(values_, BlockQuantizer{.bits = bits},
                     qcomm::Hierarchical<>{.group_size = group_size});
}

std::size_t ThreadRanks::sum_in_exact_groups(int bits, int group_size) const {
  return watched_sum(values_, BlockQuantizer{.bits = bits},
                     qcomm::Hierarchical<qcomm::Uncompressed>{.group_size = group_size});
}

Contender unrotated_contender(int bits) {
  const auto allreduce = over_mpi(BlockQuantizer{.bits = bits});
  return {.name = "block" + std::to_string(bits),
          .sum = [allreduce](std::span<const float> /*input*/, std::span<float> values) {
            allreduce->sum(values);
          }};
}

Contender rotated_contender(int bits) {
  const auto allreduce = over_mpi(qcomm::Hadamard{BlockQuantizer{.bits = bits}});
  return {.name = "hadamard" + std::to_string(bits),
          .sum = [allreduce](std::span<const float> /*input*/, std::span<float> values) {
            allreduce->sum(values);
          }};
}

Overlapper make_overlapper(int bits, bool borrows) {
  const auto allreduce = over_mpi(BlockQuantizer{.bits = bits});
  return {.sum = [allreduce](std::span<float> values) { allreduce->sum(values); },
          .sum_during =
              [allreduce, borrows](std::span<float> values, const Computation& computation) {
                qcomm::Request request = allreduce->start_sum(values, {.borrow = borrows});
                computation([&] { allreduce->progress(); });
                request.wait();
              }};
}

}  // namespace bench
