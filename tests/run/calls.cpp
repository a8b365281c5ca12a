// An MPI program that knows nothing of qcomm, for qcomm-run. It makes each call that can be taken
// over, in each form, and others that must be left alone. It knows every rank's values,
// so it can tell how far each result is from the exact one.
//
// It prints a line for each call: its name, and whether the result was exact, close or wrong.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <thread>
#include <vector>

namespace {

using Doubles = std::vector<double>;
using Ints = std::vector<int>;

constexpr int n = 3000;

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

/// Values `first` and on of a rank. Sums of a few of them are exact in double, but none is a float.
Doubles values(int rank, int count, int first = 0) {
  Doubles all;
  for (int i = first; i < first + count; ++i) all.push_back(100 * rank + i % 97 + 0x1.555555554p-2);
  return all;
}

Doubles sums(int ranks, int count, int first = 0) {
  Doubles total(static_cast<std::size_t>(count));
  for (int rank = 0; rank < ranks; ++rank)
    std::ranges::transform(total, values(rank, count, first), total.begin(), std::plus{});
  return total;
}

void put(Doubles& into, int at, const Doubles& part) { std::ranges::copy(part, into.begin() + at); }

double distance(const Doubles& got, const Doubles& expected) {
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(got[i] - expected[i]);
    largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
  }
  return largest;
}

void print(const char* name, double error) {
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank_in(MPI_COMM_WORLD) == 0)
    std::printf("%s %s\n", name, error == 0 ? "exact" : error < 1e-3 ? "close" : "wrong");
}

double sum_error(MPI_Comm comm, int count = n) {
  Doubles x = values(rank_in(comm), count);
  MPI_Allreduce(MPI_IN_PLACE, x.data(), count, MPI_DOUBLE, MPI_SUM, comm);
  return distance(x, sums(size_of(comm), count));
}

void add(MPI_Comm comm, int rank, int ranks) {
  print("sums/allreduce_in_place", sum_error(comm));
  Doubles out(n);
  MPI_Allreduce(values(rank, n).data(), out.data(), n / 2, MPI_C_DOUBLE_COMPLEX, MPI_SUM, comm);
  print("sums/allreduce_complex", distance(out, sums(ranks, n)));
  MPI_Reduce_scatter_block(values(rank, n * ranks).data(), out.data(), n, MPI_DOUBLE, MPI_SUM,
                           comm);
  print("sums/reduce_scatter_block", distance(out, sums(ranks, n, n * rank)));
  Ints counts(static_cast<std::size_t>(ranks), n);
  counts[0] = 0;
  out = values(rank, n * (ranks - 1));
  MPI_Reduce_scatter(MPI_IN_PLACE, out.data(), counts.data(), MPI_DOUBLE, MPI_SUM, comm);
  print("sums/reduce_scatter_in_place",
        distance(out, sums(ranks, rank == 0 ? 0 : n, n * (rank - 1))));
}

void move(MPI_Comm comm, int rank, int ranks) {
  Doubles out = values(rank, n);
#if MPI_VERSION >= 4
  rank == 0 ? MPI_Bcast_c(out.data(), n, MPI_DOUBLE, ranks - 1, comm)
            : MPI_Bcast(out.data(), n, MPI_DOUBLE, ranks - 1, comm);
#else
  MPI_Bcast(out.data(), n, MPI_DOUBLE, ranks - 1, comm);
#endif
  print("moves/bcast", distance(out, values(ranks - 1, n)));

  Doubles expected(static_cast<std::size_t>(n * ranks));
  out = expected;
  for (int r = 0; r < ranks; ++r) put(expected, n * r, values(r, n));
  put(out, n * rank, values(rank, n));
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out.data(), n, MPI_DOUBLE, comm);
  print("moves/allgather_in_place", distance(out, expected));

  for (int r = 0; r < ranks; ++r) put(expected, n * r, values(r, n, n * rank));
  MPI_Alltoall(values(rank, n * ranks).data(), n / 2, MPI_C_DOUBLE_COMPLEX, out.data(), n / 2,
               MPI_C_DOUBLE_COMPLEX, comm);
  print("moves/alltoall_complex", distance(out, expected));
  out = values(rank, n * ranks);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out.data(), n, MPI_DOUBLE, comm);
  print("moves/alltoall_in_place", distance(out, expected));

  // Only rank 0's part is large. The parts arrive in reverse order, with gaps between them.
  Ints counts;
  Ints starts;
  std::ranges::fill(expected, -1);
  for (int r = 0; r < ranks; ++r) {
    counts.push_back(r == 0 ? n - 1 : 2);
    starts.push_back(n * (ranks - 1 - r));
    put(expected, starts.back(), values(r, counts.back()));
  }
  const int own = counts[static_cast<std::size_t>(rank)];
  std::ranges::fill(out, -1);
  MPI_Allgatherv(values(rank, own).data(), own, MPI_DOUBLE, out.data(), counts.data(),
                 starts.data(), MPI_DOUBLE, comm);
  print("moves/allgatherv", distance(out, expected));
  std::ranges::fill(out, -1);
  MPI_Alltoallv(values(rank, own).data(), Ints(counts.size(), own).data(),
                Ints(counts.size(), 0).data(), MPI_DOUBLE, out.data(), counts.data(), starts.data(),
                MPI_DOUBLE, comm);
  print("moves/alltoallv", distance(out, expected));
}

