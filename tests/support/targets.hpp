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

/// A kind of memory with a transport. The conformance tests reach the library through this alone,
/// so that a new backend gets all of them by joining `targets()`.
struct Target {
  std::string name;

  /// Calls the body on a thread for each rank, joins them, and throws the earliest exception.
  std::function<void(const Stack&, const Group&, const RankBody&)> run;
  /// Of a long list of stacks it takes one in so many, and no large group, because it differs from
  /// another target only in how bytes move. Odd, so that every reducer has its turn.
  std::size_t sampling = 1;
};

/// Host memory over threads, whose bits every other target must match.
const Target& host_target();

/// Defined in device/targets.cpp.
std::vector<Target> device_targets();

/// All that this build and this machine can run.
const std::vector<Target>& targets();

}  // namespace qcomm::test
