// A child of fork that exits destroys its copies of the parent's static transports and ports. That
// must neither hang nor reach the parent's peers.

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <qcomm/transports/thread.hpp>
#include <qcomm/transports/udp.hpp>
#include <string>
#include <thread>
#include <vector>

#include "collectives/fixtures.hpp"
#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;
using qcomm::test::patience;

constexpr int child_status = 7;
constexpr std::array letter{std::byte{42}};

bool is_child = false;
qcomm::Stats stats;

/// Exchanges a message with the other rank, and then the packet that each sent at the start.
template <class T>
void exchange(T& transport, qcomm::Port& port) {
  const int peer = 1 - transport.rank();
  std::array inbox{std::byte{}};
  transport.post(std::array{qcomm::Send{peer, letter}}, std::array{qcomm::Receive{peer, inbox}});
  transport.wait();
  expect(inbox == letter, "the message arrives");
  const double end = port.now() + 60;
  while (!port.receive(end)) expect(port.now() < end, "the packet arrives");
  port.close();
}

template <class T>
void expect_refusal(T& transport) {
  const std::string error = qcomm::test::thrown_by([&] { transport.post({}, {}); });
  expect(error.find("child of fork") != std::string::npos, "the child cannot use a transport");
  transport.abandon();
}

}  // namespace

// MPI's profiling interface lets a program watch its calls.
extern "C" int MPI_Comm_free(MPI_Comm* comm) {
  expect(!is_child, "the child frees no communicator");
  return PMPI_Comm_free(comm);
}

extern "C" int MPI_Request_free(MPI_Request* request) {
  expect(!is_child, "the child frees no request");
  return PMPI_Request_free(request);
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  static const qcomm::MpiTransport idle{MPI_COMM_WORLD};
  static qcomm::UdpTransport udp{MPI_COMM_WORLD, {.timeout = patience}};
  static const auto port = udp.open_port(stats, true);
  port->send_surely(1 - udp.rank(), letter, {});

  // A thread that is waiting at the fork does not exist in the child.
  static auto threads = qcomm::ThreadTransport::group(2, {.timeout = patience});
  static const std::array ports{threads[0].open_port(stats, false),
                                threads[1].open_port(stats, false)};
  ports[0]->send_surely(1, letter, {});
  ports[1]->send_surely(0, letter, {});
  std::thread waiter{[] { exchange(threads[1], *ports[1]); }};
  std::this_thread::sleep_for(std::chrono::milliseconds{100});

  for (const bool misuses : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      is_child = true;
      alarm(60);
      if (misuses) expect_refusal(udp);
      if (misuses) expect_refusal(threads[0]);
      std::exit(child_status);  // NOLINT(concurrency-mt-unsafe): the child has one thread.
    }
    int status = 0;
    waitpid(child, &status, 0);
    expect(WIFEXITED(status) && WEXITSTATUS(status) == child_status, "the child ends by itself");
  }
  exchange(threads[0], *ports[0]);
  waiter.join();
  exchange(udp, *port);
  MPI_Finalize();
}
