#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <qcomm/detail/util/pod_vector.hpp>
#include <qcomm/transports/detail/link_probe.hpp>
#include <qcomm/transports/detail/mpi_calls.hpp>
#include <span>

namespace qcomm::detail {

/// A size of message below the eager limit of TCP. Above it, a message waits for a reply first.
inline constexpr std::size_t eager_bytes = std::size_t{60} << 10;

class MpiLinkProbe final : public LinkProbe {
 public:
  MpiLinkProbe(MPI_Comm comm, int rank, int ranks)
      : LinkProbe{rank, ranks, eager_bytes}, comm_{comm} {
    requests_.reserve(2 * most_messages);
  }

 private:
  void send_and_confirm(std::span<std::byte> sent, std::size_t messages) override {
    const auto size = static_cast<int>(sent.size());
    requests_.resize(2 * messages);
    for (std::size_t i = 0; i < messages; ++i) {
      std::byte* const place = sent.data() + (i + 1) * sent.size();
      check_mpi(MPI_Irecv(place, size, MPI_BYTE, previous, 0, comm_, &requests_[2 * i]),
                "MPI_Irecv");
      check_mpi(MPI_Isend(sent.data(), size, MPI_BYTE, next, 0, comm_, &requests_[2 * i + 1]),
                "MPI_Isend");
    }
    check_mpi(
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE),
        "MPI_Waitall");
    check_mpi(MPI_Sendrecv(nullptr, 0, MPI_BYTE, previous, 0, nullptr, 0, MPI_BYTE, next, 0, comm_,
                           MPI_STATUS_IGNORE),
              "MPI_Sendrecv");
  }

  std::array<double, 2> largest(std::array<double, 2> own) override {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, own.data(), 2, MPI_DOUBLE, MPI_MAX, comm_),
              "MPI_Allreduce");
    return own;
  }

  MPI_Comm comm_;
  PodVector<MPI_Request> requests_;
};

}  // namespace qcomm::detail
