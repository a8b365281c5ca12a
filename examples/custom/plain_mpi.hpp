#pragma once

#include <mpi.h>

#include <deque>
#include <qcomm/core/transport.hpp>
#include <span>
#include <string>
#include <vector>

namespace custom {

/// The least that a transport needs. Unlike `qcomm::MpiTransport` it has no timeout, and nothing
/// else may use its communicator.
struct PlainMpi {
  MPI_Comm comm = MPI_COMM_WORLD;
  std::deque<std::vector<MPI_Request>> batches{};
  int own_rank = ask(MPI_Comm_rank);
  int ranks = ask(MPI_Comm_size);

  [[nodiscard]] std::string describe() const { return "PlainMpi"; }
  [[nodiscard]] int rank() const { return own_rank; }
  [[nodiscard]] int size() const { return ranks; }

  void post(std::span<const qcomm::Send> sends, std::span<const qcomm::Receive> receives) {
    std::vector<MPI_Request>& batch = batches.emplace_back(sends.size() + receives.size());
    MPI_Request* request = batch.data();
    for (const qcomm::Receive& from : receives) {
      MPI_Irecv(from.bytes.data(), static_cast<int>(from.bytes.size()), MPI_BYTE, from.peer, 0,
                comm, request++);
    }
    for (const qcomm::Send& to : sends) {
      MPI_Isend(to.bytes.data(), static_cast<int>(to.bytes.size()), MPI_BYTE, to.peer, 0, comm,
                request++);
    }
  }

  void wait() {
    std::vector<MPI_Request>& oldest = batches.front();
    MPI_Waitall(static_cast<int>(oldest.size()), oldest.data(), MPI_STATUSES_IGNORE);
    batches.pop_front();
  }

 private:
  [[nodiscard]] int ask(int (*question)(MPI_Comm, int*)) const {
    int answer = 0;
    question(comm, &answer);
    return answer;
  }
};

}  // namespace custom
