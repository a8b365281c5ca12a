// Datagrams arrive where the route's MTU is below the interface's. The route is in a network
// namespace of the test's own, so the test is skipped where it may not make one.

#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <qcomm/transports/detail/udp_batches.hpp>

#include "programs/verdict.hpp"

int main() {
  using namespace qcomm::detail;
  using qcomm::test::expect;
  constexpr const char* set_up =
      "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "
      "ip route replace local 127.0.0.1 dev lo table local mtu lock 1280";
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe): fixed text, one thread.
  if (unshare(CLONE_NEWNET) != 0 || std::system(set_up) != 0) return qcomm::test::skipped;

  constexpr std::size_t size = 8000;
  for (const bool offloads : {true, false}) {
    const UdpSocket socket{"lo"};
    expect(socket.largest_datagram() > size, "the interface allows the size");
    UdpSender sender{socket, offloads};
    UdpReceiver receiver{socket, offloads};
    for (const std::byte mark : {std::byte{1}, std::byte{2}}) {
      for (int i = 0; i < 4; ++i) std::ranges::fill(sender.add(socket.address(), size), mark);
      sender.push();
      int arrived = 0;
      for (int tries = 0; arrived < 4 && tries < 100; ++tries) {
        if (!receiver.fetch()) socket.wait(0.1, false);
        for (; const auto datagram = receiver.next(); ++arrived) {
          expect(std::ranges::count(datagram->bytes, mark) == size, "a datagram is whole");
        }
      }
      expect(arrived == 4, "every datagram arrives");
    }
  }
}
