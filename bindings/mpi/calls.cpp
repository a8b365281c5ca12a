// The MPI functions that the library replaces. Each has both of MPI's names, because Open MPI's
// Fortran functions call the PMPI_ ones.

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <numeric>
#include <optional>

#include "session.hpp"
#include "takeover.hpp"

namespace qcomm::run {
namespace {

/// A rank's place in an intracommunicator.
struct Place {
  explicit Place(MPI_Comm comm) {
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS ||
        is_inter != 0)
      return;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &ranks);
  }

  [[nodiscard]] Parts equal(const void* data, std::int64_t count, MPI_Datatype type) const {
    return {{data, count * ranks, type}};
  }

  template <class Count>
  [[nodiscard]] Parts unequal(const void* data, const Count* counts, MPI_Datatype type) const {
    return {{data, std::accumulate(counts, counts + ranks, std::int64_t{0}), type},
            {counts, counts + ranks}};
  }

  template <class Count, class Start>
  [[nodiscard]] Parts unequal(const void* data, const Count* counts, const Start* starts,
                              MPI_Datatype type) const {
    Parts parts = unequal(data, counts, type);
    parts.displacements.assign(starts, starts + ranks);
    return parts;
  }

  /// This rank's part of a buffer.
  [[nodiscard]] Values own_part(const Parts& parts, MPI_Datatype type) const {
    const auto own = static_cast<std::size_t>(rank);
    const std::int64_t count = parts.counts.empty()
                                   ? static_cast<std::int64_t>(parts.values.count) / ranks
                                   : parts.counts[own];
    const std::int64_t first =
        parts.displacements.empty() ? rank * count : parts.displacements[own];
    const auto size = static_cast<std::int64_t>(Values{nullptr, 1, type}.bytes);
    return {static_cast<const std::byte*>(parts.values.data) + first * size, count, type};
  }

  int rank = 0;
  int ranks = 0;  ///< 0 for any other communicator.
};

/// The values to count. Samples are taken from the largest part, if the parts have displacements.
Values counted(const Parts& parts) {
  Values values = parts.values;
  if (parts.displacements.empty() || values.count == 0 || values.type == Type::other) return values;
  const auto largest =
      static_cast<std::size_t>(std::ranges::max_element(parts.counts) - parts.counts.begin());
  const auto size = static_cast<std::ptrdiff_t>(values.bytes / values.count);
  values.data = static_cast<const std::byte*>(values.data) + parts.displacements[largest] * size;
  values.readable_bytes = static_cast<std::size_t>(parts.counts[largest] * size);
  return values;
}

/// Times `call`, which goes to MPI, and counts what `sent()` returns unless that is nothing.
template <class Sent, class Call>
int observe(Kind kind, const Sent& sent, const Call& call) {
  const Inside inside;
  Session* const session = Session::current;
  if (session == nullptr || !inside.is_outermost()) return call();
  const std::optional<Values> values = sent();
  const bool is_candidate =
      values ? session->observer.count(kind, *values) : kind == point_to_point;
  const double start = PMPI_Wtime();
  const int result = call();
  session->observer.add_time(kind, PMPI_Wtime() - start, is_candidate);
  return result;
}

/// The same for a collective, whose `sent(place)` is asked only on an intracommunicator.
template <class Sent, class Call>
int observe(Kind kind, MPI_Comm comm, const Sent& sent, const Call& call) {
  const auto on_ranks = [&] {
    const Place place{comm};
    return place.ranks > 1 ? std::optional<Values>{sent(place)} : std::nullopt;
  };
  return observe(kind, on_ranks, call);
}