void leave_alone(MPI_Comm comm, int rank, int ranks) {
  print("mpi/small", sum_error(comm, 100));
  Doubles out = values(rank, n);
  MPI_Allreduce(MPI_IN_PLACE, out.data(), n, MPI_DOUBLE, MPI_MAX, comm);
  print("mpi/maximum", distance(out, values(ranks - 1, n)));
  out = values(rank, n);
  MPI_Bcast(out.data(), n, MPI_INT64_T, 0, comm);
  print("mpi/integers", distance(out, values(0, n)));

  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(n, MPI_DOUBLE, &row);
  MPI_Type_commit(&row);
  out = values(rank, n);
  MPI_Bcast(out.data(), rank == 1 ? 1 : n, rank == 1 ? row : MPI_DOUBLE, 0, comm);
  print("mpi/derived_on_one_rank", distance(out, values(0, n)));
  MPI_Type_free(&row);

  static constexpr std::array<double, n> constant{0.1};
  MPI_Bcast(rank == 0 ? const_cast<double*>(constant.data()) : out.data(), n, MPI_DOUBLE, 0, comm);
  print("mpi/read_only_root", rank == 0 ? 0 : std::abs(out[0] - 0.1));

  const int previous = (rank + ranks - 1) % ranks;
  MPI_Sendrecv(values(rank, n).data(), n, MPI_DOUBLE, (rank + 1) % ranks, 0, out.data(), n,
               MPI_DOUBLE, previous, 0, comm, MPI_STATUS_IGNORE);
  print("mpi/point_to_point", distance(out, values(previous, n)));
}

void use_other_communicators(int rank, int ranks) {
  double error = 0;
  for (int round = 0; round < 3; ++round) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank == round && ranks > 2 ? 1 : 0, -rank, &part);
    error = std::max(error, sum_error(part));
    MPI_Comm_free(&part);
  }
  print("sums/split_and_freed", error);

  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm across = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, std::min(rank, 1), rank, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0 ? 1 : 0, 0, &across);
  Doubles out(n);
  MPI_Allreduce(values(rank_in(side), n).data(), out.data(), n, MPI_DOUBLE, MPI_SUM, across);
  print("mpi/intercommunicator", distance(out, sums(rank == 0 ? ranks - 1 : 1, n)));
  MPI_Comm_free(&across);
  MPI_Comm_free(&side);

  std::array<MPI_Comm, 2> copies{};
  std::array<double, 2> errors{};
  for (MPI_Comm& copy : copies) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  const auto work = [&](std::size_t t) {
    for (int round = 0; round < 5; ++round) errors[t] = std::max(errors[t], sum_error(copies[t]));
  };
  std::thread other{work, 0};
  work(1);
  other.join();
  work(0);
  print("sums/threads", std::max(errors[0], errors[1]));
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  const int rank = rank_in(MPI_COMM_WORLD);
  const int ranks = size_of(MPI_COMM_WORLD);
  add(MPI_COMM_WORLD, rank, ranks);
  move(MPI_COMM_WORLD, rank, ranks);
  leave_alone(MPI_COMM_WORLD, rank, ranks);
  use_other_communicators(rank, ranks);
  MPI_Finalize();
}
