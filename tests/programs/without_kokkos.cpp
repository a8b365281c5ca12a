// A program that has never heard of Kokkos works, prints nothing and exits cleanly. It runs in a
// child process, so that what is printed during exit is seen too.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <qcomm/qcomm.hpp>
#include <string>
#include <thread>
#include <vector>

#include "programs/verdict.hpp"

namespace {

using qcomm::test::expect;
using Collective = qcomm::Allreduce<qcomm::Uncompressed, qcomm::Ring, qcomm::ThreadTransport>;

// Destroyed after the Kokkos that qcomm started has been finalized.
std::optional<Collective> global;

void users_program() {
  const auto group = qcomm::ThreadTransport::group(2);
  std::vector<float> mine(1000, 1);
  std::vector<float> theirs(1000, 2);
  // Both threads race to start Kokkos.
  std::thread peer{[&] { Collective{{}, {}, group[1]}.sum(theirs); }};
  global = Collective{{}, {}, group[0]};
  global->sum(mine);
  peer.join();
  expect(mine == std::vector<float>(1000, 3) && theirs == mine, "1 + 2 is 3 on both ranks");
}

std::string read_all(int descriptor) {
  std::string text;
  for (char c = 0; read(descriptor, &c, 1) == 1;) text += c;
  return text;
}

}  // namespace

int main() {
  std::array<int, 2> ends{};
  expect(pipe(ends.data()) == 0, "a pipe opens");
  const pid_t child = fork();
  expect(child >= 0, "a child starts");
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    users_program();
    return EXIT_SUCCESS;
  }
  close(ends[1]);
  const std::string output = read_all(ends[0]);
  int status = -1;
  waitpid(child, &status, 0);
  expect(output.empty(), "the program is silent; it printed \"" + output + "\"");
  expect(status == 0, "the program exits with status 0");
}
