#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "observer.hpp"

namespace qcomm::run {

/// A buffer of a collective. Where it has a part for each rank, those are equal, or have `counts`,
/// and lie side by side, or at `displacements`.
struct Parts {
  Values values{};
  std::vector<std::int64_t> counts{};
  std::vector<std::int64_t> displacements{};
};

/// The arguments of a call that might be taken over. For `MPI_IN_PLACE`, the input says where its
/// values really lie.
struct Arguments {
  Kind kind;
  MPI_Comm comm;
  Parts input;
  Parts output;
  bool is_allowed = true;  ///< False for an operation other than a sum.
  int root = 0;
};

/// Collective on an intracommunicator. All its ranks either make the call with the stack, or return
/// nothing and leave it to MPI. It throws what qcomm throws.
std::optional<Taken> take_over(const Arguments& call, const Settings& settings);

/// Collective on all ranks. Throws on each unless the stacks can work on so many.
void check_stacks(const Settings& settings);

/// Stops following communicators, before MPI ends.
void end_takeovers();

}  // namespace qcomm::run
