// A rank that waits long for a peer leaves its core to others. This counts processor time, which a
// busy machine does not raise.

#include <mpi.h>

#include <chrono>
#include <ctime>
#include <functional>
#include <iostream>
#include <memory>
#include <qcomm/qcomm.hpp>
#include <qcomm/testing/ranks.hpp>
#include <qcomm/transports/udp.hpp>
#include <string>
#include <thread>
#include <vector>

#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;

constexpr std::chrono::duration<double> delay{2};

/// Makes a call, to which rank 1 comes late. The time is that of all the process's threads.
void expect_idle(int rank, const std::string& what, const std::function<void()>& call) {
  if (rank == 1) std::this_thread::sleep_for(delay);
  const std::clock_t start = std::clock();
  call();
  if (rank == 1) return;
  const double share = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / delay.count();
  std::cout << what << ": " << share << " of a core\n" << std::flush;
  expect(share < 0.1, what + " takes less than a tenth of a core");
}

template <class T>
void check_calls(const T& transport) {
  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, qcomm::Ring{}, transport};
  std::vector<float> values(1000, 1);
  allreduce.sum(values);
  expect_idle(transport.rank(), "sum on " + transport.describe(), [&] { allreduce.sum(values); });
  expect_idle(transport.rank(), "wait on " + transport.describe(),
              [&] { allreduce.start_sum(values).wait(); });
  expect(values.back() > 7.5F && values.back() < 8.5F, "the sums are right");
}

template <class Reducer, class T>
void check_flush(const Reducer& reducer, const T& transport) {
  qcomm::Allreduce allreduce{qcomm::BlockQuantizer{.bits = 8}, reducer, transport};
  std::vector<float> values(1000, 1);
  allreduce.mean(values);
  expect_idle(transport.rank(), "a port of " + transport.describe(), [&] { allreduce.flush(); });
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::unique_ptr<qcomm::UdpTransport> udp;
  expect_idle(rank, "constructing a transport",
              [&] { udp = std::make_unique<qcomm::UdpTransport>(MPI_COMM_WORLD); });
  const qcomm::MpiTransport mpi{MPI_COMM_WORLD};
  check_calls(mpi);
  check_flush(qcomm::Deadline{}, *udp);
  check_flush(qcomm::Gossip{}, mpi);
  MPI_Finalize();
  if (rank != 0) return 0;
  qcomm::testing::run_ranks(2, [](const qcomm::ThreadTransport& threads) {
    check_calls(threads);
    check_flush(qcomm::Gossip{}, threads);
  });
}