/// Makes a collective call with qcomm if all ranks can, and else with `call`.
template <class Describe, class Call>
int replace(Kind kind, MPI_Comm comm, const Describe& describe, const Call& call) {
  std::optional<Arguments> arguments;
  const auto sent = [&](const Place& place) {
    arguments = describe(place);
    Values values = counted(arguments->input);
    if (kind == bcast && place.rank != arguments->root) values.data = nullptr;
    if (!arguments->is_allowed) values.type = Type::other;
    return values;
  };
  return observe(kind, comm, sent, [&] {
    if (!arguments) return call();
    Session& session = *Session::current;
    try {
      const std::optional<Taken> taken = take_over(*arguments, session.settings);
      if (!taken) return call();
      session.observer.add_taken(kind, arguments->input.values.bytes, *taken);
      return MPI_SUCCESS;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "qcomm-run: %s failed: %s\n", kind_names[kind], error.what());
      return MPI_Abort(MPI_COMM_WORLD, 1);
    }
  });
}

template <class Call>
int initialize(const Call& call) {
  const Inside inside;
  if (inside.is_outermost()) Session::check_mpi();
  const int result = call();
  if (inside.is_outermost() && result == MPI_SUCCESS) Session::begin();
  return result;
}

const void* unless_in_place(const void* in, const void* out) {
  return in == MPI_IN_PLACE ? out : in;
}

Values outgoing(const void* in, std::int64_t count, MPI_Datatype type, int peer) {
  return peer == MPI_PROC_NULL ? Values{} : Values{in, count, type};
}

std::optional<Values> nothing() { return std::nullopt; }

}  // namespace
}  // namespace qcomm::run

using namespace qcomm::run;  // NOLINT(google-build-using-namespace)

// Defines a function, with its parameters and arguments in parentheses. In the expression that it
// returns, `call()` is MPI's own function.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-i*)
#define QCOMM_REPLACE(name, parameters, arguments, ...)                            \
  extern "C" int PMPI_##name parameters {                                          \
    static const auto next =                                                       \
        reinterpret_cast<decltype(&PMPI_##name)>(dlsym(RTLD_NEXT, "PMPI_" #name)); \
    const auto call = [&] { return next arguments; };                              \
    return __VA_ARGS__;                                                            \
  }                                                                                \
  extern "C" int MPI_##name parameters { return PMPI_##name arguments; }

// clang-format off
QCOMM_REPLACE(Init, (int* argc, char*** argv), (argc, argv),
  initialize(call))

QCOMM_REPLACE(Init_thread,
  (int* argc, char*** argv, int required, int* provided),
  (argc, argv, required, provided),
  initialize(call))

QCOMM_REPLACE(Finalize, (), (),
  [&] {
    const Inside inside;
    Session::end();
    return call();
  }())

QCOMM_REPLACE(Barrier, (MPI_Comm comm), (comm),
  observe(barrier, comm, [&](const Place& /*place*/) {
    return Values{};
  }, call))

// The time of every wait counts as that of point-to-point calls.

QCOMM_REPLACE(Wait, (MPI_Request* request, MPI_Status* status), (request, status),
  observe(point_to_point, nothing, call))

QCOMM_REPLACE(Waitall,
  (int count, MPI_Request* requests, MPI_Status* statuses),
  (count, requests, statuses),
  observe(point_to_point, nothing, call))

QCOMM_REPLACE(Waitany,
  (int count, MPI_Request* requests, int* index, MPI_Status* status),
  (count, requests, index, status),
  observe(point_to_point, nothing, call))

QCOMM_REPLACE(Waitsome,
  (int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses),
  (count, requests, done, indices, statuses),
  observe(point_to_point, nothing, call))
// clang-format on

#define QCOMM_SIZED(name, ...) QCOMM_REPLACE(name, __VA_ARGS__)
#define COUNT int
#define START int
#include "sized_calls.inc"
#undef QCOMM_SIZED
#undef COUNT
#undef START

#if MPI_VERSION >= 4
#define QCOMM_SIZED(name, ...) QCOMM_REPLACE(name##_c, __VA_ARGS__)
#define COUNT MPI_Count
#define START MPI_Aint
#include "sized_calls.inc"  // NOLINT(readability-duplicate-include)
#endif
// NOLINTEND(bugprone-macro-parentheses, readability-i*)
