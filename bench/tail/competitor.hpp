#pragma once

#include <mpi.h>

#include <array>
#include <chrono>
#include <qcomm/core/random.hpp>
#include <qcomm/transports/detail/udp_socket.hpp>
#include <thread>
#include <vector>

#include "allreduce/world.hpp"
#include "tail/parts.hpp"

namespace bench {

/// Another tenant. About once a second, each host sends 2 MB at once to a socket on the next one.
/// Making it is collective.
class Competitor {
 public:
  Competitor() {
    std::vector<sockaddr_in> all(static_cast<std::size_t>(world_size()));
    MPI_Allgather(&socket_.address(), sizeof(sockaddr_in), MPI_BYTE, all.data(),
                  sizeof(sockaddr_in), MPI_BYTE, MPI_COMM_WORLD);
    const auto rank = static_cast<std::size_t>(world_rank());
    thread_ =
        std::jthread{[this, rank, to = all[(rank + 1) % all.size()]](const std::stop_token& stop) {
          const std::array<char, 1400> noise{};
          for (std::uint64_t burst = 0; !stop.stop_requested(); ++burst) {
            std::this_thread::sleep_for(
                std::chrono::duration<double>{2 * qcomm::Random{rank}.uniform(burst)});
            for (int packet = 0; packet < 1430; ++packet) {
              sendto(socket_.file(), noise.data(), noise.size(), 0,
                     reinterpret_cast<const sockaddr*>(&to), sizeof to);
            }
          }
        }};
  }

 private:
  qcomm::detail::UdpSocket socket_{wire.interface};
  std::jthread thread_;
};

}  // namespace bench
