#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "support/any_allreduce.hpp"

namespace qcomm::test {

struct Group {
  int ranks = 2;
  /// Small, so that short buffers take many messages and reuse their slots. 0 is the default size.
  std::size_t message_bytes = 256;
};

using RankBody = std::function<void(int rank, AnyAllreduce& allreduce)>;
using CollectivesBody = std::function<void(int rank, AnyCollectives& collectives)>;

/// A kind of memory with a transport. The conformance tests reach the library through this alone,
/// so that a new backend gets all of them by joining `targets()`.
struct Target {
  std::string name;

  /// Calls the body on a thread for each rank, joins them, and throws the earliest exception.
  std::function<void(const Stack&, const Group&, const RankBody&)> run;
  /// The same for all collectives. A device has them only for float and `device_compressors()`.
  std::function<void(const Stack&, const Group&, const CollectivesBody&)> run_collectives;
  /// Of a long list of stacks it takes one in so many, and no large group, because it differs from
  /// another target only in how bytes move. Odd, so that every reducer has its turn.
  std::size_t sampling = 1;
};

/// Host memory over threads, whose bits every other target must match.
const Target& host_target();

/// Defined in device/targets.cpp.
std::vector<Target> device_targets();

/// One for each way through a collective: fused, with a summary, of variable rate, and a user's.
/// The others' kernels are tested in `Allreduce`, which saves compiling them in every collective.
std::vector<AnyCompressor> device_compressors();

/// All that this build and this machine can run.
const std::vector<Target>& targets();

}  // namespace qcomm::test
