// The long links of bench/hosts.
// usage: delay HOSTS MILLISECONDS
//
// For each host N it makes the tap devices tapN and portN, and copies frames between them. Those
// from tapN wait for the delay. It prints a line once the devices exist, and ends with its parent.

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <deque>
#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

struct Frame {
  Clock::time_point due;
  int device;
  std::vector<char> bytes;
};

// NOLINTBEGIN(cppcoreguidelines-pro-type-vararg,cppcoreguidelines-pro-type-union-access)

/// The kernel hands it up to 64 KiB of a TCP stream at a time, which keeps the copying cheap.
int make_tap(const std::string& name) {
  ifreq request{};
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  name.copy(&request.ifr_name[0], IFNAMSIZ - 1);
  const int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (device < 0 || ioctl(device, TUNSETIFF, &request) != 0 ||
      ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0) {
    throw std::system_error{errno, std::generic_category(), "cannot make " + name};
  }
  return device;
}

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

// NOLINTEND(cppcoreguidelines-pro-type-vararg,cppcoreguidelines-pro-type-union-access)

/// A device that is not up yet refuses the frame, which is then lost as on a real link.
void deliver(int device, std::span<const char> bytes) {
  [[maybe_unused]] const ssize_t written = write(device, bytes.data(), bytes.size());
}

/// Devices come in pairs: a host's, and then its port of the switch.
[[noreturn]] void forward(std::vector<pollfd>& devices, Clock::duration delay) {
  std::deque<Frame> waiting;
  std::vector<char> buffer(std::size_t{1} << 17);
  for (;;) {
    const Clock::duration left =
        waiting.empty() ? std::chrono::milliseconds{500} : waiting.front().due - Clock::now();
    const timespec timeout{
        0, std::clamp<long>(std::chrono::nanoseconds{left}.count(), 0, 999'999'999)};
    ppoll(devices.data(), devices.size(), &timeout, nullptr);
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if ((devices[i].revents & POLLERR) != 0) usleep(1000);  // It is not up yet.
      if ((devices[i].revents & POLLIN) == 0) continue;
      const ssize_t size = read(devices[i].fd, buffer.data(), buffer.size());
      if (size <= 0) continue;
      const std::span frame{buffer.data(), static_cast<std::size_t>(size)};
      if (i % 2 == 0) {
        waiting.push_back({Clock::now() + delay, devices[i + 1].fd, {frame.begin(), frame.end()}});
      } else {
        deliver(devices[i - 1].fd, frame);
      }
    }
    for (; !waiting.empty() && waiting.front().due <= Clock::now(); waiting.pop_front())
      deliver(waiting.front().device, waiting.front().bytes);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const std::chrono::duration<double, std::milli> delay{std::stod(words.at(2))};
  end_with_parent();
  setpriority(PRIO_PROCESS, 0, -10);  // Ranks poll, and would hold it up. It works without, too.
  std::vector<pollfd> devices;
  for (int host = 1; host <= std::stoi(words.at(1)); ++host) {
    for (const char* const kind : {"tap", "port"})
      devices.push_back({make_tap(kind + std::to_string(host)), POLLIN, 0});
  }
  std::cout << "ready\n" << std::flush;
  forward(devices, std::chrono::duration_cast<Clock::duration>(delay));
} catch (const std::exception& error) {
  std::cerr << "delay: " << error.what() << '\n';
  return 1;
}
