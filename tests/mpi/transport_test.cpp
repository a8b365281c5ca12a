// MpiTransport as a guest in an MPI program.

#include <mpi.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <qcomm/transports/mpi.hpp>
#include <span>
#include <string>
#include <vector>

#include "collectives/fixtures.hpp"
#include "mpi/duplicates.hpp"
#include "mpi/world.hpp"
#include "support/any_allreduce.hpp"
#include "support/catch.hpp"

namespace qcomm::test {
namespace {

static_assert(Transport<MpiTransport> && SummingTransport<MpiTransport>);

AnyAllreduce exact_allreduce(MPI_Comm comm, const MpiOptions& options = {.timeout = patience}) {
  return {Stack{}, MpiTransport{comm, options}};
}

void check_sum(AnyAllreduce& allreduce, MPI_Comm comm = MPI_COMM_WORLD) {
  CHECK(same_bits(sum_ramp(allreduce, rank_in(comm), 50000), ramp_sum(size_of(comm), 50000)));
}

std::string construction_error(MPI_Comm comm, const MpiOptions& options = {}) {
  return thrown_by([&] { const MpiTransport transport{comm, options}; });
}

/// The even ranks or the odd ones, in reverse order.
MPI_Comm split_by_parity() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() % 2, -rank_in(), &half);
  return half;
}

}  // namespace

TEST_CASE("Collectives on parts of the world stay apart, and outlive their communicator") {
  MPI_Comm half = split_by_parity();
  MPI_Comm temporary = split_by_parity();
  AnyAllreduce on_half = exact_allreduce(temporary);
  MPI_Comm_free(&temporary);
  AnyAllreduce on_world = exact_allreduce(MPI_COMM_WORLD);
  AnyAllreduce on_self = exact_allreduce(MPI_COMM_SELF);
  for (int call = 0; call <= rank_in() % 2; ++call) check_sum(on_half, half);
  check_sum(on_world);
  check_sum(on_self, MPI_COMM_SELF);
  check_sum(on_half, half);
  CHECK_THAT(on_half.describe(), contains("MpiTransport(ranks=" + std::to_string(size_of(half))));
  MPI_Comm_free(&half);
}

TEST_CASE("The program's messages and qcomm's never meet") {
  AnyAllreduce allreduce = exact_allreduce(MPI_COMM_WORLD);
  const int next = (rank_in() + 1) % size_of();
  const int letter = 42;
  int inbox = 0;
  MPI_Request request = MPI_REQUEST_NULL;

  MPI_Irecv(&inbox, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  check_sum(allreduce);
  int matched = 0;
  MPI_Test(&request, &matched, MPI_STATUS_IGNORE);
  CHECK(matched == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(&letter, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(inbox == letter);

  inbox = 0;
  MPI_Isend(&letter, 1, MPI_INT, next, 0, MPI_COMM_WORLD, &request);
  check_sum(allreduce);
  MPI_Recv(&inbox, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(inbox == letter);
}

TEST_CASE("Ranks that disagree all throw, and go on") {
  if (size_of() == 1) return;
  const bool odd = rank_in() == size_of() - 1;
  const MpiTransport transport{MPI_COMM_WORLD, {.timeout = patience}};
  AnyAllreduce exact{Stack{}, transport};
  AnyAllreduce quantized{Stack{BlockQuantizer{.bits = odd ? 4 : 8}}, transport};
  const std::vector<float> input = ramp(rank_in(), 409600);
  std::vector<float> values = input;
  CHECK_THAT(thrown_by([&] { exact.sum(std::span{values}.first(odd ? 409598 : 409600)); }),
             contains("Mismatch") && contains("409600") && contains("409598"));
  CHECK_THAT(thrown_by([&] { quantized.sum(values); }),
             contains("Mismatch") && contains("bits=4") && contains("bits=8"));
  CHECK(same_bits(values, input));
  check_sum(exact);
}

TEST_CASE("A communicator or a timeout that cannot work is refused") {
  CHECK_THAT(construction_error(MPI_COMM_NULL),
             contains("InvalidArgument") && contains("MPI_COMM_NULL"));
  CHECK_THAT(construction_error(MPI_COMM_WORLD, {.timeout = std::chrono::seconds{0}}),
             contains("InvalidArgument") && contains("timeout is 0 s; use more than 0"));
  if (size_of() == 1) return;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank_in() % 2, 0, &inter);
  CHECK_THAT(construction_error(inter),
             contains("InvalidArgument") && contains("intercommunicator"));
  MPI_Comm_free(&inter);
  MPI_Comm_free(&half);
}

TEST_CASE("A message shorter than its receive is an error") {
  MpiTransport transport{MPI_COMM_SELF};
  const std::array<std::byte, 4> out{};
  std::array<std::byte, 8> in{};
  transport.post(std::array{Send{0, out}}, std::array{Receive{0, in}});
  CHECK_THAT(thrown_by([&] { transport.wait(); }),
             contains("TransportError") && contains("sent 4 bytes") && contains("expected 8"));
}

TEST_CASE("Thousands of transports leave no communicator behind") {
  // MPICH runs out near 2,000. On one rank, since oversubscribed ranks duplicate slowly.
  const Duplicates duplicates{MPI_COMM_SELF};
  for (int i = 0; i < 3000; ++i) {
    const MpiTransport transport{MPI_COMM_SELF};
    REQUIRE(duplicates.alive() == 1);
  }
  CHECK(duplicates.alive() == 0);
}

TEST_CASE("A timeout names the silent rank, and MPI goes on working") {
  if (size_of() == 1) return;
  const int silent = 0;  // Awaited first, so a peer that is merely slow cannot be named instead.
  {
    AnyAllreduce hasty =
        exact_allreduce(MPI_COMM_WORLD, {.timeout = std::chrono::milliseconds{50}});
    if (rank_in() != silent) {
      const auto call = [&] { sum_ramp(hasty, rank_in(), 100); };
      CHECK_THAT(thrown_by(call), contains("Timeout") && contains("for rank 0;"));
      CHECK_THAT(thrown_by(call), contains("TransportError") && contains("failed earlier"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  AnyAllreduce allreduce = exact_allreduce(MPI_COMM_WORLD);
  check_sum(allreduce);
}

}  // namespace qcomm::test
